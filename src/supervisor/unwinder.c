#include "supervisor/unwinder.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/map.h"
#include "supervisor/libdw.h"

enum {
    MAX_FRAMES = 128
};

/* A function. libdw's own search looks at every symbol each time, and libtorch has 100,000. */
struct symbol {
    uint64_t offset, size; /* from where the file is mapped */
    int index;
};

struct symbol_table {
    VEC(struct symbol) sorted;
};

struct unwinder {
    struct libdw dw;
    struct map symbols; /* by path */
};

struct unwound_process {
    struct unwinder *unwinder;
    const struct libdw *dw;
    pid_t pid;
    Dwfl *dwfl;
    const struct snapshot *snapshot; /* these two during a walk */
    struct unwound_stack *stack;
};

struct unwinder *unwinder_new(void)
{
    struct unwinder unwinder = {0};
    struct error ignored;

    return libdw_load(&unwinder.dw, &ignored) ? xmemdup(&unwinder, sizeof unwinder) : NULL;
}

static void symbol_table_free(void *symbols)
{
    VEC_CLEAR(&((struct symbol_table *)symbols)->sorted);
    free(symbols);
}

void unwinder_free(struct unwinder *unwinder)
{
    if (!unwinder)
        return;
    map_clear(&unwinder->symbols, symbol_table_free);
    free(unwinder);
}

/* Looks where the process does, which may be in a container. The file is mapped and then closed, since libdw
 * would keep a descriptor for each library of each rank. */
static int find_elf(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base, char **file,
                    Elf **elf)
{
    const struct unwound_process *process = *data;
    struct stat info;

    if (name[0] != '/')
        return process->dw->dwfl_linux_proc_find_elf(module, data, name, base, file, elf);
    char *path = xasprintf("/proc/%d/root%s", process->pid, name);
    int fd = stat(path, &info) == 0 && S_ISREG(info.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;

    free(path);
    if (fd < 0)
        return -1;
    if ((*elf = process->dw->elf_begin(fd, ELF_C_READ_MMAP, NULL)))
        process->dw->elf_cntl(*elf, ELF_C_FDREAD);
    close(fd);
    return -1;
}

static int find_no_debuginfo(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
                             const char *file, const char *link, GElf_Word crc, char **found)
{
    return -1;
}

static int adopt_module(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base, void *process)
{
    *data = process;
    return DWARF_CB_OK;
}

static pid_t next_thread(Dwfl *dwfl, void *process, void **thread)
{
    bool first = !*thread;

    *thread = process;
    return first ? ((struct unwound_process *)process)->pid : 0;
}

static bool read_word(Dwfl *dwfl, Dwarf_Addr address, Dwarf_Word *word, void *process)
{
    return snapshot_read(((struct unwound_process *)process)->snapshot, address, word);
}

static bool set_registers(Dwfl_Thread *thread, void *arg)
{
    const struct unwound_process *process = arg;
    const struct snapshot *snapshot = process->snapshot;

    process->dw->dwfl_thread_state_register_pc(thread, snapshot->pc);
    return process->dw->dwfl_thread_state_registers(thread, snapshot->first_register,
                                                    snapshot->register_count,
                                                    snapshot->registers + snapshot->first_register);
}

struct unwound_process *unwinder_open(struct unwinder *unwinder, pid_t pid)
{
    static const Dwfl_Callbacks files = {.find_elf = find_elf, .find_debuginfo = find_no_debuginfo};
    static const Dwfl_Thread_Callbacks threads = {
        .next_thread = next_thread, .memory_read = read_word, .set_initial_registers = set_registers};
    struct unwound_process *process = xmalloc(sizeof *process);
    Dwfl *dwfl = unwinder->dw.dwfl_begin(&files);

    *process = (struct unwound_process){.unwinder = unwinder, .dw = &unwinder->dw, .pid = pid, .dwfl = dwfl};
    if (dwfl && unwinder->dw.dwfl_linux_proc_report(dwfl, pid) == 0 &&
        unwinder->dw.dwfl_report_end(dwfl, NULL, NULL) == 0 &&
        unwinder->dw.dwfl_getmodules(dwfl, adopt_module, process, 0) == 0 &&
        unwinder->dw.dwfl_attach_state(dwfl, NULL, pid, &threads, process))
        return process;
    unwinder_close(process);
    return NULL;
}

void unwinder_close(struct unwound_process *process)
{
    if (!process)
        return;
    process->dw->dwfl_end(process->dwfl);
    free(process);
}

static int by_offset(const void *left, const void *right)
{
    uint64_t a = ((const struct symbol *)left)->offset, b = ((const struct symbol *)right)->offset;

    return (a > b) - (a < b);
}

static int covers(const void *key, const void *element)
{
    uint64_t offset = *(const uint64_t *)key;
    const struct symbol *symbol = element;

    return offset < symbol->offset ? -1 : offset - symbol->offset >= symbol->size;
}

static struct symbol_table *read_symbols(const struct libdw *dw, Dwfl_Module *module, Dwarf_Addr base)
{
    struct symbol_table *symbols = xcalloc(1, sizeof *symbols);
    GElf_Sym symbol;
    GElf_Addr address;

    for (int i = dw->dwfl_module_getsymtab(module); i-- > 0;)
        if (dw->dwfl_module_getsym_info(module, i, &symbol, &address, NULL, NULL, NULL) &&
            GELF_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_size && symbol.st_shndx != SHN_UNDEF)
            VEC_PUSH(&symbols->sorted, (struct symbol){address - base, symbol.st_size, i});
    if (symbols->sorted.count)
        qsort(symbols->sorted.items, symbols->sorted.count, sizeof(struct symbol), by_offset);
    return symbols;
}

static struct unwound_frame describe(const struct unwound_process *process, Dwarf_Addr address)
{
    const struct libdw *dw = process->dw;
    Dwfl_Module *module = dw->dwfl_addrmodule(process->dwfl, address);
    Dwarf_Addr base, end;
    GElf_Sym ignored;

    const char *path = dw->dwfl_module_info(module, NULL, &base, &end, NULL, NULL, NULL, NULL);
    if (!path || address < base || address >= end)
        return (struct unwound_frame){0};
    if (path[0] != '/')
        return (struct unwound_frame){.file = "[vdso]"};
    struct symbol_table *symbols = map_get_name(&process->unwinder->symbols, path);
    if (!symbols)
        map_put_name(&process->unwinder->symbols, path, symbols = read_symbols(dw, module, base));

    uint64_t offset = address - base;
    const struct symbol *found = symbols->sorted.count ? bsearch(&offset, symbols->sorted.items,
                                                                 symbols->sorted.count, sizeof *found, covers)
                                                       : NULL;
    return (struct unwound_frame){
        .file = basename(path),
        .symbol = found ? dw->dwfl_module_getsym_info(module, found->index, &ignored, &end, NULL, NULL, NULL)
                        : NULL};
}

static int add_frame(Dwfl_Frame *frame, void *arg)
{
    struct unwound_process *process = arg;
    Dwarf_Addr address;

    if (!process->dw->dwfl_frame_pc(frame, &address, NULL))
        return DWARF_CB_ABORT;
    /* A return address may lie just past the calling function. */
    address -= process->stack->frames.count > 0;
    struct unwound_frame found = describe(process, address);
    found.address = address;
    VEC_PUSH(&process->stack->frames, found);
    return process->stack->frames.count < MAX_FRAMES ? DWARF_CB_OK : DWARF_CB_ABORT;
}

void unwinder_walk(struct unwound_process *process, const struct snapshot *snapshot,
                   struct unwound_stack *stack)
{
    stack->frames.count = 0;
    process->snapshot = snapshot;
    process->stack = stack;
    process->dw->dwfl_getthread_frames(process->dwfl, process->pid, add_frame, process);
}

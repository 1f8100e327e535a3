#include "supervisor/symbols.h"

#include <dwarf.h>
#include <pthread.h>
#include <stdatomic.h>

#include "lib/base/map.h"
#include "lib/base/strv.h"
#include "supervisor/libdw.h"
#include "supervisor/symbol_names.h"

enum {
    MAX_SCOPE_DEPTH = 64
};

struct symbols {
    atomic_int holders;
    bool with_lines;
    pthread_mutex_t lock; /* never held while a file is read */
    struct map known;     /* "PATH+OFFSET" -> struct backtrace */
};

/* The functions that cover an address, outermost first: a real one, and those inlined in it. */
struct scopes {
    VEC(Dwarf_Die) functions;
};

struct symbols *symbols_new(bool with_lines)
{
    struct symbols *symbols = xmalloc(sizeof *symbols);

    *symbols = (struct symbols){.holders = 1, .with_lines = with_lines, .lock = PTHREAD_MUTEX_INITIALIZER};
    return symbols;
}

struct symbols *symbols_hold(struct symbols *symbols)
{
    symbols->holders++;
    return symbols;
}

static void frames_free(void *frames)
{
    backtrace_clear(frames);
    free(frames);
}

void symbols_release(struct symbols *symbols)
{
    if (atomic_fetch_sub(&symbols->holders, 1) > 1)
        return;
    map_clear(&symbols->known, frames_free);
    free(symbols);
}

/* Their lines would tell a user nothing, and reading them can take a second. Those known by name are often
 * installed elsewhere, by conda or as a cluster's modules. */
static bool is_runtime_library(const char *path)
{
    static const char *const dirs[] = {"/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/", "[vdso"};
    static const char *const names[] = {
        "ld-linux", "libc.",     "libc-",       "libm.",    "libm-",     "libpthread", "libstdc++",
        "libc++",   "libgcc_s",  "libgfortran", "libgomp",  "libomp",    "libiomp",    "libifcore",
        "libtbb",   "libasan",   "libtsan",     "libubsan", "libpython", "python2",    "python3",
        "libmpi",   "libopen-",  "libpmi",      "mca_",     "libevent",  "libucp",     "libucs",
        "libuct",   "libfabric", "libpsm",      "libnccl",  "librccl",   "libcuda",    "libopenblas",
        "libmkl",   "libtorch",  "libc10",      "libgloo",  "libamdhip", "libhsa-",    "tutti-crash",
    };

    for (size_t i = 0; i < COUNT_OF(dirs); i++)
        if (starts_with(path, dirs[i]))
            return true;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (starts_with(basename(path), names[i]))
            return true;
    return strstr(path, "/lib-dynload/"); /* the C parts of Python's standard library */
}

/* Clang writes no index from addresses to units, and libdw before 0.191 then finds none, or a wrong one. */
static Dwarf_Die *find_unit(const struct libdw *dw, Dwfl_Module *module, Dwarf_Addr address, Dwarf_Addr *bias)
{
    Dwarf_Die *unit = dw->dwfl_module_addrdie(module, address, bias);

    if (unit && dw->dwarf_haspc(unit, address - *bias) > 0)
        return unit;
    for (unit = NULL; (unit = dw->dwfl_module_nextcu(module, unit, bias));)
        if (dw->dwarf_haspc(unit, address - *bias) > 0)
            return unit;
    return NULL;
}

/* dwarf_getscopes() would miss Fortran's procedures: their module or host does not cover their addresses. */
static bool find_scopes(const struct libdw *dw, Dwarf_Die *parent, Dwarf_Addr address, int depth,
                        struct scopes *scopes)
{
    Dwarf_Die die;

    if (depth == MAX_SCOPE_DEPTH || dw->dwarf_child(parent, &die) != 0)
        return false;
    do {
        int tag = dw->dwarf_tag(&die);
        bool is_function = tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine;

        if (!is_function && tag != DW_TAG_lexical_block && tag != DW_TAG_module && tag != DW_TAG_namespace)
            continue;
        bool covers = is_function && dw->dwarf_haspc(&die, address) > 0;
        if (covers)
            VEC_PUSH(&scopes->functions, die);
        if (find_scopes(dw, &die, address, depth + 1, scopes) || covers)
            return true;
    } while (dw->dwarf_siblingof(&die, &die) == 0);
    return false;
}

static Dwarf_Word number_of(const struct libdw *dw, Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number = 0;

    dw->dwarf_formudata(dw->dwarf_attr_integrate(die, name, &attribute), &number);
    return number;
}

static const char *symbol_of(const struct libdw *dw, Dwarf_Die *function)
{
    Dwarf_Attribute attribute;
    const char *name =
        dw->dwarf_formstring(dw->dwarf_attr_integrate(function, DW_AT_linkage_name, &attribute));

    return name ? name : dw->dwarf_diename(function);
}

static void add_frame(struct backtrace *frames, struct frame_info frame, const char *symbol,
                      const char *source, int line)
{
    frame.function = symbol ? symbol_readable(symbol, source) : NULL;
    frame.file = xstrdup(frame.file);
    if (source && (strstr(source, "/usr/include/") || strstr(source, "/include/c++/")))
        frame.runtime = true;
    else if (source && line > 0)
        frame.line = xasprintf("%s:%d", basename(source), line);
    VEC_PUSH(&frames->frames, frame);
}

static void add_frames_with_lines(const struct libdw *dw, Dwarf_Die *unit, Dwarf_Addr address,
                                  struct frame_info frame, const char *symbol, struct backtrace *frames)
{
    Dwarf_Line *row = dw->dwarf_getsrc_die(unit, address);
    const char *source = dw->dwarf_linesrc(row, NULL, NULL);
    struct scopes scopes = {0};
    Dwarf_Files *files = NULL;
    int line = 0;

    dw->dwarf_lineno(row, &line);
    dw->dwarf_getsrcfiles(unit, &files, NULL);
    find_scopes(dw, unit, address, 0, &scopes);
    for (size_t i = scopes.functions.count; i-- > 1;) {
        Dwarf_Die *inlined = &scopes.functions.items[i];

        add_frame(frames, frame, symbol_of(dw, inlined), source, line);
        source = dw->dwarf_filesrc(files, number_of(dw, inlined, DW_AT_call_file), NULL, NULL);
        line = (int)number_of(dw, inlined, DW_AT_call_line);
    }
    if (scopes.functions.count && (!symbol || strcmp(symbol, "MAIN__") == 0)) /* Fortran's PROGRAM */
        symbol = dw->dwarf_diename(scopes.functions.items);
    add_frame(frames, frame, symbol, source, line);
    VEC_CLEAR(&scopes.functions);
}

static struct backtrace *look_up(const struct symbols *symbols, const struct libdw *dw, Dwfl_Module *module,
                                 Dwarf_Addr address, struct frame_info frame)
{
    struct backtrace *frames = xcalloc(1, sizeof *frames);
    const char *symbol = dw->dwfl_module_addrname(module, address);
    Dwarf_Addr bias;
    Dwarf_Die *unit = symbols->with_lines && !frame.runtime ? find_unit(dw, module, address, &bias) : NULL;

    if (unit)
        add_frames_with_lines(dw, unit, address - bias, frame, symbol, frames);
    else
        add_frame(frames, frame, symbol, NULL, 0);
    return frames;
}

/* What is known for `key`, which is `found` if there was nothing. Takes `found`, which may be NULL. */
static const struct backtrace *recall(struct symbols *symbols, const char *key, struct backtrace *found)
{
    pthread_mutex_lock(&symbols->lock);
    const struct backtrace *known = map_get_name(&symbols->known, key);
    if (!known && found)
        map_put_name(&symbols->known, key, found);
    pthread_mutex_unlock(&symbols->lock);
    if (known && found)
        frames_free(found);
    return known ? known : found;
}

void symbols_describe(struct symbols *symbols, const struct libdw *dw, Dwfl *dwfl, Dwarf_Addr address,
                      struct backtrace *trace)
{
    Dwfl_Module *module = dw->dwfl_addrmodule(dwfl, address);
    Dwarf_Addr base = address;

    if (!module) {
        backtrace_add(trace, &(struct frame_info){.file = "", .runtime = true});
        return;
    }
    const char *path = dw->dwfl_module_info(module, NULL, &base, NULL, NULL, NULL, NULL, NULL);
    char *key = xasprintf("%s+%zx", path, (size_t)(address - base));
    const struct backtrace *frames = recall(symbols, key, NULL);

    if (!frames) {
        struct frame_info frame = {
            .file = starts_with(path, "[vdso") ? "[vdso]" : basename(path), /* libdw adds the pid */
            .offset = address - base,
            .runtime = is_runtime_library(path),
        };

        frames = recall(symbols, key, look_up(symbols, dw, module, address, frame));
    }
    VEC_EACH (frame, &frames->frames)
        backtrace_add(trace, frame);
    free(key);
}

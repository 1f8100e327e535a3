#include "supervisor/backtrace.h"

#include <dlfcn.h>
#include <elfutils/libdwfl.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/ptrace.h>
#include <unistd.h>

#include "lib/base/strv.h"
#include "lib/os/loop.h"

enum {
    MAX_FRAMES = 256,
    POLL_US = 200,
    STOP_PATIENCE_MS = 1000,
    STOP_TIMEOUT_S = 2,
};

#define LIBDW_FUNCTIONS(X)      \
    X(dwfl_begin)               \
    X(dwfl_end)                 \
    X(dwfl_linux_proc_find_elf) \
    X(dwfl_linux_proc_report)   \
    X(dwfl_linux_proc_attach)   \
    X(dwfl_report_end)          \
    X(dwfl_getthread_frames)    \
    X(dwfl_frame_pc)            \
    X(dwfl_addrmodule)          \
    X(dwfl_module_addrname)     \
    X(dwfl_module_info)

struct libdw {
#define DECLARE(name) __typeof__(&name) name;
    LIBDW_FUNCTIONS(DECLARE)
};

/* Shared by the caller and the tracing thread. Whichever lets go last frees it. */
struct tracing {
    atomic_int holders;
    pid_t pid;
    struct libdw dw;
    VEC(Dwarf_Addr) addresses;
    struct backtrace trace;
    struct error err;
};

void backtrace_clear(struct backtrace *trace)
{
    VEC_EACH (frame, &trace->frames) {
        free(frame->function);
        free(frame->file);
    }
    VEC_CLEAR(&trace->frames);
}

static void let_go(struct tracing *tracing)
{
    if (atomic_fetch_sub(&tracing->holders, 1) > 1)
        return;
    backtrace_clear(&tracing->trace);
    VEC_CLEAR(&tracing->addresses);
    free(tracing);
}

static bool load_libdw(struct libdw *dw, struct error *err)
{
    void *library = dlopen("libdw.so.1", RTLD_NOW);

#define LOAD(name) &&(dw->name = (__typeof__(dw->name))dlsym(library, #name))
    return (library LIBDW_FUNCTIONS(LOAD)) || error_set(err, "elfutils is not installed: %s", dlerror());
}

/* The usual callback would ask debuginfod servers. Unwinding needs only what the program's own files hold. */
static int find_no_debuginfo(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
                             const char *file, const char *link, GElf_Word crc, char **found)
{
    return -1;
}

static int note_frame(Dwfl_Frame *frame, void *arg)
{
    struct tracing *tracing = arg;
    Dwarf_Addr address;
    bool is_exact;

    if (!tracing->dw.dwfl_frame_pc(frame, &address, &is_exact))
        return DWARF_CB_ABORT;
    VEC_PUSH(&tracing->addresses,
             is_exact ? address : address - 1); /* a return address may lie just past the calling function */
    return tracing->addresses.count < MAX_FRAMES ? DWARF_CB_OK : DWARF_CB_ABORT;
}

/* Polls, because another thread's wait4(-1) may consume the stop's status. */
static bool await_stop(pid_t pid, siginfo_t *why)
{
    for (msec_t deadline = clock_now() + STOP_PATIENCE_MS; clock_now() < deadline; usleep(POLL_US))
        if (ptrace(PTRACE_GETSIGINFO, pid, NULL, why) == 0)
            return true;
    return false;
}

static bool unwind(struct tracing *tracing, Dwfl *dwfl)
{
    pid_t pid = tracing->pid;
    siginfo_t why;

    if (ptrace(PTRACE_SEIZE, pid, NULL, NULL) != 0)
        return error_set(&tracing->err, "%s",
                         errno == ESRCH
                             ? "it has ended"
                             : "ptrace is not permitted: a debugger has it, or the system forbids it");
    ptrace(PTRACE_INTERRUPT, pid, NULL, NULL);
    if (!await_stop(pid, &why))
        return error_set(&tracing->err, "it does not come out of the kernel");
    tracing->dw.dwfl_getthread_frames(dwfl, pid, note_frame, tracing);

    long signal_held_up = why.si_code >> 8 == PTRACE_EVENT_STOP ? 0 : why.si_signo;
    ptrace(PTRACE_DETACH, pid, NULL, signal_held_up);
    return tracing->addresses.count || error_set(&tracing->err, "its registers cannot be read");
}

static char *readable_name(const char *symbol)
{
    char *name = xstrndup(symbol, strcspn(symbol, "@")), *plain = NULL;
    void *library = starts_with(name, "_Z") ? dlopen("libstdc++.so.6", RTLD_NOW) : NULL;
    char *(*demangle)(const char *, char *, size_t *, int *) =
        library ? dlsym(library, "__cxa_demangle") : NULL;

    if (demangle && (plain = demangle(name, NULL, NULL, NULL)))
        free(name);
    return plain ? plain : name;
}

static struct frame_info describe(const struct libdw *dw, Dwfl *dwfl, Dwarf_Addr address)
{
    Dwfl_Module *module = dw->dwfl_addrmodule(dwfl, address);
    Dwarf_Addr base = address;

    if (!module)
        return (struct frame_info){.file = xstrdup("")};

    const char *path = dw->dwfl_module_info(module, NULL, &base, NULL, NULL, NULL, NULL, NULL);
    const char *symbol = dw->dwfl_module_addrname(module, address);
    return (struct frame_info){
        .function = symbol ? readable_name(symbol) : NULL,
        .file = xstrdup(starts_with(path, "[vdso") ? "[vdso]" : basename(path)), /* libdw adds the pid */
        .offset = address - base,
    };
}

static void *trace_process(void *arg)
{
    struct tracing *tracing = arg;
    const struct libdw *dw = &tracing->dw;
    Dwfl_Callbacks callbacks = {.find_elf = dw->dwfl_linux_proc_find_elf,
                                .find_debuginfo = find_no_debuginfo};
    Dwfl *dwfl = dw->dwfl_begin(&callbacks);
    int failure = dw->dwfl_linux_proc_report(dwfl, tracing->pid);

    if (!failure && !(failure = dw->dwfl_report_end(dwfl, NULL, NULL)))
        failure = dw->dwfl_linux_proc_attach(dwfl, tracing->pid, true);
    if (failure == EACCES || failure == EPERM)
        error_set(&tracing->err, "ptrace is not permitted: it has changed its user, or is not dumpable");
    else if (failure)
        error_set(&tracing->err, "it has ended");
    else if (unwind(tracing, dwfl))
        VEC_EACH (address, &tracing->addresses)
            VEC_PUSH(&tracing->trace.frames, describe(dw, dwfl, *address));
    dw->dwfl_end(dwfl);
    let_go(tracing);
    return NULL;
}

/* Each trace has its own thread: a process that has not stopped can be let go only by its tracer's exit, and
 * a thread that hangs on a file system can be left behind. */
static bool run_tracer(struct tracing *tracing, struct error *err)
{
    struct timespec deadline;
    pthread_t thread;

    tracing->holders++;
    if (pthread_create(&thread, NULL, trace_process, tracing) != 0) {
        tracing->holders--;
        return error_set(err, "no thread can be started");
    }
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += STOP_TIMEOUT_S;
    if (pthread_timedjoin_np(thread, NULL, &deadline) != 0) {
        pthread_detach(thread);
        return error_set(err, "its memory or its files do not answer");
    }
    *err = tracing->err;
    return !*err->text;
}

bool backtrace_take(pid_t pid, struct backtrace *trace, struct error *err)
{
    struct tracing *tracing = xcalloc(1, sizeof *tracing);

    tracing->pid = pid;
    tracing->holders = 1;
    bool taken = load_libdw(&tracing->dw, err) && run_tracer(tracing, err);
    if (taken) {
        *trace = tracing->trace;
        tracing->trace = (struct backtrace){0};
    }
    let_go(tracing);
    return taken;
}

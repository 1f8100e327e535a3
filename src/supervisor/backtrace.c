#include "supervisor/backtrace.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "lib/base/strv.h"
#include "lib/os/loop.h"
#include "supervisor/libdw.h"
#include "supervisor/symbols.h"
#include "supervisor/thread_stop.h"
#include "supervisor/unwinder.h"

enum {
    MAX_FRAMES = 256,
    STOP_TIMEOUT_MS = 1000,
    TRACE_TIMEOUT_S = 2,
    LINES_TIMEOUT_S = 4,
    MORE_THREADS_MS = 1000, /* no further thread is begun after this */
};

struct stack_call {
    Dwarf_Addr address;
    bool interrupted;
};

/* Shared by the caller and the tracing thread. Whichever lets go last frees it. */
struct tracing {
    atomic_int holders;
    pid_t pid, *threads;
    size_t count;
    struct libdw dw;
    struct symbols *symbols;
    Dwfl *dwfl;
    pid_t in_hand;                /* one of the threads */
    VEC(struct stack_call) calls; /* of that one */
    struct backtrace *traces;
    struct error err;
};

static void let_go(struct tracing *tracing)
{
    if (atomic_fetch_sub(&tracing->holders, 1) > 1)
        return;
    for (size_t i = 0; i < tracing->count; i++)
        backtrace_clear(&tracing->traces[i]);
    symbols_release(tracing->symbols);
    VEC_CLEAR(&tracing->calls);
    free(tracing->traces);
    free(tracing->threads);
    free(tracing);
}

/* Finds debug information that was split off into a file beside the program, as by objcopy. The usual
 * callback would also read that of the system's libraries, and ask debuginfod servers. */
static int find_debuginfo(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
                          const char *file, const char *link, GElf_Word crc, char **found)
{
    static const char *const places[] = {"", ".debug/"};

    for (size_t i = 0; link && crc && i < COUNT_OF(places); i++) {
        char *path = xasprintf("%.*s%s%s", (int)(basename(name) - name), name, places[i], link);
        int fd = strcmp(path, name) == 0 ? -1 : open(path, O_RDONLY | O_CLOEXEC);

        if (fd >= 0) {
            *found = path;
            return fd;
        }
        free(path);
    }
    return -1;
}

static int note_frame(Dwfl_Frame *frame, void *arg)
{
    struct tracing *tracing = arg;
    struct stack_call call;

    if (!tracing->dw.dwfl_frame_pc(frame, &call.address, &call.interrupted))
        return DWARF_CB_ABORT;
    call.address -= !call.interrupted; /* a return address may lie just past the calling function */
    VEC_PUSH(&tracing->calls, call);
    return tracing->calls.count < MAX_FRAMES ? DWARF_CB_OK : DWARF_CB_ABORT;
}

static void unwind_stopped(void *arg)
{
    struct tracing *tracing = arg;

    tracing->dw.dwfl_getthread_frames(tracing->dwfl, tracing->in_hand, note_frame, tracing);
}

static void unwind_snapshot(struct tracing *tracing, const struct snapshot *snapshot)
{
    struct unwinder *unwinder = unwinder_new();
    struct unwound_process *process = unwinder ? unwinder_open(unwinder, tracing->pid) : NULL;
    struct unwound_stack stack = {0};

    if (process)
        unwinder_walk(process, snapshot, &stack);
    VEC_EACH (frame, &stack.frames)
        VEC_PUSH(&tracing->calls, (struct stack_call){frame->address, frame == stack.frames.items});
    VEC_CLEAR(&stack.frames);
    unwinder_close(process);
    unwinder_free(unwinder);
}

static bool unwind(struct tracing *tracing, pid_t thread, struct error *err)
{
    struct snapshot snapshot;

    tracing->in_hand = thread;
    tracing->calls.count = 0;
    if (snapshot_take_if_fragile(thread, &snapshot))
        unwind_snapshot(tracing, &snapshot);
    else if (!thread_stop(thread, STOP_TIMEOUT_MS, unwind_stopped, tracing, err))
        return false;
    return tracing->calls.count || error_set(err, "its registers cannot be read");
}

static bool trace_thread(struct tracing *tracing, size_t index, struct error *err)
{
    struct backtrace *trace = &tracing->traces[index];

    if (!unwind(tracing, tracing->threads[index], err))
        return false;
    VEC_EACH (call, &tracing->calls) {
        size_t first = trace->frames.count;

        symbols_describe(tracing->symbols, &tracing->dw, tracing->dwfl, call->address, trace);
        trace->frames.items[first].interrupted = call->interrupted;
    }
    return true;
}

static void trace_threads(struct tracing *tracing)
{
    struct error ignored;

    if (!trace_thread(tracing, 0, &tracing->err))
        return;
    msec_t deadline = clock_now() + MORE_THREADS_MS;
    for (size_t i = 1; i < tracing->count && clock_now() < deadline; i++)
        trace_thread(tracing, i, &ignored);
}

static void *trace_process(void *arg)
{
    struct tracing *tracing = arg;
    const struct libdw *dw = &tracing->dw;
    Dwfl_Callbacks callbacks = {.find_elf = dw->dwfl_linux_proc_find_elf, .find_debuginfo = find_debuginfo};
    Dwfl *dwfl = tracing->dwfl = dw->dwfl_begin(&callbacks);
    int failure = dw->dwfl_linux_proc_report(dwfl, tracing->pid);

    if (!failure && !(failure = dw->dwfl_report_end(dwfl, NULL, NULL)))
        failure = dw->dwfl_linux_proc_attach(dwfl, tracing->pid, true);
    if (failure == EACCES || failure == EPERM)
        error_set(&tracing->err, "ptrace is not permitted: it has changed its user, or is not dumpable");
    else if (failure)
        error_set(&tracing->err, "it has ended");
    else
        trace_threads(tracing);
    dw->dwfl_end(dwfl);
    let_go(tracing);
    return NULL;
}

/* Each trace has its own thread, which can be left behind if it hangs on a file system. */
static bool run_tracer(struct tracing *tracing, int timeout_s, struct error *err)
{
    struct timespec deadline;
    pthread_t thread;

    tracing->holders++;
    if (pthread_create(&thread, NULL, trace_process, tracing) != 0) {
        tracing->holders--;
        return error_set(err, "no thread can be started");
    }
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += timeout_s;
    if (pthread_timedjoin_np(thread, NULL, &deadline) != 0) {
        pthread_detach(thread);
        return error_set(err, "its memory or its files do not answer");
    }
    *err = tracing->err;
    return !*err->text;
}

/* Takes `symbols`. */
static struct tracing *tracing_new(struct symbols *symbols, pid_t pid, const pid_t *threads, size_t count)
{
    struct tracing *tracing = xmalloc(sizeof *tracing);

    *tracing = (struct tracing){.holders = 1,
                                .pid = pid,
                                .threads = xmemdup(threads, count * sizeof *threads),
                                .count = count,
                                .symbols = symbols,
                                .traces = xcalloc(count, sizeof *tracing->traces)};
    return tracing;
}

/* Takes `tracing`. */
static bool take(struct tracing *tracing, int timeout_s, struct backtrace *traces, struct error *err)
{
    bool taken = libdw_load(&tracing->dw, err) && run_tracer(tracing, timeout_s, err);

    for (size_t i = 0; taken && i < tracing->count; i++) {
        traces[i] = tracing->traces[i];
        tracing->traces[i] = (struct backtrace){0};
    }
    let_go(tracing);
    return taken;
}

bool backtrace_take(pid_t pid, struct backtrace *trace, struct error *err)
{
    return take(tracing_new(symbols_new(false), pid, &pid, 1), TRACE_TIMEOUT_S, trace, err);
}

bool backtrace_take_threads(struct symbols *symbols, pid_t pid, const pid_t *threads, size_t count,
                            struct backtrace *traces, struct error *err)
{
    return take(tracing_new(symbols_hold(symbols), pid, threads, count), LINES_TIMEOUT_S, traces, err);
}

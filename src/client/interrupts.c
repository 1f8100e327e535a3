#include "client/interrupts.h"

#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "lib/base/error.h"
#include "lib/os/loop.h"

enum {
    DUPLICATE_WINDOW_MS = 25, /* timeout(1) signals its child and then its whole group: that is one signal */
    PAUSE_TIMEOUT_MS = 1000,  /* for a silent host to confirm that its ranks are paused */
};

/* SIGPIPE, SIGXFSZ, SIGTTIN and SIGTTOU are taken only so that the calls that raise them fail instead. */
static const int handled[] = {SIGINT,  SIGTERM, SIGHUP,  SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGURG, SIGABRT,
                              SIGXCPU, SIGTSTP, SIGCONT, SIGPIPE, SIGXFSZ, SIGTTIN, SIGTTOU, 0};

struct interrupts {
    struct interrupt_ops ops;
    void *ctx;
    struct signals *signals;
    struct timer *pause;
    sigset_t ignored; /* by whoever started tutti */
    int last;
    msec_t last_at;
    bool had_ctrl_c, was_typed;
    int pausing; /* the signal with which the launcher is about to stop itself */
};

static void resume(struct interrupts *interrupts)
{
    timer_set(interrupts->pause, MSEC_NEVER);
    interrupts->pausing = 0;
    interrupts->ops.forward(interrupts->ctx, SIGCONT, false);
}

/* Lets a signal that is blocked have its default effect. */
static void suffer(int signo)
{
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, signo);
    raise(signo);
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
}

/* The kernel drops a terminal's SIGTSTP if no shell is there to continue the job; it then goes on at once. */
static void pause_self(void *ctx)
{
    struct interrupts *interrupts = ctx;
    sigset_t pending;

    sigpending(&pending);
    if (!sigismember(&pending, SIGCONT))
        suffer(interrupts->pausing);
    resume(interrupts);
}

void interrupts_confirmed(struct interrupts *interrupts)
{
    if (interrupts->pausing)
        timer_set(interrupts->pause, 0);
}

/* nohup ignores SIGHUP, and a script's `&` the keyboard's signals; kill(1) is still obeyed. */
static bool is_meant_for_us(struct interrupts *interrupts, const struct signalfd_siginfo *info)
{
    int signo = (int)info->ssi_signo;
    msec_t now = clock_now();

    if (sigismember(&interrupts->ignored, signo) &&
        (signo == SIGHUP || signo == SIGTSTP || info->ssi_code == SI_KERNEL))
        return false;
    if (signo == interrupts->last && now < interrupts->last_at + DUPLICATE_WINDOW_MS)
        return false;
    interrupts->last = signo;
    interrupts->last_at = now;
    return true;
}

static void on_signal(void *ctx, const struct signalfd_siginfo *info)
{
    struct interrupts *interrupts = ctx;
    int signo = (int)info->ssi_signo;

    if (!is_meant_for_us(interrupts, info))
        return;
    if (signo == SIGINT || signo == SIGTERM || signo == SIGHUP || signo == SIGQUIT) {
        interrupts->ops.stop(interrupts->ctx, signo, signo == SIGINT && interrupts->had_ctrl_c);
        interrupts->had_ctrl_c |= signo == SIGINT;
        interrupts->was_typed |= signo == SIGINT && info->ssi_code == SI_KERNEL;
    } else if (signo == SIGUSR1 || signo == SIGUSR2 || signo == SIGALRM || signo == SIGURG ||
               signo == SIGABRT ||
               (signo == SIGXCPU && info->ssi_code != SI_KERNEL) /* a batch system's warning */) {
        interrupts->ops.forward(interrupts->ctx, signo, false);
    } else if (signo == SIGTSTP && !interrupts->pausing) {
        interrupts->pausing = info->ssi_code == SI_KERNEL ? SIGTSTP : SIGSTOP;
        timer_set(interrupts->pause, clock_now() + PAUSE_TIMEOUT_MS);
        interrupts->ops.forward(interrupts->ctx, SIGSTOP, true);
    } else if (signo == SIGCONT && interrupts->pausing) {
        resume(interrupts);
    }
}

struct interrupts *interrupts_new(struct event_base *loop, const struct interrupt_ops *ops, void *ctx)
{
    struct interrupts *interrupts = xmalloc(sizeof *interrupts);

    *interrupts = (struct interrupts){.ops = *ops, .ctx = ctx};
    sigemptyset(&interrupts->ignored);
    for (const int *signo = handled; *signo; signo++) {
        struct sigaction action;

        if (sigaction(*signo, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
            sigaddset(&interrupts->ignored, *signo);
    }
    interrupts->signals = signals_new(loop, handled, on_signal, interrupts);
    interrupts->pause = timer_new(loop, pause_self, interrupts);
    return interrupts;
}

void interrupts_free(struct interrupts *interrupts, int status)
{
    if (interrupts->was_typed && status == STATUS_SIGNAL + SIGINT && getsid(0) != getpid())
        suffer(SIGINT);
    signals_free(interrupts->signals);
    timer_free(interrupts->pause);
    free(interrupts);
}

/* Crashes as its argument says, without MPI. With none, prints what it sees of the handling of crashes. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void (*volatile callback)(void);
static int *volatile nowhere;

static void *in_thread(void *arg)
{
    *nowhere = 1; /* THREAD */
    return arg;
}

static void leave(int signo)
{
    _Exit(7);
}

int main(int argc, char **argv)
{
    const char *fault = argc > 1 ? argv[1] : "", *preload = getenv("LD_PRELOAD");
    struct sigaction action;
    pthread_t thread;

    if (strcmp(fault, "handled") == 0)
        signal(SIGSEGV, leave);
    if (strcmp(fault, "call") == 0)
        callback(); /* CALL */
    if (strcmp(fault, "thread") == 0 && pthread_create(&thread, NULL, in_thread, NULL) == 0)
        pthread_join(thread, NULL);
    if (*fault)
        *nowhere = 1; /* STORE */
    sigaction(SIGABRT, NULL, &action);
    printf("%s [%s]\n", action.sa_handler == SIG_DFL ? "default" : "handler", preload ? preload : "");
    return 0;
}

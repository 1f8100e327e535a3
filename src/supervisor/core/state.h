/* What the files of the supervisor's state machine share. */
#pragma once

#include "lib/base/idset.h"
#include "lib/base/map.h"
#include "supervisor/core/lines.h"
#include "supervisor/core/local_job.h"
#include "supervisor/core/signal_dedup.h"

struct local_stream {
    struct lines *lines;  /* NULL until the first byte: most ranks of a large job never write */
    struct buf early_log; /* logged before Started */
    bool open, watched, terminal;
    uint64_t unpaid; /* bytes that await Credit */
    msec_t watched_since;
    msec_t linger;     /* after the world's last exit: watched time left, counted from `watched_since` */
    uint64_t lingered; /* bytes since that exit */
};

enum local_rank_state {
    LOCAL_RANK_STARTING,
    LOCAL_RANK_RUNNING,
    LOCAL_RANK_ENDED,
};

struct local_rank {
    uint32_t id, pid;
    enum local_rank_state state;
    int stop_signal;
    bool stopped;
    bool suspended; /* by a signal that was passed on to it, such as Ctrl-Z's */
    int owed_stop;  /* a signal to end it, which waits for the lease */
    char *cpus;
    Exit *exit; /* until it is sent */
    msec_t exit_due;
    struct buf errors; /* the end of its standard error */
    struct local_stream streams[2];
};

struct local_reader {
    uint32_t rank;
    uint64_t written; /* into its pipe */
    bool closed;      /* the pipe has had all that it will get */
};

struct local_input {
    VEC(struct local_reader) readers; /* the ranks here that take Input */
    bool shared;                      /* the job has several */
    struct buf waiting;               /* for room in the slowest reader's pipe */
    uint64_t passed, read;            /* into every pipe, and out of one as last reported */
    bool ended;                       /* no more Input is taken */
};

struct local_world {
    struct local_job *local;
    uint32_t id, job, window;
    size_t count, starting, unreported, open_streams;
    struct local_rank *ranks; /* ascending */
    bool announced;           /* Started is sent */
    bool report_bindings;
    bool at_home;     /* for Started */
    bool leased;      /* its job can restart */
    int pause_signal; /* for ranks that start while the others are paused */
    msec_t last_exit; /* MSEC_NEVER until then */
    struct local_input input;
};

struct local_job {
    uint32_t id;
    bool in_allocation, discarding, has_leftovers;
    bool lapsed; /* its lease, so that the ranks of leased worlds are paused */
    const struct local_job_ops *ops;
    void *ctx;
    struct map worlds;
    struct signal_dedup dedup;
    msec_t deadline;
};

/* local_job.c */
/* NULL if the world is drained or the rank is not here. `*world` is set too. */
struct local_rank *local_job_find(const struct local_job *local, uint32_t world_id, uint32_t rank,
                                  struct local_world **world);
void local_job_wake_at(struct local_job *local, msec_t when);
/* Sends what is due. May free the world. */
void local_job_settle(struct local_world *world, msec_t now);

/* output.c */
void local_job_open_streams(struct local_world *world, struct local_rank *rank, const bool terminal[2]);
void local_job_watch_streams(struct local_world *world, msec_t now);
/* Starts, or shortens, the wait for output after the last exit. */
void local_job_linger(struct local_world *world, bool briefly, msec_t now);
void local_job_tick_streams(struct local_world *world, msec_t now);
void local_job_take_credit(struct local_job *local, const Credit *credit, msec_t now);
/* Adds to the rank's `errors`, and drops what is too old. */
void local_job_keep_errors(struct local_rank *rank, const void *data, size_t size);
ProtobufCBinaryData local_job_last_errors(const struct local_rank *rank);

/* input.c */
void local_job_invite_input(struct local_world *world);
void local_job_take_input(struct local_job *local, const Input *input);
/* Reports the final count of what was read. */
void local_job_finish_input(struct local_world *world);

/* signals.c */
void local_job_take_signal(struct local_job *local, const Signal *signal, msec_t now);
/* Pauses the ranks that need a lease, and keeps them so. Returns whether there is any. */
bool local_job_pause_leased(struct local_job *local);
/* Undoes that, but not a pause that someone asked for. */
void local_job_continue_leased(struct local_job *local);
/* Gives a rank that has just started what it missed. */
void local_job_catch_up(struct local_world *world, struct local_rank *rank);
/* How long an Exit should wait for word of a batch system's signal that may have caused it. */
msec_t local_job_exit_delay(const struct local_job *local, const Exit *exit);
void local_job_tick_signals(struct local_job *local, msec_t now);

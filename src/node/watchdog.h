/* A node's watch over one supervisor: starts it, kills it if it hangs, and cleans up if it dies. */
#pragma once

#include "lib/os/reaper.h"
#include "supervisor.pb-c.h"
#include "supervisor/main.h"

struct watchdog;

/* Called from the event loop. */
struct watchdog_ops {
    /* As for a msg_link. */
    void (*message)(void *ctx, struct blob *message, uint8_t flags);
    /* The supervisor is gone, with all its processes and files; free the watchdog. `how` completes a sentence
     * about it, such as "was killed by SIGKILL (killed)", and is NULL if it has exited with 0. */
    void (*ended)(void *ctx, const char *how);
};

/* NULL on failure. */
struct watchdog *watchdog_new(struct event_base *loop, struct reaper *reaper, struct host_facts *facts,
                              const struct watchdog_ops *ops, void *ctx, struct error *err);
void watchdog_free(struct watchdog *watchdog);
pid_t watchdog_pid(const struct watchdog *watchdog);
/* Its processes from now on are those of the job with this id, as TUTTI_JOB has it. */
void watchdog_set_job(struct watchdog *watchdog, const char *job_id);
/* Pauses the job's processes in the place of a supervisor that stands still, or continues them. */
void watchdog_set_paused(struct watchdog *watchdog, bool paused);
/* Takes a reference. */
void watchdog_send(struct watchdog *watchdog, struct blob *message);
void watchdog_order(struct watchdog *watchdog, const SupervisorMsg *order);
/* For what is not worth waking the supervisor: it goes ahead of the next message or order. */
void watchdog_send_later(struct watchdog *watchdog, struct blob *message);
void watchdog_order_later(struct watchdog *watchdog, const SupervisorMsg *order);

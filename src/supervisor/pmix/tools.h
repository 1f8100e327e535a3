/* A PMIx server for tools, which answers their queries from a job's process table. It takes up the process's
 * libpmix for good, so it cannot share a process with service.h, and ends only with the process. */
#pragma once

#include <event2/event.h>

#include "lib/base/error.h"
#include "lib/wire/msg.h"

struct pmix_tools;

struct pmix_tools_config {
    const char *name;    /* the server's namespace */
    const char *libpmix; /* "" for the default */
    int listener;        /* taken; only this user's connections are served */
    /* Answered by pmix_tools_answer(), and not called again before that. */
    void (*ask_for_table)(void *ctx);
    void *ctx;
};

/* Edits the environment, so call it before there are threads. NULL on failure. */
struct pmix_tools *pmix_tools_start(struct event_base *loop, const struct pmix_tools_config *config,
                                    struct error *err);
void pmix_tools_answer(struct pmix_tools *tools, const ProcessTable *table);

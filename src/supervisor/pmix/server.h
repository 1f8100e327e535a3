/* Loads, starts and stops libpmix's server. */
#pragma once

#include <netinet/in.h>

#include "lib/os/worker.h"
#include "supervisor/pmix/library.h"
#include "supervisor/pmix/service.h"

/* The namespace of tutti's own servers. */
#define SERVER_NAME "tutti"

enum server_state {
    SERVER_ABSENT,
    SERVER_LOADING,
    SERVER_SERVING,
    SERVER_BROKEN,
};

struct libpmix_server {
    enum server_state state;
    in_port_t port;
    bool store_is_ours; /* the user has not chosen where libpmix keeps job data */
    bool shared_store;  /* in shared memory, and not a copy in each rank */
};

/* NAME=VALUE for each parameter on which server and ranks must agree, up to a NULL. What a site has set for
 * these is meant for another launcher's server. */
extern const char *const server_shared_settings[];

/* Edits the PMIX_* variables that libpmix reads when it starts. server_prepare() does so too. */
void server_set_environment(void);
void server_prepare(struct pmix_service *service);
/* Has a libpmix chosen and then started. Does nothing the second time. */
void server_load(struct pmix_service *service);
/* Loads the one in `service->library`, on the worker thread. */
void server_start(struct pmix_service *service);
void server_stop(struct pmix_service *service);
void server_fail(struct pmix_service *service, const struct error *err);
/* For calls into libpmix, which block unless they get a callback. */
void server_ignore(pmix_status_t status, void *arg);
/* The port of the running server, which has this name and rank. 0 if libpmix does not tell. */
in_port_t server_port(const char *name, uint32_t rank);
/* The variables that libpmix itself would give a rank. */
struct strv server_fork_env(const pmix_proc_t *proc);
/* From any thread. */
void server_post(task_fn *task, void *arg);
/* The one service, for a task that was posted. */
struct pmix_service *server_service(void);

/* Each fills in the upcalls that its file serves. */
void collectives_serve(pmix_server_module_t *module);
void pubsub_serve(pmix_server_module_t *module);
void spawn_serve(pmix_server_module_t *module);
void queries_serve(pmix_server_module_t *module);
void control_serve(pmix_server_module_t *module);
void dmodex_serve(pmix_server_module_t *module);
void events_serve(pmix_server_module_t *module);

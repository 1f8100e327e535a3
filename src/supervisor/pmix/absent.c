/* Stands in for the rest of this directory where tutti is built without libpmix's headers. Ranks are still
 * given a server's address: without one, an Open MPI program would run as many jobs of one rank, and succeed.
 * The first rank that calls there ends the job. */
#include <errno.h>
#include <unistd.h>

#include "supervisor/pmix/elf_deps.h"
#include "supervisor/pmix/proxy/port.h"
#include "supervisor/pmix/service.h"
#include "supervisor/pmix/tools.h"

struct pmix_service {
    struct pmix_service_config config;
    struct event *listener; /* owns its descriptor; NULL if there is no port */
    in_port_t port;
};

static void explain(struct error *err)
{
    error_set(err,
              "Open MPI and PMIx programs need libpmix 4.2 or newer, and this tutti was built without it");
    error_hint(err, "use tutti's binary tarball, which has one, or build tutti again with that library's "
                    "pmix.pc in PKG_CONFIG_PATH");
}

/* The caller is left waiting, so that it has no complaint of its own to make. */
static void on_call(evutil_socket_t listener, short what, void *arg)
{
    struct pmix_service *service = arg;
    struct error err;

    if (port_accept(listener) < 0 && errno == EAGAIN)
        return;
    event_del(service->listener);
    explain(&err);
    service->config.broken(service->config.ctx, &err);
}

struct pmix_service *pmix_service_new(struct event_base *loop, const struct pmix_service_config *config)
{
    struct pmix_service *service = xcalloc(1, sizeof *service);
    int fd = port_listen(&service->port);

    service->config = *config;
    if (fd >= 0) {
        service->listener = event_new(loop, fd, EV_READ | EV_PERSIST, on_call, service);
        event_add(service->listener, NULL);
    }
    return service;
}

void pmix_service_free(struct pmix_service *service)
{
    if (service && service->listener) {
        int fd = event_get_fd(service->listener);

        event_free(service->listener);
        close(fd);
    }
    free(service);
}

bool pmix_service_is_unused(const struct pmix_service *service)
{
    return true;
}

void pmix_service_add_world(struct pmix_service *service, const struct pmix_world *here, pmix_ready_fn *ready,
                            void *ctx)
{
    ready(ctx, here->start->world->id, NULL);
}

void pmix_service_rank_env(struct pmix_service *service, uint32_t id, uint32_t rank, struct strv *env)
{
    static const char *const generations[] = {"41", "4", "3", "21", "2"};

    env_putf(env, "PMIX_NAMESPACE=tutti@%u", id);
    env_putf(env, "PMIX_RANK=%u", rank);
    for (size_t i = 0; i < COUNT_OF(generations); i++)
        env_putf(env, "PMIX_SERVER_URI%s=tutti.0;tcp4://127.0.0.1:%u", generations[i], service->port);
    env_put(env, "PMIX_GDS_MODULE=hash");
    env_put(env, "PMIX_SECURITY_MODE=native");
    env_put(env, "OMPI_MCA_schizo=ompi");
}

void pmix_service_rank_ended(struct pmix_service *service, uint32_t id, uint32_t rank_id)
{
}

void pmix_service_receive(struct pmix_service *service, const Msg *msg)
{
}

void pmix_service_hold(struct pmix_service *service, uint32_t id, uint32_t rank_id, bool held)
{
}

bool pmix_service_is_waiting(const struct pmix_service *service, uint32_t world, uint32_t rank)
{
    return false;
}

uint64_t pmix_service_collectives_begun(const struct pmix_service *service)
{
    return 0;
}

void pmix_service_examine(struct pmix_service *service, const char *program, const struct strv *env,
                          Examined *examined)
{
    struct elf_deps libraries =
        program ? elf_deps_find(program, env->items, env->count) : (struct elf_deps){0};
    struct error err;

    WIRE_APPEND(examined, facts,
                wire_copy(&(Pair){WIRE(pair), .key = "served by", .value = "none (built without libpmix)"}));
    explain(&err);
    if (libraries.open_mpi || (libraries.libpmix && !libraries.mpi))
        WIRE_APPEND(examined, problems, xstrdup(err.text));
    elf_deps_clear(&libraries);
}

struct pmix_tools *pmix_tools_start(struct event_base *loop, const struct pmix_tools_config *config,
                                    struct error *err)
{
    explain(err);
    return NULL;
}

void pmix_tools_answer(struct pmix_tools *tools, const ProcessTable *table)
{
}

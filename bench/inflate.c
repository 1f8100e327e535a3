/* Linked into a copy of tutti, this makes the supervisor of a job on one host take that host for the first of
 * $INFLATE_HOSTS like it. Supervisor, libpmix and ranks are real, and do all that they would in such a world.
 * The head knows of one host, so a fence needs no other. */
#include "lib/base/buf.h"
#include "supervisor/supervisor.h"

/* The linker's --wrap chooses the symbols. */
void real_receive(struct supervisor *supervisor, const Msg *msg) __asm__("__real_supervisor_receive");
void inflating_receive(struct supervisor *supervisor, const Msg *msg) __asm__("__wrap_supervisor_receive");

static void inflate(World *world, uint32_t hosts)
{
    struct buf names = {0};

    buf_puts(&names, world->hosts);
    for (uint32_t host = 1; host < hosts; host++)
        buf_printf(&names, ",node%06u", host);
    wire_set(&world->hosts, buf_text(&names));
    buf_clear(&names);
    world->layout[1] = hosts; /* the nodes of its only block */
    world->app_sizes[0] = world->universe_size = world->size *= hosts;
}

void inflating_receive(struct supervisor *supervisor, const Msg *msg)
{
    const char *hosts = getenv("INFLATE_HOSTS");

    if (hosts && msg->body_case == MSG__BODY_START)
        inflate(msg->start->world, strtoul(hosts, NULL, 10));
    real_receive(supervisor, msg);
}

/* Machines, the processes on them, and links that behave as TCP does. */
#pragma once

#include "agenda.h"
#include "lib/base/map.h"
#include "tree/core/ops.h"

struct network {
    msec_t max_latency;
    bool firewall;    /* only agents get through */
    int64_t frame_ns; /* of the processor, to send or receive one; if 0, receiving takes no time at all */
    VEC(struct station *) stations;
    VEC(struct link *) links; /* one end of each that joins two machines */
};

struct machine {
    unsigned side; /* of a partition, until `cut_until`; otherwise it is on side 0 */
    msec_t cut_until;
    int64_t sending_until_ns;
};

struct station_ops {
    void (*receive)(void *self, void *link, const struct frame *frame);
    void (*link_ended)(void *self, void *link);
    void (*agent_ended)(void *self, const struct agent_end *end);
};

/* A process that has links: the launcher or a daemon, in which it comes first. */
struct station {
    struct actor actor;
    struct sim *sim;
    struct network *network;
    struct machine *machine;
    const struct station_ops *ops;
    Listener listener; /* its port is the index in `stations` */
    VEC(struct link *) links;
    struct map agents;      /* by node */
    uint64_t frames, bytes; /* sent and received */
};

/* One end. */
struct link {
    struct station *station;
    struct link *peer;
    struct agent *agent;         /* whose standard streams it is, or NULL */
    struct packet *first, *last; /* on their way to this end */
    bool closed;                 /* by its station, or told to have ended */
    bool broken, pumping;
};

void network_clear(struct network *network);
/* How long until the two can reach each other, at least. */
msec_t network_outage(const struct station *from, const struct machine *to);
msec_t network_latency(const struct station *from, const struct machine *to);

/* Needs the station's other fields. */
void station_join(struct station *station, uint32_t node);
void station_clear(struct station *station);
/* Its links end as a dead process's do. */
void station_exit(struct station *station);

/* Returns the end of `from`. */
struct link *link_new(struct station *from, struct station *to);
/* These three are tree_ops. */
void link_send(void *station, void *end, const struct frame *frame);
void link_drop(void *station, void *end);
Listener *station_listener(void *station);
/* Ends it after what was sent, and tells both ends. */
void link_hang_up(struct link *link);
/* Loses what is on its way. Each end finds out in its own time. */
void link_reset(struct link *link);

/* The pool's hosts: how they come, fall silent and go. */
#pragma once

#include "head/core/state.h"
#include "lib/base/buf.h"
#include "lib/placement/place.h"

struct pool_host {
    HostSpec *spec;
    Hello *hello;            /* NULL until it is up */
    HostStatus__State state; /* never SILENT or SPARE, which only reports use */
    bool silent;             /* or it was when it was lost */
    bool stuck;              /* it answered, but was given up because a rank outlasted SIGKILL */
    bool fenced;             /* no rank with a lease runs there, or ever will */
    struct idset clients;    /* that are connected to its node, by their numbers there */
    char *detail, *hint;     /* why it is silent, failed or lost */
    msec_t leave_by;         /* of one that is leaving: when the ranks that a job can spare are killed */
    char *leaves_for;        /* and why it is leaving */
    uint32_t slots, busy, busy_gpus;
    struct place_others others; /* as neighbours_count() last found */
};

void hosts_add(struct head *head, HostSpec *const *hosts, size_t count);
void hosts_clear(struct head *head);
void hosts_hello(struct head *head, uint32_t node, const Hello *hello);
void hosts_host_event(struct head *head, uint32_t node, enum host_event host_event, const char *detail,
                      const char *hint);
/* The head's own decision that a host is lost, because its ranks do not end. */
void hosts_give_up(struct head *head, uint32_t node);
/* It gets no new job, and leaves when its last job and client have. */
void hosts_drain(struct head *head, uint32_t node);
/* The batch system is taking the host back: it is drained, and a pool stops with its last. */
void hosts_revoke(struct head *head, uint32_t node);
/* Notes where the client is connected. False if that node is no longer there. */
bool hosts_admit_client(struct head *head, uint64_t client);
void hosts_drop_client(struct head *head, uint64_t client);
void hosts_advance(struct head *head);

bool hosts_is_present(const struct head *head, uint32_t node);
/* Whether the node is gone, and its host has got another since. */
bool hosts_is_taken_back(const struct head *head, uint32_t node);
/* The slots, busy or not, that further jobs can hope for. A host that is starting counts as one. */
uint32_t hosts_slots(const struct head *head);
/* Whether no more hosts are worth waiting for: all have answered, or one has failed and the others
 * have had a few seconds to report their failures too. */
bool hosts_is_settled(struct head *head);
/* The node of a host that is starting or present, under any of its names, or ID_NONE. */
uint32_t hosts_find(const struct head *head, const char *name);
const char *hosts_name(const struct head *head, uint32_t node);
/* The caller frees it. */
char *hosts_names(const struct head *head, const struct idset *nodes);
/* Adds a line "LEAD NAMES: DETAIL" for each reason that `nodes` have, and their hints. */
void hosts_explain(const struct head *head, const struct idset *nodes, const char *lead, struct buf *text);

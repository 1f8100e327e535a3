/* What a node is told when it starts, and how its end is reported. */
#pragma once

#include "lib/base/error.h"
#include "lib/wire/msg.h"
#include "tree.pb-c.h"

struct boot {
    char *id; /* of the launch: letters, digits and '-' */
    uint32_t node;
    char *host; /* as the user named it */
    char *head_host;
    PoolSpec *pool;  /* without its hosts */
    bool forked;     /* from the head, and so has the command's environment and standard input */
    bool logged_in;  /* by ssh or the like, and so has the environment of a login on its host */
    const char *way; /* to its parent, as far as is known yet: "local", "ssh only" or "TCP" */
    int command;     /* on a host that has joined, the socket to its command, until it is taken; else -1 */
    struct boot_link *link;
};

/* For `tutti daemon`: reads what the parent sends on standard input. NULL on failure. */
struct boot *boot_receive(struct error *err);
/* The same for one that has fetched its orders, and has its link on `fd`. Takes both. */
struct boot *boot_called(Boot *orders, int fd, struct error *err);
void boot_free(struct boot *boot);
/* In a node that cannot go on: tells the parent why, if it can. */
void boot_report_death(struct boot *boot, const char *how);
/* The same in a supervisor whose node has died, and which has none of its descriptors. */
void boot_call_ancestor(const struct boot *boot, const char *how);

/* The part of a boot that only the tree sees. */
struct boot_link {
    Boot *orders;
    int in, out; /* the first link, until it is taken; -1 if there is none */
    int notes;   /* the standard error that its agent passes on */
};

/* For a fork of the head, whose link is on `fd`. Takes both. */
struct boot *boot_forked(Boot *orders, int fd);
/* For a fork of the command of a host that joins, which is on `fd`. Takes both. */
struct boot *boot_joined(Boot *orders, int fd);
/* What all nodes of a launch are told alike, with a new key. The caller frees it. */
Boot *boot_describe_launch(const PoolSpec *pool, const char *id);

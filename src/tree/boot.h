/* The part of a boot that only the tree sees. uplink.h has the rest. */
#pragma once

#include "node/tree_io.h"
#include "tree.pb-c.h"

struct boot_link {
    Boot *orders;
    int in, out; /* the first link, until it is taken; -1 if there is none */
    int notes;   /* the starter's standard error */
};

/* For a fork of the launcher, whose link is on `fd`. Takes both. */
struct boot *boot_forked(Boot *orders, int fd);

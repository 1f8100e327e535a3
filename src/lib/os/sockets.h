/* This host's Unix and TCP stream sockets, as ss(8) lists them. */
#pragma once

#include <stdbool.h>

#include "lib/base/map.h"

struct socket_info {
    uint64_t peer; /* the inode of the other end; 0 if there is none on this host */
    bool tcp, listens;
    bool accepted;    /* it has the name or the port of a listening socket */
    uint64_t traffic; /* of TCP: the bytes that have arrived at either end */
    char path[109];   /* of a Unix socket; empty if it has none */
};

/* Fills a table from inodes to struct socket_info. Clear it with free(). */
void sockets_list(struct map *table);

/* How ranks' output is labelled and where it goes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/base/idset.h"

struct OutputStyle;

/* The local ranks whose standard output, or error, goes to each place. */
struct output_routes {
    struct idset to_file, to_stream;
};

/* Patterns are NULL where unused, and may hold %r rank, %g world (1, and from 2 on spawned ones), %G the same
 * from 0, %h host, %s "stdout" or "stderr", %t the time, %R rank padded with zeros to the width of the last,
 * %p host index, %l local rank, %a the number of earlier tries, and %%. */
struct output_style {
    char *tag;         /* goes before each line */
    char *spawned_tag; /* the same for spawned worlds; NULL: as `tag` */
    char *files[2];    /* for standard output and error; missing directories are made */
    bool files_only;   /* what goes to a file does not also go to the launcher's stream */
    bool appends;      /* to files that exist, rather than replacing them */
    bool unshared;     /* no other job of this command writes to the files */
    bool merge_errors; /* standard error goes where standard output goes */
    bool routed;       /* `routes` decide, and only what is shown and also goes to a file has a tag */
    struct output_routes routes[2];
};

/* Where a piece of output comes from. */
struct origin {
    uint32_t rank, size, ordinal, stream, host_index, local_rank, restarts;
    const char *host;
};

/* The caller frees the result. */
char *style_expand(const char *pattern, const struct origin *origin);
/* The pattern that expands to `text`. The caller frees it. */
char *style_escape(const char *text);

/* For a process in another directory than `cwd`. The caller frees it with wire_free(). */
struct OutputStyle *style_to_wire(const struct output_style *style, const char *cwd);
/* The result borrows the patterns. */
struct output_style style_from_wire(const struct OutputStyle *wire);

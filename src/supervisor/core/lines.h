/* Cuts a stream's bytes into whole lines, and judges how long an unfinished one should wait for its end. */
#pragma once

#include "lib/base/buf.h"
#include "lib/base/msec.h"
#include "lib/wire/msg.h"

/* Zero it and set the first two fields. */
struct lines {
    size_t limit; /* an unfinished line of this size goes out as OVERLONG */
    bool terminal;

    struct buf held;
    bool open;         /* the beginning of the current line has gone out */
    bool shown;        /* and its last piece went out as PAUSED */
    bool overlong;     /* or as OVERLONG */
    uint64_t position; /* bytes so far */
    uint64_t marks[4]; /* the last positions at which a write is known to have ended, newest first */
    size_t burst;      /* bytes since the stream was last quiet */
    msec_t held_since; /* when the unfinished line began, or last grew by a block */
    msec_t last_read, timeout;
};

struct line_sink {
    void (*emit)(void *ctx, const char *data, size_t size, Output__Ending ending);
    void *ctx;
};

/* What one read of a stream gave. */
struct stream_read {
    const char *data;
    size_t size;
    size_t headroom; /* so many bytes before `data` may be written over */
    bool emptied;    /* the read found no more, so a write ends here */
};

void lines_add(struct lines *lines, struct stream_read read, msec_t now, struct line_sink sink);
/* Reading goes on after a break, which says nothing about the writer. */
void lines_resume(struct lines *lines, msec_t now);
/* When to call lines_pause(). */
msec_t lines_deadline(const struct lines *lines);
/* Sends what is held as PAUSED. After an OVERLONG piece that may be nothing. */
void lines_pause(struct lines *lines, struct line_sink sink);
/* Sends the rest and frees what was held. */
void lines_close(struct lines *lines, struct line_sink sink);

/* The files output.TERM of a job's log: all that the job has written, in the order in which a terminal would
 * have shown it. Each head writes a file of its own, so that one which crashes can cut short only its own
 * last record.
 *
 * A file is the line "tutti output 1", and then records: a header of four little-endian 32-bit numbers (size,
 * stream, world, rank), and so many bytes. */
#pragma once

#include <stdint.h>

#include "lib/base/buf.h"
#include "lib/base/error.h"

#define OUTPUT_LOG_MAGIC "tutti output 1\n"

enum {
    OUTPUT_LOG_MESSAGE = 3, /* the stream of tutti's own lines; a rank's are 1 and 2 */
};

struct output_record {
    uint32_t size, stream;
    uint32_t world, rank; /* as in a report; 0 for a message */
};

/* The caller frees it. */
char *output_log_path(const char *log, uint32_t term);
/* What is added to `bytes` between these two calls is a record's data, and gives its size. The first returns
 * `start`. */
size_t output_log_begin_record(struct buf *bytes);
void output_log_end_record(struct buf *bytes, size_t start, struct output_record record);

struct output_position {
    uint64_t term, offset; /* zeroed: the beginning */
};

/* Reads a log that may still grow, in flat memory. Zero it, and set the first two fields. */
struct output_reader {
    const char *log;
    struct output_position position; /* of the next record */
    struct buf bytes;                /* read ahead */
    size_t used;
};

/* The next whole record, whose bytes `*data` holds until the next call. False if there is none yet, or with
 * `err` set if there never will be. */
bool output_reader_next(struct output_reader *reader, struct output_record *record, const char **data,
                        struct error *err);
void output_reader_clear(struct output_reader *reader);

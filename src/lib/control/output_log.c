#include "lib/control/output_log.h"

#include <dirent.h>
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/strv.h"

#define PREFIX "output."

enum {
    HEADER_SIZE = 16,
    MAGIC_SIZE = sizeof OUTPUT_LOG_MAGIC - 1,
    READ_SIZE = 1 << 20,
    MAX_RECORD_SIZE = 1 << 30,
};

char *output_log_path(const char *log, uint32_t term)
{
    return xasprintf("%s/" PREFIX "%u", log, term);
}

size_t output_log_begin_record(struct buf *bytes)
{
    buf_add(bytes, (char[HEADER_SIZE]){0}, HEADER_SIZE);
    return bytes->size;
}

void output_log_end_record(struct buf *bytes, size_t start, struct output_record record)
{
    uint32_t header[] = {htole32(bytes->size - start), htole32(record.stream), htole32(record.world),
                         htole32(record.rank)};

    memcpy(bytes->data + start - HEADER_SIZE, header, HEADER_SIZE);
}

/* The lowest term above `after` that has a file, or 0. */
static uint64_t next_term(const char *log, uint64_t after)
{
    DIR *dir = opendir(log);
    uint64_t next = 0;

    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        uint64_t term =
            starts_with(entry->d_name, PREFIX) ? strtoul(entry->d_name + strlen(PREFIX), NULL, 10) : 0;

        if (term > after && (!next || term < next))
            next = term;
    }
    if (dir)
        closedir(dir);
    return next;
}

/* Whether so many bytes from the position on are at hand. The file is opened anew each time, which is what
 * makes NFS show what another host has written. */
static bool have(struct output_reader *reader, size_t size, struct error *err)
{
    if (reader->bytes.size - reader->used >= size)
        return true;
    char *path = output_log_path(reader->log, reader->position.term);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    size_t wanted = size > READ_SIZE ? size : READ_SIZE;

    buf_drop(&reader->bytes, reader->bytes.size);
    reader->used = 0;
    ssize_t got =
        fd < 0 ? -1 : pread(fd, buf_reserve(&reader->bytes, wanted), wanted, (off_t)reader->position.offset);
    if (got < 0)
        error_set(err, "cannot read %s: %s", path, strerror(errno));
    else
        buf_commit(&reader->bytes, got);
    if (fd >= 0)
        close(fd);
    free(path);
    return reader->bytes.size >= size;
}

static const char *take(struct output_reader *reader, size_t size)
{
    reader->used += size;
    reader->position.offset += size;
    return reader->bytes.data + reader->used - size;
}

static bool next_in_file(struct output_reader *reader, struct output_record *record, const char **data,
                         struct error *err)
{
    uint32_t header[HEADER_SIZE / sizeof(uint32_t)];

    if (reader->position.offset == 0) {
        if (!have(reader, MAGIC_SIZE, err))
            return false;
        if (memcmp(take(reader, MAGIC_SIZE), OUTPUT_LOG_MAGIC, MAGIC_SIZE) != 0)
            return error_set(err, "the output in %s has a format that this version of tutti does not know",
                             reader->log);
    }
    if (!have(reader, HEADER_SIZE, err))
        return false;
    memcpy(header, reader->bytes.data + reader->used, sizeof header);
    *record = (struct output_record){le32toh(header[0]), le32toh(header[1]), le32toh(header[2]),
                                     le32toh(header[3])};
    if (record->stream == 0) { /* zeros, where a crash or another host's cache has yet to leave the bytes */
        reader->used = reader->bytes.size;
        return false;
    }
    if (record->stream > OUTPUT_LOG_MESSAGE || record->size > MAX_RECORD_SIZE)
        return error_set(err, "%s/" PREFIX "%u is damaged at byte %llu", reader->log,
                         (unsigned)reader->position.term, (unsigned long long)reader->position.offset);
    if (!have(reader, HEADER_SIZE + record->size, err))
        return false;
    *data = take(reader, HEADER_SIZE + record->size) + HEADER_SIZE;
    return true;
}

bool output_reader_next(struct output_reader *reader, struct output_record *record, const char **data,
                        struct error *err)
{
    for (;;) {
        if (reader->position.term && next_in_file(reader, record, data, err))
            return true;
        uint64_t next = *err->text ? 0 : next_term(reader->log, reader->position.term);
        if (!next)
            return false;
        /* This file has ended for good, but it may have grown since the look above. */
        if (reader->position.term && next_in_file(reader, record, data, err))
            return true;
        reader->position = (struct output_position){next, 0};
        reader->used = reader->bytes.size;
    }
}

void output_reader_clear(struct output_reader *reader)
{
    buf_clear(&reader->bytes);
    reader->used = 0;
}

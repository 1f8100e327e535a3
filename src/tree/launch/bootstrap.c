#include "tree/launch/bootstrap.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/strv.h"
#include "lib/os/files.h"

#define DEATH "@tutti-died "

enum {
    MAX_BOOT_SIZE = 64 << 20,
    HEADER_SIZE = 8, /* the size in hexadecimal digits */
};

bool bootstrap_write(int fd, const Boot *boot)
{
    size_t size = boot__get_packed_size(boot);
    char *bytes = xmalloc(HEADER_SIZE + size + 1);

    snprintf(bytes, HEADER_SIZE + 1, "%08x", (unsigned)size);
    size = HEADER_SIZE + boot__pack(boot, (uint8_t *)bytes + HEADER_SIZE);
    bool written = write_all(fd, bytes, size);
    free(bytes);
    return written;
}

static bool read_all(int fd, void *data, size_t size)
{
    size_t done = 0;

    for (ssize_t got; done < size && (got = read(fd, (char *)data + done, size - done)) > 0;)
        done += got;
    return done == size;
}

Boot *bootstrap_read(int fd, struct error *err)
{
    char header[HEADER_SIZE + 1] = "", *end = header;
    size_t size = read_all(fd, header, HEADER_SIZE) ? strtoul(header, &end, 16) : 0;
    Boot *boot = NULL;

    if (end == header + HEADER_SIZE && size > 0 && size <= MAX_BOOT_SIZE) {
        uint8_t *bytes = xmalloc(size);

        if (read_all(fd, bytes, size))
            boot = boot__unpack(NULL, size, bytes);
        free(bytes);
    }
    if (!boot) {
        error_set(err, "the daemon got no orders on its standard input");
        error_hint(
            err, "tutti starts its daemons itself, and an --agent must pass standard input on, as ssh does");
    }
    return boot;
}

static void swap_all(char *text, char from, char to)
{
    for (char *at = text; (at = strchr(at, from));)
        *at = to;
}

/* One line in one write, since the daemons of a whole allocation may share the stream. */
void bootstrap_write_death(int fd, uint32_t node, const char *how)
{
    char *flat = xstrndup(how, PIPE_BUF / 4);

    swap_all(flat, '\n', '\v');
    dprintf(fd, "\n" DEATH "%u %s\n", node, flat);
    free(flat);
}

char *bootstrap_read_death(const char *line, uint32_t *node)
{
    char *rest;

    if (!starts_with(line, DEATH))
        return NULL;
    *node = strtoul(line + strlen(DEATH), &rest, 10);
    char *how = xstrdup(rest + strspn(rest, " "));
    swap_all(how, '\v', '\n');
    return how;
}

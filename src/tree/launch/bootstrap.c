#include "tree/launch/bootstrap.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/strv.h"
#include "lib/os/files.h"
#include "lib/os/loop.h"

#define DEATH "@tutti-died "
#define SECRET "@tutti-secret "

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
        error_hint(err, "tutti starts its daemons itself, with a command that must pass standard input on");
    }
    return boot;
}

void bootstrap_write_secret(int fd, const uint8_t secret[TLS_KEY_SIZE])
{
    char digits[2 * TLS_KEY_SIZE + 1];

    for (size_t i = 0; i < TLS_KEY_SIZE; i++)
        snprintf(digits + 2 * i, 3, "%02x", secret[i]);
    dprintf(fd, "\n" SECRET "%s\n", digits);
}

bool bootstrap_read_secret(const char *line, uint8_t secret[TLS_KEY_SIZE])
{
    if (!starts_with(line, SECRET))
        return false;
    const char *digits = line + strlen(SECRET);

    if (strspn(digits, "0123456789abcdef") != 2 * (size_t)TLS_KEY_SIZE)
        return false;
    for (size_t i = 0; i < TLS_KEY_SIZE; i++)
        secret[i] = strtoul((char[]){digits[2 * i], digits[2 * i + 1], '\0'}, NULL, 16);
    return true;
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

#include "lib/os/descriptors.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef SYS_close_range
#define SYS_close_range 436
#endif

enum {
    UNSHARE_FIRST = 1 << 1 /* CLOSE_RANGE_UNSHARE */
};

/* No descriptor is as high as this. The limit would be a bound too, but may be in the millions. */
static long table_size(void)
{
    static const char key[] = "\nFDSize:";
    int fd = open("/proc/self/status", O_RDONLY | O_CLOEXEC);
    char status[512] = "";

    if (fd < 0)
        return sysconf(_SC_OPEN_MAX);
    const char *line = read(fd, status, sizeof status - 1) > 0 ? strstr(status, key) : NULL;
    close(fd);
    return line ? strtol(line + strlen(key), NULL, 10) : sysconf(_SC_OPEN_MAX);
}

void close_between(int first, int last)
{
    if (first > last || syscall(SYS_close_range, first, last, 0) == 0)
        return;
    for (long fd = first, end = table_size(); fd <= last && fd < end; fd++)
        close((int)fd);
}

void close_from(int first)
{
    close_between(first, INT_MAX);
}

bool can_unshare_descriptors(void)
{
    return syscall(SYS_close_range, UINT_MAX, UINT_MAX, 0) == 0;
}

bool unshare_descriptors_below(int end)
{
    return syscall(SYS_close_range, end, UINT_MAX, UNSHARE_FIRST) == 0;
}

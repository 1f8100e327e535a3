#include "lib/os/cpu_quota.h"

#include <stdlib.h>
#include <string.h>

#include "lib/os/procfs.h"

/* Version 2 has "QUOTA PERIOD" in one file, and version 1 a file for each. No limit is "max" or -1. */
static uint32_t quota_of(const char *cgroup, bool v1)
{
    char text[64], *rest;

    if (!procfs_read(text, sizeof text, "/sys/fs/cgroup%s%s/%s", v1 ? "/cpu" : "", cgroup,
                     v1 ? "cpu.cfs_quota_us" : "cpu.max"))
        return UINT32_MAX;
    long long quota = strtoll(text, &rest, 10);
    if (v1 && procfs_read(text, sizeof text, "/sys/fs/cgroup/cpu%s/cpu.cfs_period_us", cgroup))
        rest = text;
    long long period = strtoll(rest, NULL, 10);
    return quota > 0 && period > 0 ? (uint32_t)((quota + period - 1) / period) : UINT32_MAX;
}

uint32_t cpu_quota_find(void)
{
    static const char *const marks[] = {":cpu,", ",cpu:", ":cpu:", "\n0::"}; /* the last is version 2's */
    char text[8192] = "\n", *cgroup = NULL;
    uint32_t least = UINT32_MAX;
    size_t tried = 0;

    procfs_read(text + 1, sizeof text - 1, "/proc/self/cgroup");
    while (!cgroup && tried < COUNT_OF(marks))
        cgroup = strstr(text, marks[tried++]);
    if (!cgroup)
        return least;
    cgroup += strcspn(cgroup, "/");
    /* A limit may be set further up, and a container may see only the lower part of its path. */
    for (char *end = cgroup + strcspn(cgroup, "\n"); end; end = strrchr(cgroup, '/')) {
        *end = '\0';
        uint32_t quota = quota_of(cgroup, tried < COUNT_OF(marks));
        least = quota < least ? quota : least;
    }
    return least;
}

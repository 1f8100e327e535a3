#include "node/topology_cache.h"

#include <unistd.h>

#include "lib/control/state_dir.h"
#include "lib/os/files.h"
#include "lib/os/procfs.h"
#include "lib/placement/names.h"

#define CACHE_FILE ".topology" /* the key, then the XML */

/* They may change what hwloc finds. */
static bool has_hwloc_variables(void)
{
    for (char **entry = environ; *entry; entry++)
        if (starts_with(*entry, "HWLOC_"))
            return true;
    return false;
}

/* A text that changes with the host, at a reboot, and when processors or memory are switched on or off. NULL
 * if that cannot be told. */
static char *make_key(void)
{
    char boot[64], cpus[4096], numa_nodes[1024];

    if (!procfs_read(boot, sizeof boot, "/proc/sys/kernel/random/boot_id") ||
        !procfs_read(cpus, sizeof cpus, "/sys/devices/system/cpu/online"))
        return NULL;
    procfs_read(numa_nodes, sizeof numa_nodes, "/sys/devices/system/node/online");
    return xasprintf("%s\n%s%s%s%ld pages, hwloc %x\n", this_host_name().text, boot, cpus, numa_nodes,
                     sysconf(_SC_PHYS_PAGES), hwloc_get_api_version());
}

static hwloc_topology_t read_cache(const struct state_dir *dir, const char *key)
{
    struct stat about;

    if (fstatat(dir->fd, CACHE_FILE, &about, 0) < 0 || !S_ISREG(about.st_mode))
        return NULL;
    char *text = xmalloc(about.st_size + 1);
    bool fits = procfs_read(text, about.st_size + 1, "%s/" CACHE_FILE, dir->path) && starts_with(text, key);
    hwloc_topology_t topology = fits ? topology_load_exported(text + strlen(key)) : NULL;

    free(text);
    return topology;
}

static hwloc_topology_t renew_cache(const struct state_dir *dir, const char *key)
{
    char *xml = topology_export_processors();
    hwloc_topology_t topology = xml ? topology_load_exported(xml) : NULL;

    if (topology) {
        char *text = xasprintf("%s%s", key, xml);

        file_replace(dir->fd, CACHE_FILE, text, strlen(text));
        free(text);
    }
    free(xml);
    return topology;
}

hwloc_topology_t topology_cache_load(struct error *err)
{
    char *key = has_hwloc_variables() ? NULL : make_key();
    struct state_dir *dir = key ? state_dir_make(&(struct error){0}) : NULL;
    hwloc_topology_t topology = dir ? read_cache(dir, key) : NULL;

    if (dir && !topology)
        topology = renew_cache(dir, key);
    state_dir_free(dir);
    free(key);
    return topology ? topology : topology_load(err);
}

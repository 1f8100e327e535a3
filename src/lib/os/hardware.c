#include "lib/os/hardware.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/base/strv.h"

struct sign {
    const char *prefix; /* of a name in the directory */
    enum hardware hardware;
    const char *member; /* if set, it is a directory that must hold a name with this prefix */
};

static const struct sign devices[] = {
    {"infiniband", HARDWARE_RDMA, "uverbs"},
    {"hfi1", HARDWARE_OMNI_PATH, NULL},
    {"cxi", HARDWARE_SLINGSHOT, NULL},
    {"ipath", HARDWARE_OTHER_FABRIC, NULL}, /* TrueScale */
    {"kgni", HARDWARE_OTHER_FABRIC, NULL},  /* Aries */
    {"bxi", HARDWARE_OTHER_FABRIC, NULL},
    {"tof", HARDWARE_OTHER_FABRIC, NULL}, /* Tofu */
    {"nvidia", HARDWARE_GPU, NULL},
    {"nvhost", HARDWARE_GPU, NULL},  /* Tegra */
    {"kfd", HARDWARE_GPU, NULL},     /* AMD */
    {"dri", HARDWARE_GPU, "render"}, /* a server's console has only a "card" */
    {"dxg", HARDWARE_GPU, NULL},     /* any under WSL */
    {"accel", HARDWARE_GPU, NULL},
    {"neuron", HARDWARE_GPU, NULL},
    {"xpmem", HARDWARE_XPMEM, NULL},
    {"knem", HARDWARE_KNEM, NULL},
    {0},
};

/* A class exists once its driver is loaded, with or without a device. */
static const struct sign classes[] = {
    {"infiniband", HARDWARE_RDMA, ""},
    {"cxi", HARDWARE_SLINGSHOT, ""},
    {0},
};

/* A directory that cannot be read may hold anything. One that is empty is a container's stand-in. */
static unsigned search(int parent, const char *path, const struct sign *signs, unsigned if_empty)
{
    int fd = openat(parent, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *dir = fd < 0 ? NULL : fdopendir(fd);
    unsigned found = 0;

    if (!dir)
        return HARDWARE_UNKNOWN;
    for (const struct dirent *entry; (entry = readdir(dir));) {
        if (entry->d_name[0] == '.')
            continue;
        if_empty = 0;
        for (const struct sign *sign = signs; sign->prefix; sign++) {
            const struct sign members[] = {{sign->member, sign->hardware, NULL}, {0}};

            if (starts_with(entry->d_name, sign->prefix))
                found |= sign->member ? search(fd, entry->d_name, members, 0) : sign->hardware;
        }
    }
    closedir(dir);
    return found | if_empty;
}

unsigned hardware_find(void)
{
    const char *described = getenv("TUTTI_HARDWARE_ROOT");
    int root = open(described && *described ? described : "/", O_PATH | O_DIRECTORY | O_CLOEXEC);

    if (root < 0)
        return HARDWARE_UNKNOWN;
    unsigned found =
        search(root, "dev", devices, HARDWARE_UNKNOWN) | search(root, "sys/class", classes, HARDWARE_UNKNOWN);

    if (faccessat(root, "proc/driver/nvidia", F_OK, 0) ==
        0) /* /dev has its devices only from their first use */
        found |= HARDWARE_GPU;
    close(root);
    return found;
}

#include "lib/placement/gpus.h"

#include <glob.h>
#include <stdio.h>
#include <unistd.h>

#include "lib/base/buf.h"
#include "lib/placement/number.h"
#include "lib/placement/text.h"

enum {
    VENDOR_NVIDIA = 0x10de,
    VENDOR_AMD = 0x1002,
    VENDOR_INTEL = 0x8086,
    CLASS_VGA = 0x0300,
    CLASS_3D = 0x0302,
    CLASS_OTHER_DISPLAY = 0x0380,
    CLASS_ACCELERATOR = 0x1200,
};

/* HIP's list counts within ROCr's, so it is the one to narrow when both are set. */
static const struct make {
    unsigned vendor;
    const char *variable;
} makes[] = {
    {VENDOR_NVIDIA, "CUDA_VISIBLE_DEVICES"},
    {VENDOR_AMD, "HIP_VISIBLE_DEVICES"},
    {VENDOR_AMD, "ROCR_VISIBLE_DEVICES"},
    {VENDOR_INTEL, "ZE_AFFINITY_MASK"},
};

struct device {
    const struct hwloc_pcidev_attr_s *pci;
    hwloc_const_bitmap_t near;
    char uuid[64];
    bool usable;
};

struct devices {
    VEC(struct device) list;
};

static bool is_gpu(const struct hwloc_pcidev_attr_s *pci, unsigned vendor)
{
    if (pci->vendor_id != vendor)
        return false;
    return pci->class_id == CLASS_3D || pci->class_id == CLASS_OTHER_DISPLAY ||
           (vendor != VENDOR_INTEL && (pci->class_id == CLASS_VGA || pci->class_id == CLASS_ACCELERATOR));
}

static bool read_nvidia_fact(void *ctx, size_t number, char *line, struct error *err)
{
    struct device *device = ctx;
    char *colon = strchr(line, ':');

    if (colon && starts_with(line, "GPU UUID"))
        snprintf(device->uuid, sizeof device->uuid, "%s", text_trim(colon + 1));
    if (colon && starts_with(line, "Device Minor")) {
        char *path = xasprintf("/dev/nvidia%s", text_trim(colon + 1));

        device->usable = access(path, R_OK) == 0;
        free(path);
    }
    if (starts_with(line, "GPU Excluded") && ends_with(line, "Yes"))
        device->usable = false;
    return true;
}

/* A container or a cgroup hides GPUs by their device files, and CUDA numbers only the rest. */
static void ask_nvidia_driver(struct device *device)
{
    const struct hwloc_pcidev_attr_s *pci = device->pci;
    char *path = xasprintf("/proc/driver/nvidia/gpus/%04x:%02x:%02x.%x/information", (unsigned)pci->domain,
                           pci->bus, pci->dev, pci->func);
    struct error ignored;

    device->usable = false;
    text_read_lines(path, "file", read_nvidia_fact, device, &ignored);
    free(path);
}

static uint64_t bus_address(const struct device *device)
{
    const struct hwloc_pcidev_attr_s *pci = device->pci;

    return (uint64_t)pci->domain << 24 | (uint64_t)pci->bus << 16 | (uint64_t)pci->dev << 8 | pci->func;
}

static int compare_devices(const void *a, const void *b)
{
    return (bus_address(a) > bus_address(b)) - (bus_address(a) < bus_address(b));
}

static struct devices find_devices(hwloc_topology_t topology, unsigned vendor)
{
    struct devices devices = {0};

    for (hwloc_obj_t object = NULL; (object = hwloc_get_next_pcidev(topology, object));) {
        struct device device = {.pci = &object->attr->pcidev,
                                .near = hwloc_get_non_io_ancestor_obj(topology, object)->cpuset,
                                .usable = true};

        if (!is_gpu(device.pci, vendor))
            continue;
        if (vendor == VENDOR_NVIDIA && !topology_is_described())
            ask_nvidia_driver(&device);
        if (device.usable)
            VEC_PUSH(&devices.list, device);
    }
    if (devices.list.count > 0)
        qsort(devices.list.items, devices.list.count, sizeof(struct device), compare_devices);
    return devices;
}

/* Takes `id`, which is a number or the beginning of a UUID. */
static void add_gpu(struct gpus *gpus, char *id, const struct devices *devices)
{
    struct gpu gpu = {.id = id};
    uint32_t index = ID_NONE;
    struct error ignored;

    number_parse(id, 0, UINT16_MAX, &index, &ignored);
    for (size_t i = 0; i < devices->list.count && !gpu.near; i++)
        if (i == index || starts_with(devices->list.items[i].uuid, id))
            gpu.near = hwloc_bitmap_dup(devices->list.items[i].near);
    VEC_PUSH(&gpus->list, gpu);
}

/* Some sandboxes show the device files and no PCI bus. */
static size_t count_nvidia_files(void)
{
    glob_t files = {0};
    size_t count = 0;

    if (!topology_is_described() && glob("/dev/nvidia[0-9]*", 0, NULL, &files) == 0)
        for (size_t i = 0; i < files.gl_pathc; i++)
            count += access(files.gl_pathv[i], R_OK) == 0;
    globfree(&files);
    return count;
}

/* An entry that is no device ends the list. */
static void split_visible(struct strv *ids, const char *visible)
{
    struct strv entries = {0};

    strv_split(&entries, visible, ", ");
    for (size_t i = 0;
         i < entries.count && *entries.items[i] != '-' && strcmp(entries.items[i], "NoDevFiles") != 0; i++)
        strv_add(ids, entries.items[i]);
    strv_clear(&entries);
}

uint32_t gpus_count(const char *listing)
{
    struct strv ids = {0};

    split_visible(&ids, strchr(listing, '=') + 1);
    uint32_t count = ids.count;

    strv_clear(&ids);
    return count;
}

/* The variable of a vendor that the host lacks may be there to hide all, so an empty list comes last. */
const char *gpus_listing(char *const *env, size_t size, const char *otherwise)
{
    for (const struct make *make = makes; make < makes + COUNT_OF(makes); make++) {
        const char *visible = env_get(env, size, make->variable);

        if (!visible)
            continue;
        otherwise = visible - strlen(make->variable) - 1;
        if (gpus_count(otherwise) > 0)
            break;
    }
    return otherwise;
}

bool gpus_overlap(const char *a, const char *b)
{
    struct strv ours = {0}, theirs = {0};
    bool overlap = false;

    if (!a || !b || strcmp(a, b) == 0)
        return true;
    split_visible(&ours, strchr(a, '=') + 1);
    split_visible(&theirs, strchr(b, '=') + 1);
    for (size_t i = 0; i < ours.count; i++)
        for (size_t k = 0; k < theirs.count; k++)
            overlap |= strcmp(ours.items[i], theirs.items[k]) == 0;
    strv_clear(&theirs);
    strv_clear(&ours);
    return overlap;
}

static void list_gpus(struct gpus *gpus, const struct make *make, const char *visible,
                      const struct devices *devices)
{
    size_t count = devices->list.count;
    struct strv ids = {0};

    gpus->variable = make->variable;
    gpus->numbered_by_bus = !visible && make->vendor == VENDOR_NVIDIA;
    if (gpus->numbered_by_bus && count == 0)
        count = count_nvidia_files();
    for (size_t i = 0; !visible && i < count; i++)
        add_gpu(gpus, xasprintf("%zu", i), devices);
    split_visible(&ids, visible ? visible : "");
    for (size_t i = 0; i < ids.count; i++)
        add_gpu(gpus, xstrdup(ids.items[i]), devices);
    strv_clear(&ids);
}

/* Slurm sets the variables of every vendor, so one that is set and has devices beats one that is only set. */
static const struct make *choose_make(hwloc_topology_t topology, const struct strv *env)
{
    const struct make *best = makes;
    int best_score = 0;

    for (const struct make *make = makes; make < makes + COUNT_OF(makes); make++) {
        struct devices devices = find_devices(topology, make->vendor);
        int score = (env_get(env->items, env->count, make->variable) ? 2 : 0) + (devices.list.count > 0);

        if (score > best_score) {
            best = make;
            best_score = score;
        }
        VEC_CLEAR(&devices.list);
    }
    return best;
}

bool gpus_find(const struct strv *env, struct gpus *gpus, struct error *err)
{
    hwloc_topology_t topology = topology_load_devices(err);

    if (!topology)
        return false;
    const struct make *make = choose_make(topology, env);
    struct devices devices = find_devices(topology, make->vendor);

    list_gpus(gpus, make, env_get(env->items, env->count, make->variable), &devices);
    VEC_CLEAR(&devices.list);
    hwloc_topology_destroy(topology);
    return true;
}

static void gpu_clear(struct gpu *gpu)
{
    free(gpu->id);
    hwloc_bitmap_free(gpu->near);
}

void gpus_clear(struct gpus *gpus)
{
    VEC_EACH (gpu, &gpus->list)
        gpu_clear(gpu);
    VEC_CLEAR(&gpus->list);
}

void gpus_drop(struct gpus *gpus, const struct strv *env)
{
    const char *given = env_get(env->items, env->count, gpus->variable);
    struct strv ids = {0};

    strv_split(&ids, given ? given : "", ",");
    for (size_t i = 0; i < ids.count; i++) {
        for (size_t k = gpus->list.count; k--;) {
            if (strcmp(gpus->list.items[k].id, ids.items[i]) == 0) {
                gpu_clear(&gpus->list.items[k]);
                VEC_REMOVE(&gpus->list, k);
                break; /* one that is listed twice serves two ranks */
            }
        }
    }
    strv_clear(&ids);
}

void gpus_export(const struct gpus *gpus, size_t first, size_t count, struct strv *env)
{
    struct buf entry = {0};

    buf_puts(&entry, gpus->variable);
    for (size_t i = 0; i < count; i++)
        buf_printf(&entry, "%c%s", i ? ',' : '=', gpus->list.items[first + i].id);
    strv_take(env, buf_take(&entry));
    if (gpus->numbered_by_bus)
        strv_add(env, "CUDA_DEVICE_ORDER=PCI_BUS_ID");
}

#include "lib/placement/gpu_devices.h"

#include <glob.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "lib/placement/text.h"

#define KFD_NODES "/sys/class/kfd/kfd/topology/nodes"

enum {
    CLASS_VGA = 0x0300,
    CLASS_3D = 0x0302,
    CLASS_OTHER_DISPLAY = 0x0380,
    CLASS_ACCELERATOR = 0x1200,
    FUNCTION_BITS = 3, /* the lowest of a bus address */
    /* The device ids of Intel's Max 1550 and 1350. */
    FIRST_TWO_TILE_MODEL = 0x0bd5,
    LAST_TWO_TILE_MODEL = 0x0bd8,
};

struct card {
    uint64_t address; /* domain, bus, device and function */
    char name[16];    /* the same as Linux writes it */
    unsigned model;
    struct gpu_device device;
    bool usable;
};

struct cards {
    VEC(struct card) list;
};

static bool is_gpu(const struct hwloc_pcidev_attr_s *pci, enum gpu_vendor vendor)
{
    if (pci->vendor_id != vendor)
        return false;
    return pci->class_id == CLASS_3D || pci->class_id == CLASS_OTHER_DISPLAY ||
           (vendor != VENDOR_INTEL && (pci->class_id == CLASS_VGA || pci->class_id == CLASS_ACCELERATOR));
}

static int by_address(const void *left, const void *right)
{
    const struct card *a = left, *b = right;

    return (a->address > b->address) - (a->address < b->address);
}

static struct cards find_cards(hwloc_topology_t topology, enum gpu_vendor vendor)
{
    struct cards cards = {0};

    for (hwloc_obj_t object = NULL; (object = hwloc_get_next_pcidev(topology, object));) {
        const struct hwloc_pcidev_attr_s *pci = &object->attr->pcidev;
        struct card card = {.address = (uint64_t)pci->domain << 16 | (unsigned)pci->bus << 8 |
                                       (unsigned)pci->dev << FUNCTION_BITS | pci->func,
                            .model = pci->device_id,
                            .device.near = hwloc_get_non_io_ancestor_obj(topology, object)->cpuset,
                            .usable = true};

        snprintf(card.name, sizeof card.name, "%04x:%02x:%02x.%x", (unsigned)pci->domain & 0xfffff, pci->bus,
                 pci->dev, pci->func & 7U);
        if (is_gpu(pci, vendor))
            VEC_PUSH(&cards.list, card);
    }
    if (cards.list.count > 0)
        qsort(cards.list.items, cards.list.count, sizeof(struct card), by_address);
    return cards;
}

/* Takes `path`. */
static bool may_open(char *path)
{
    bool allowed = access(path, R_OK) == 0;

    free(path);
    return allowed;
}

static bool read_nvidia_fact(void *ctx, size_t number, char *line, struct error *err)
{
    struct card *card = ctx;
    char *colon = strchr(line, ':');

    if (colon && starts_with(line, "GPU UUID"))
        snprintf(card->device.uuid, sizeof card->device.uuid, "%s", text_trim(colon + 1));
    if (colon && starts_with(line, "Device Minor"))
        card->usable = may_open(xasprintf("/dev/nvidia%s", text_trim(colon + 1)));
    if (starts_with(line, "GPU Excluded") && ends_with(line, "Yes"))
        card->usable = false;
    return true;
}

static void ask_nvidia_driver(struct card *card)
{
    char *path = xasprintf("/proc/driver/nvidia/gpus/%s/information", card->name);
    struct error ignored;

    card->usable = false;
    text_read_lines(path, "file", read_nvidia_fact, card, &ignored);
    free(path);
}

size_t gpu_devices_count_nvidia_files(void)
{
    glob_t files = {0};
    size_t count = 0;

    if (!topology_is_described() && glob("/dev/nvidia[0-9]*", 0, NULL, &files) == 0)
        for (size_t i = 0; i < files.gl_pathc; i++)
            count += access(files.gl_pathv[i], R_OK) == 0;
    globfree(&files);
    return count;
}

/* The caller frees the result with globfree(). */
static glob_t card_files(const struct card *card, const char *pattern)
{
    char *whole = xasprintf("/sys/bus/pci/devices/%s/%s", card->name, pattern);
    glob_t files = {0};

    glob(whole, 0, NULL, &files);
    free(whole);
    return files;
}

/* Returns the number of tiles. The driver xe shows them as tile0 and so on, and i915 as gt0. Where neither is
 * there to ask, as with a topology of another host, the model tells. */
static size_t ask_intel_driver(struct card *card)
{
    glob_t render = card_files(card, "drm/renderD*"), xe = card_files(card, "tile[0-9]"),
           i915 = card_files(card, "drm/card*/gt/gt[0-9]");
    size_t tiles = xe.gl_pathc ? xe.gl_pathc : i915.gl_pathc;

    if (render.gl_pathc)
        card->usable = may_open(xasprintf("/dev/dri/%s", basename(render.gl_pathv[0])));
    globfree(&render);
    globfree(&xe);
    globfree(&i915);
    return tiles ? tiles : card->model >= FIRST_TWO_TILE_MODEL && card->model <= LAST_TWO_TILE_MODEL ? 2 : 1;
}

/* A processor or a GPU, as AMD's driver lists it. */
struct kfd_node {
    uint64_t simd_count, domain, location_id, drm_render_minor, unique_id;
};

static bool read_kfd_property(void *ctx, size_t number, char *line, struct error *err)
{
    struct kfd_node *node = ctx;
    uint64_t *property = starts_with(line, "simd_count ")         ? &node->simd_count
                         : starts_with(line, "domain ")           ? &node->domain
                         : starts_with(line, "location_id ")      ? &node->location_id
                         : starts_with(line, "drm_render_minor ") ? &node->drm_render_minor
                         : starts_with(line, "unique_id ")        ? &node->unique_id
                                                                  : NULL;

    if (property)
        *property = strtoull(strchr(line, ' '), NULL, 10);
    return true;
}

/* False past the last node. One that a cgroup hides cannot be read, and stays empty. */
static bool read_kfd_node(unsigned number, struct kfd_node *node)
{
    char *path = xasprintf(KFD_NODES "/%u/properties", number);
    bool exists = access(path, F_OK) == 0;
    struct error ignored;

    *node = (struct kfd_node){0};
    text_read_lines(path, "file", read_kfd_property, node, &ignored);
    free(path);
    return exists;
}

/* ROCm numbers GPUs in the order of the driver's nodes, which need not be that of the bus. The partitions of
 * a card are nodes too, with their number in place of the PCI function. False if the driver knows nothing of
 * this topology. */
static bool ask_amd_driver(const struct cards *cards, struct gpu_devices *devices)
{
    bool known = !topology_is_described() && access(KFD_NODES, F_OK) == 0;
    struct kfd_node node;

    for (unsigned number = 0; read_kfd_node(number, &node); number++) {
        struct gpu_device device = {0};

        VEC_EACH (card, &cards->list)
            if (card->address >> FUNCTION_BITS == (node.domain << 16 | node.location_id) >> FUNCTION_BITS)
                device = card->device;
        if (!node.simd_count || (!device.near && topology_is_described()))
            continue;
        known = true;
        snprintf(device.uuid, sizeof device.uuid, "GPU-%016" PRIx64, node.unique_id);
        if (may_open(xasprintf("/dev/dri/renderD%" PRIu64, node.drm_render_minor)))
            VEC_PUSH(&devices->list, device);
    }
    return known;
}

struct gpu_devices gpu_devices_find(hwloc_topology_t topology, enum gpu_vendor vendor, bool by_tile)
{
    struct cards cards = find_cards(topology, vendor);
    struct gpu_devices devices = {0};

    if (vendor == VENDOR_AMD && ask_amd_driver(&cards, &devices))
        VEC_CLEAR(&cards.list);
    VEC_EACH (card, &cards.list) {
        size_t tiles = vendor == VENDOR_INTEL ? ask_intel_driver(card) : 1;

        if (vendor == VENDOR_NVIDIA && !topology_is_described())
            ask_nvidia_driver(card);
        for (size_t i = 0; card->usable && i < (by_tile ? tiles : 1); i++)
            VEC_PUSH(&devices.list, card->device);
    }
    VEC_CLEAR(&cards.list);
    return devices;
}

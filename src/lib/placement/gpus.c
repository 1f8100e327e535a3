#include "lib/placement/gpus.h"

#include "lib/base/buf.h"
#include "lib/placement/gpu_devices.h"
#include "lib/placement/number.h"
#include "lib/placement/text.h"

#define CUDA_LIST "CUDA_VISIBLE_DEVICES"
#define HIP_LIST "HIP_VISIBLE_DEVICES"
#define ROCR_LIST "ROCR_VISIBLE_DEVICES"
#define ZE_LIST "ZE_AFFINITY_MASK"

static const struct make {
    enum gpu_vendor vendor;
    const char *variable;
    const char *bus_order; /* the entry that makes the runtime number its devices as the bus does */
} makes[] = {
    {VENDOR_NVIDIA, CUDA_LIST, "CUDA_DEVICE_ORDER=PCI_BUS_ID"},
    {VENDOR_AMD, ROCR_LIST, NULL},
    {VENDOR_INTEL, ZE_LIST, "ZE_ENABLE_PCI_ID_DEVICE_ORDER=1"},
};

/* On AMD's GPUs only ROCr's list binds every kind of program. These bind HIP or OpenCL programs further, and
 * their numbers count within ROCr's list. */
static const char *const inner_lists[] = {HIP_LIST, CUDA_LIST, "GPU_DEVICE_ORDINAL"};

static const char *variable(const struct strv *env, const char *name)
{
    return env_get(env->items, env->count, name);
}

/* Takes `id`, which is a number, Intel's CARD.TILE, or the beginning of a UUID. */
static void add_gpu(struct gpus *gpus, char *id, const struct gpu_devices *devices)
{
    struct gpu gpu = {.id = id};
    char *end;
    unsigned long index = strtoul(id, &end, 10);
    bool numbered = end > id && (!*end || *end == '.');

    for (size_t i = 0; i < devices->list.count && !gpu.near; i++)
        if (numbered ? i == index : starts_with(devices->list.items[i].uuid, id))
            gpu.near = hwloc_bitmap_dup(devices->list.items[i].near);
    VEC_PUSH(&gpus->list, gpu);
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
    static const char *const lists[] = {CUDA_LIST, HIP_LIST, ROCR_LIST, ZE_LIST};

    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        const char *visible = env_get(env, size, lists[i]);

        if (!visible)
            continue;
        otherwise = visible - strlen(lists[i]) - 1;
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

/* The list that the user has given for this make, or NULL. HIP reads CUDA's if it has none of its own, but
 * beside ROCr's that is most likely Slurm's copy, or meant for NVIDIA's GPUs. */
static const char *chosen_list(const struct make *make, const struct strv *env, bool has_devices)
{
    const char *own = variable(env, make->variable);

    if (make->vendor != VENDOR_AMD)
        return own;
    return variable(env, HIP_LIST) ? variable(env, HIP_LIST)
           : own || !has_devices   ? own
                                   : variable(env, CUDA_LIST);
}

/* Turns numbers that count within the list `outer` into its entries. */
static void look_up(struct strv *ids, const char *outer)
{
    struct strv entries = {0}, found = {0};
    struct error ignored;

    split_visible(&entries, outer);
    for (size_t i = 0; i < ids->count; i++) {
        uint32_t index;

        if (!number_parse(ids->items[i], 0, UINT16_MAX, &index, &ignored))
            strv_add(&found, ids->items[i]);
        else if (index < entries.count)
            strv_add(&found, entries.items[index]);
    }
    strv_clear(&entries);
    strv_clear(ids);
    *ids = found;
}

static void list_gpus(struct gpus *gpus, const struct make *make, const struct strv *env,
                      const struct gpu_devices *devices)
{
    size_t count = devices->list.count;
    const char *visible = chosen_list(make, env, count > 0), *outer = variable(env, make->variable);
    struct strv ids = {0};

    gpus->variable = make->variable;
    gpus->bus_order = visible ? NULL : make->bus_order;
    for (size_t i = 0; make->vendor == VENDOR_AMD && i < COUNT_OF(inner_lists); i++)
        if (variable(env, inner_lists[i]) && *variable(env, inner_lists[i]))
            strv_add(&gpus->inner_lists, inner_lists[i]);
    if (make->vendor == VENDOR_NVIDIA && count == 0)
        count = gpu_devices_count_nvidia_files();
    for (size_t i = 0; !visible && i < count; i++)
        strv_addf(&ids, "%zu", i);
    split_visible(&ids, visible ? visible : "");
    if (visible && outer && strcmp(visible, outer) != 0)
        look_up(&ids, outer);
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
        struct gpu_devices devices = gpu_devices_find(topology, make->vendor, false);
        bool has_devices = devices.list.count > 0;
        int score = (chosen_list(make, env, has_devices) ? 2 : 0) + has_devices;

        if (score > best_score) {
            best = make;
            best_score = score;
        }
        VEC_CLEAR(&devices.list);
    }
    return best;
}

/* Level Zero numbers tiles, unless it is told to show whole cards, whose tiles are then CARD.TILE. */
static bool counts_tiles(const struct strv *env)
{
    const char *hierarchy = variable(env, "ZE_FLAT_DEVICE_HIERARCHY"), *mask = variable(env, ZE_LIST);

    return !(hierarchy && text_is_one_of(hierarchy, "COMPOSITE")) && !(mask && strchr(mask, '.'));
}

bool gpus_find(const struct strv *env, struct gpus *gpus, struct error *err)
{
    hwloc_topology_t topology = topology_load_devices(err);

    if (!topology)
        return false;
    const struct make *make = choose_make(topology, env);
    struct gpu_devices devices = gpu_devices_find(topology, make->vendor, counts_tiles(env));

    list_gpus(gpus, make, env, &devices);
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
    strv_clear(&gpus->inner_lists);
}

void gpus_drop(struct gpus *gpus, const struct strv *env)
{
    const char *given = variable(env, gpus->variable);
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
    for (size_t k = 0; k < gpus->inner_lists.count; k++) {
        buf_puts(&entry, gpus->inner_lists.items[k]);
        for (size_t i = 0; i < count; i++)
            buf_printf(&entry, "%c%zu", i ? ',' : '=', i);
        strv_take(env, buf_take(&entry));
    }
    if (gpus->bus_order)
        strv_add(env, gpus->bus_order);
}

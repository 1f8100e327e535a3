#include "lib/placement/topology.h"

#include <errno.h>

#define PLUGINS_VARIABLE "HWLOC_PLUGINS_PATH"

static const char *description(const char *variable)
{
    const char *value = getenv(variable);

    return value && *value ? value : NULL;
}

bool topology_is_described(void)
{
    return description("HWLOC_SYNTHETIC") || description("HWLOC_XMLFILE");
}

/* hwloc would fall back on this host if a description were wrong. */
static bool choose_source(hwloc_topology_t topology, struct error *err)
{
    const char *synthetic = description("HWLOC_SYNTHETIC"), *file = description("HWLOC_XMLFILE");

    if (synthetic)
        return hwloc_topology_set_synthetic(topology, synthetic) == 0 ||
               error_set(err, "HWLOC_SYNTHETIC is '%.200s', which is not a topology", synthetic);
    if (file)
        return hwloc_topology_set_xml(topology, file) == 0 ||
               error_set(err, "cannot read the topology in HWLOC_XMLFILE, '%s'", file);
#if HWLOC_API_VERSION >= 0x20100
    /* It moves the process to each processor in turn, to learn what Linux has told already. */
    hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
#endif
    return true;
}

/* `xml` may be NULL. */
static hwloc_topology_t discover(enum hwloc_type_filter_e pci, enum hwloc_type_filter_e other_io,
                                 unsigned long flags, const char *xml, struct error *err)
{
    hwloc_topology_t topology;

    if (hwloc_topology_init(&topology) != 0) {
        error_set(err, "cannot start hwloc: %s", strerror(errno));
        return NULL;
    }
    hwloc_topology_set_io_types_filter(topology, other_io);
    hwloc_topology_set_type_filter(topology, HWLOC_OBJ_PCI_DEVICE, pci);
    hwloc_topology_set_flags(topology, flags);
    if (xml ? hwloc_topology_set_xmlbuffer(topology, xml, (int)strlen(xml) + 1) == 0
            : choose_source(topology, err)) {
        if (hwloc_topology_load(topology) == 0)
            return topology;
        error_set(err, "cannot load the topology%s: %s",
                  topology_is_described() ? " that hwloc's variables describe" : "", strerror(errno));
    }
    hwloc_topology_destroy(topology);
    return NULL;
}

/* hwloc opens its plugins when a process makes its first topology, and they triple the time. */
static hwloc_topology_t discover_processors(unsigned long flags, const char *xml, struct error *err)
{
    bool ours = !getenv(PLUGINS_VARIABLE);

    if (ours)
        setenv(PLUGINS_VARIABLE, "/dev/null", 1);
    hwloc_topology_t topology =
        discover(HWLOC_TYPE_FILTER_KEEP_NONE, HWLOC_TYPE_FILTER_KEEP_NONE, flags, xml, err);

    if (ours)
        unsetenv(PLUGINS_VARIABLE);
    return topology;
}

/* Returns `topology`, which may be NULL. */
static hwloc_topology_t cut_to_inherited_mask(hwloc_topology_t topology)
{
    if (!topology || !hwloc_topology_is_thissystem(topology))
        return topology;
    hwloc_bitmap_t mask = hwloc_bitmap_alloc();

    if (hwloc_get_cpubind(topology, mask, HWLOC_CPUBIND_THREAD) == 0 &&
        !hwloc_bitmap_isincluded(hwloc_topology_get_topology_cpuset(topology), mask))
        hwloc_topology_restrict(topology, mask, 0);
    hwloc_bitmap_free(mask);
    return topology;
}

hwloc_topology_t topology_load(struct error *err)
{
    return cut_to_inherited_mask(discover_processors(0, NULL, err));
}

hwloc_topology_t topology_load_exported(const char *xml)
{
    unsigned long flags =
        HWLOC_TOPOLOGY_FLAG_IS_THISSYSTEM | HWLOC_TOPOLOGY_FLAG_THISSYSTEM_ALLOWED_RESOURCES;

    return cut_to_inherited_mask(discover_processors(flags, xml, &(struct error){0}));
}

hwloc_topology_t topology_load_devices(struct error *err)
{
    return discover(HWLOC_TYPE_FILTER_KEEP_ALL, HWLOC_TYPE_FILTER_KEEP_NONE, 0, NULL, err);
}

char *topology_export(hwloc_topology_t topology)
{
    char *xml;
    int size;

    if (hwloc_topology_export_xmlbuffer(topology, &xml, &size, 0) != 0)
        return NULL;
    char *copy = xstrdup(xml);
    hwloc_free_xmlbuffer(topology, xml);
    return copy;
}

/* Takes `topology`, which may be NULL. */
static char *export_and_destroy(hwloc_topology_t topology)
{
    char *xml = topology ? topology_export(topology) : NULL;

    if (topology)
        hwloc_topology_destroy(topology);
    return xml;
}

char *topology_export_whole(void)
{
    return export_and_destroy(
        discover(HWLOC_TYPE_FILTER_KEEP_ALL, HWLOC_TYPE_FILTER_KEEP_ALL, 0, NULL, &(struct error){0}));
}

char *topology_export_processors(void)
{
    return export_and_destroy(
        discover_processors(HWLOC_TOPOLOGY_FLAG_WHOLE_SYSTEM, NULL, &(struct error){0}));
}

static hwloc_obj_type_t type_of(hwloc_topology_t topology, Level level)
{
    static const hwloc_obj_type_t types[] = {
        [LEVEL__UNSET] = HWLOC_OBJ_MACHINE,  [LEVEL__MACHINE] = HWLOC_OBJ_MACHINE,
        [LEVEL__SOCKET] = HWLOC_OBJ_PACKAGE, [LEVEL__NUMA] = HWLOC_OBJ_NUMANODE,
        [LEVEL__L3] = HWLOC_OBJ_L3CACHE,     [LEVEL__L2] = HWLOC_OBJ_L2CACHE,
        [LEVEL__L1] = HWLOC_OBJ_L1CACHE,     [LEVEL__CORE] = HWLOC_OBJ_CORE,
        [LEVEL__THREAD] = HWLOC_OBJ_PU,
    };
    hwloc_obj_type_t type = types[(size_t)level < COUNT_OF(types) ? level : LEVEL__UNSET];

    if (hwloc_get_nbobjs_by_type(topology, type) > 0)
        return type;
    if (type == HWLOC_OBJ_CORE)
        return HWLOC_OBJ_PU;
    return type == HWLOC_OBJ_PACKAGE ? HWLOC_OBJ_MACHINE : type;
}

struct parts topology_parts(hwloc_topology_t topology, Level level, hwloc_const_bitmap_t within)
{
    hwloc_obj_type_t type = type_of(topology, level);
    hwloc_bitmap_t left = hwloc_bitmap_dup(within);
    struct parts parts = {0};

    for (hwloc_obj_t object = NULL; (object = hwloc_get_next_obj_by_type(topology, type, object));) {
        if (!hwloc_bitmap_intersects(object->cpuset, left))
            continue;
        hwloc_bitmap_t set = hwloc_bitmap_alloc();

        hwloc_bitmap_and(set, object->cpuset, left);
        hwloc_bitmap_andnot(left, left, set);
        VEC_PUSH(&parts.sets, set);
    }
    hwloc_bitmap_free(left);
    return parts;
}

void parts_clear(struct parts *parts)
{
    VEC_EACH (set, &parts->sets)
        hwloc_bitmap_free(*set);
    VEC_CLEAR(&parts->sets);
}

size_t topology_count(hwloc_topology_t topology, Level level, hwloc_const_bitmap_t within)
{
    struct parts parts = topology_parts(topology, level, within);
    size_t count = parts.sets.count;

    parts_clear(&parts);
    return count;
}

HostShape *topology_shape(hwloc_topology_t topology)
{
    HostShape *shape = wire_new(&host_shape__descriptor);
    hwloc_const_bitmap_t all = hwloc_topology_get_topology_cpuset(topology);

    for (Level level = LEVEL__UNSET; level <= LEVEL__THREAD; level++)
        WIRE_APPEND(shape, parts, (uint32_t)topology_count(topology, level, all));
    shape->cores = shape->parts[LEVEL__CORE];
    shape->cpus = shape->parts[LEVEL__THREAD];
    return shape;
}

char *cpus_format(hwloc_const_bitmap_t cpus)
{
    size_t size = (size_t)hwloc_bitmap_list_snprintf(NULL, 0, cpus) + 1;
    char *text = xmalloc(size);

    hwloc_bitmap_list_snprintf(text, size, cpus);
    return text;
}

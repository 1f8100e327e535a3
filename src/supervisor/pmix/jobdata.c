#include "supervisor/pmix/jobdata.h"
#include "lib/wire/layout.h"
#include "supervisor/pmix/service_state.h"

/* Between commas. */
static void add_peers(struct buf *list, const World *spec, const struct world_host *host)
{
    struct idset ranks = {0};

    layout_ranks_on(spec, host->node, &ranks);
    IDSET_EACH (rank, &ranks)
        buf_printf(list, "%s%u", rank == host->leader ? "" : ",", rank);
    idset_clear(&ranks);
}

/* Takes `text`, which may be NULL. */
static void add_taken(struct infos *data, const char *key, char *text, pmix_data_type_t type)
{
    if (text)
        infos_add(data, key, text, type);
    free(text);
}

static void add_maps(struct infos *data, const World *spec, const struct world_hosts *hosts)
{
    struct buf peers = {0};
    char *nodes = NULL, *procs = NULL;

    VEC_EACH (host, hosts) {
        buf_puts(&peers, peers.size ? ";" : "");
        add_peers(&peers, spec, host);
    }
    libpmix.generate_regex(spec->hosts, &nodes);
    libpmix.generate_ppn(buf_text(&peers), &procs);
    add_taken(data, PMIX_NODE_MAP, nodes, PMIX_REGEX);
    add_taken(data, PMIX_PROC_MAP, procs, PMIX_REGEX);
    buf_clear(&peers);
}

/* Programs ask for these under their own rank as well as their world's. */
static void add_parent(struct infos *data, const World *spec)
{
    if (!spec->parent)
        return;
    pmix_proc_t parent = to_pmix_proc(spec->parent->world, spec->parent->rank);

    infos_add(data, PMIX_SPAWNED, &(bool){true}, PMIX_BOOL);
    infos_add(data, PMIX_PARENT_ID, &parent, PMIX_PROC);
}

/* Without it libpmix explores the host in every rank. Finding the devices is most of that cost. */
static void add_topology(struct infos *data, const struct pmix_service *service,
                         const struct served_world *world)
{
    const char *whole = world->skip_io_topology ? NULL : service->config.topology_xml(service->config.ctx);

    if (whole)
        infos_add(data, PMIX_HWLOC_XML_V2, whole, PMIX_STRING);
    else if (world->skip_io_topology)
        add_taken(data, PMIX_HWLOC_XML_V2, topology_export(service->config.topology), PMIX_STRING);
}

static void add_sizes(struct infos *data, const World *spec)
{
    /* libpmix keeps one universe size for each session, and never frees a session. Using the size as the
     * session's id gives every world the right size, with no more sessions than there are different sizes. */
    infos_add_u32(data, PMIX_SESSION_ID, spec->universe_size);
    infos_add_u32(data, PMIX_UNIV_SIZE, spec->universe_size);
    infos_add_u32(data, PMIX_JOB_SIZE, spec->size);
}

static void add_job(struct infos *data, const struct pmix_service *service, const struct served_world *world,
                    const struct world_hosts *hosts)
{
    const World *spec = world->spec;

    add_sizes(data, spec);
    infos_add(data, PMIX_SERVER_NSPACE, SERVER_NAME, PMIX_STRING);
    infos_add_rank(data, PMIX_SERVER_RANK, service->config.node);
    infos_add(data, PMIX_RM_NAME, "tutti", PMIX_STRING);
    infos_add(data, PMIX_RM_VERSION, TUTTI_VERSION, PMIX_STRING);
    infos_add(data, PMIX_NSPACE, spec->name, PMIX_STRING);
    infos_add(data, PMIX_JOBID, spec->name, PMIX_STRING);
    infos_add_u32(data, PMIX_MAX_PROCS, spec->universe_size > spec->size ? spec->universe_size : spec->size);
    infos_add_u32(data, PMIX_JOB_NUM_APPS, spec->n_app_sizes);
    infos_add_u32(data, PMIX_NUM_NODES, hosts->count);
    infos_add_rank(data, PMIX_NPROC_OFFSET, 0);
    if (world_is_lean(service, world)) /* libpmix would make a record for each rank of the maps */
        infos_add(data, PMIX_NODE_LIST, spec->hosts, PMIX_STRING);
    else
        add_maps(data, spec, hosts);
    add_parent(data, spec);
    if (world->running)
        add_topology(data, service, world);
    if (world->dir) {
        infos_add(data, PMIX_TMPDIR, service->config.dir, PMIX_STRING);
        infos_add(data, PMIX_NSDIR, world->dir, PMIX_STRING);
        infos_add(data, PMIX_TDIR_RMCLEAN, &(bool){true}, PMIX_BOOL);
    }
}

/* This node's ranks that run, of all worlds. Returns how many. */
static uint32_t add_local_procs(struct infos *node, const struct pmix_service *service)
{
    VEC(pmix_proc_t) procs = {0};

    MAP_EACH (entry, &service->worlds) {
        const struct served_world *world = entry->value;

        for (size_t i = 0; i < world->rank_count; i++)
            if (!world->ranks[i].ended)
                VEC_PUSH(&procs, to_pmix_proc(world->spec->name, world->ranks[i].id));
    }
    infos_add_array(node, PMIX_LOCAL_PROCS, PMIX_PROC, procs.items, procs.count);
    return procs.count;
}

void jobdata_add_host(const struct pmix_service *service, const struct served_world *world,
                      const struct world_host *host, const char *spelling, struct infos *data)
{
    bool is_here = host->node == service->config.node && world->running;
    struct strv names = world_host_names(host);
    struct infos node = {0};
    struct buf peers = {0};

    if (spelling)
        strv_add(&names, spelling);
    add_peers(&peers, world->spec, host);
    infos_add(&node, PMIX_HOSTNAME, host->name, PMIX_STRING);
    infos_add_u32(&node, PMIX_NODEID, host->node);
    add_taken(&node, PMIX_HOSTNAME_ALIASES, strv_join(names.items, names.count, ","), PMIX_STRING);
    strv_clear(&names);
    add_taken(&node, PMIX_LOCAL_PEERS, buf_take(&peers), PMIX_STRING);
    infos_add_u32(&node, PMIX_LOCAL_SIZE, host->size);
    infos_add_u32(&node, PMIX_NODE_SIZE, is_here ? add_local_procs(&node, service) : host->size);
    infos_add_rank(&node, PMIX_LOCALLDR, host->leader);
    if (is_here)
        infos_add(&node, PMIX_AVAIL_PHYS_MEMORY, &hwloc_get_root_obj(service->config.topology)->total_memory,
                  PMIX_UINT64);
    if (is_here && world->here.oversubscribed) /* Open MPI 5 takes the key's presence for its truth */
        infos_add(&node, PMIX_NODE_OVERSUBSCRIBED, &(bool){true}, PMIX_BOOL);
    infos_nest(data, PMIX_NODE_INFO_ARRAY, &node);
}

static void add_program(struct infos *app, const JobSpec *spec, size_t index)
{
    const App *program = spec->apps[index];
    const char *wdir = program->wdir;

    add_taken(app, PMIX_APP_ARGV, strv_join(program->argv, program->n_argv, " "), PMIX_STRING);
    add_taken(app, PMIX_WDIR,
              *wdir == '/' ? xstrdup(wdir) : xasprintf("%s%s%s", spec->cwd, *wdir ? "/" : "", wdir),
              PMIX_STRING);
}

/* The caller clears the list. */
static struct strv psets_of(const World *spec, size_t app)
{
    struct strv names = {0};

    for (size_t i = 0; i < spec->n_psets; i++)
        if (strtoul(spec->psets[i]->value, NULL, 10) == app)
            strv_add(&names, spec->psets[i]->key);
    return names;
}

void jobdata_add_pset(const World *spec, const char *name, struct infos *data)
{
    VEC(pmix_proc_t) members = {0};
    struct idset ranks = {0};

    pset_ranks(spec, name, &ranks);
    IDSET_EACH (rank, &ranks)
        VEC_PUSH(&members, to_pmix_proc(spec->name, rank));
    idset_clear(&ranks);
    infos_add(data, PMIX_PSET_NAME, name, PMIX_STRING);
    infos_add_array(data, PMIX_PSET_MEMBERS, PMIX_PROC, members.items, members.count);
}

static void add_apps(struct infos *data, const struct served_world *world)
{
    const World *spec = world->spec;
    struct buf sizes = {0}, leaders = {0};
    uint32_t leader = 0;

    for (size_t i = 0; i < spec->n_app_sizes; leader += spec->app_sizes[i++]) {
        struct strv psets = psets_of(spec, i);
        struct infos app = {0};

        infos_add_u32(&app, PMIX_APPNUM, i);
        infos_add_u32(&app, PMIX_APP_SIZE, spec->app_sizes[i]);
        infos_add_rank(&app, PMIX_APPLDR, leader);
        if (world->running && i < world->here.start->spec->n_apps)
            add_program(&app, world->here.start->spec, i);
        if (psets.count)
            jobdata_add_pset(spec, psets.items[0], &app);
        strv_clear(&psets);
        infos_nest(data, PMIX_APP_INFO_ARRAY, &app);
        buf_printf(&sizes, "%s%u", i ? " " : "", spec->app_sizes[i]);
        buf_printf(&leaders, "%s%u", i ? " " : "", leader);
    }
    add_taken(data, "OMPI_APP_SIZES", buf_take(&sizes), PMIX_STRING);
    add_taken(data, "OMPI_FIRST_RANKS", buf_take(&leaders), PMIX_STRING);
}

static void add_binding(struct infos *proc, hwloc_bitmap_t cpus)
{
    pmix_cpuset_t set = {.source = "hwloc", .bitmap = cpus};
    char *list = NULL, *locality = NULL;

    libpmix.server_generate_cpuset_string(&set, &list);
    libpmix.server_generate_locality_string(&set, &locality);
    add_taken(proc, PMIX_CPUSET, list, PMIX_STRING);
    add_taken(proc, PMIX_LOCALITY_STRING, locality, PMIX_STRING);
}

/* What only a rank's own node knows, or needs to. */
static void add_own(struct infos *proc, const struct served_world *world, size_t index, uint32_t app)
{
    struct strv psets = psets_of(world->spec, app);

    infos_add_u32(proc, PMIX_REINCARNATION, world->here.start->restart_count);
    add_parent(proc, world->spec);
    if (psets.count)
        infos_add_array(proc, PMIX_PSET_NAMES, PMIX_STRING, psets.items, psets.count);
    if (world->dir)
        add_taken(proc, PMIX_PROCDIR, rank_dir(world, world->ranks[index].id), PMIX_STRING);
    if (world->here.bindings[index].cpus)
        add_binding(proc, world->here.bindings[index].cpus);
}

/* A rank and its place. */
struct placed_rank {
    uint32_t id, local_rank;
    const struct world_host *host;
};

/* Without `in_full`, a rank of another host gets only what libpmix cannot do without. */
static void describe_rank(struct infos *proc, const struct served_world *world, struct placed_rank rank,
                          bool in_full)
{
    uint32_t app = layout_app_of(world->spec, rank.id), app_rank = rank.id;
    bool is_here = world->running && world_rank(world, rank.id);

    for (uint32_t before = 0; before < app; before++)
        app_rank -= world->spec->app_sizes[before];
    infos_add_rank(proc, PMIX_RANK, rank.id);
    infos_add_u32(proc, PMIX_NODEID, rank.host->node);
    infos_add_u32(proc, PMIX_APPNUM, app);
    if (is_here || in_full) {
        uint16_t node_rank = is_here ? world->here.ranks->slots[rank.local_rank] : rank.local_rank;

        infos_add(proc, PMIX_HOSTNAME, rank.host->name, PMIX_STRING);
        infos_add_rank(proc, PMIX_GLOBAL_RANK, rank.id);
        infos_add_rank(proc, PMIX_APP_RANK, app_rank);
        infos_add(proc, PMIX_LOCAL_RANK, &(uint16_t){rank.local_rank}, PMIX_UINT16);
        infos_add(proc, PMIX_NODE_RANK, &node_rank, PMIX_UINT16);
    }
    if (is_here)
        add_own(proc, world, rank.local_rank, app);
}

static void add_ranks_on(struct infos *data, const struct served_world *world, const struct world_host *host,
                         bool in_full)
{
    struct idset ranks = {0};
    uint32_t local_rank = 0;

    layout_ranks_on(world->spec, host->node, &ranks);
    IDSET_EACH (rank, &ranks) {
        struct infos proc = {0};

        describe_rank(&proc, world, (struct placed_rank){rank, local_rank++, host}, in_full);
        infos_nest(data, PMIX_PROC_DATA, &proc);
    }
    idset_clear(&ranks);
}

void jobdata_add_place(const struct pmix_service *service, struct served_world *world, uint32_t rank,
                       struct infos *data)
{
    struct placed_rank placed = {rank, 0, world_host_of_rank(served_hosts(world), rank)};
    struct idset peers = {0};

    layout_ranks_on(world->spec, placed.host->node, &peers);
    IDSET_EACH (peer, &peers)
        placed.local_rank += peer < rank;
    idset_clear(&peers);
    describe_rank(data, world, placed, true);
    jobdata_add_host(service, world, placed.host, NULL, data);
}

/* A lean world has only this host and that of its last rank: libpmix gives a client no job data at all if it
 * finds none for that rank. */
static void add_layout(struct infos *data, const struct pmix_service *service, struct served_world *world)
{
    const struct world_hosts *hosts = served_hosts(world);
    const struct world_host *last = world_host_of_rank(hosts, world->spec->size - 1);
    bool is_lean = world_is_lean(service, world);

    add_apps(data, world);
    VEC_EACH (host, hosts) {
        if (is_lean && host->node != service->config.node && host != last)
            continue;
        jobdata_add_host(service, world, host, NULL, data);
        add_ranks_on(data, world, host, is_lean || !world_is_large(service, world));
    }
}

void jobdata_build(const struct pmix_service *service, struct served_world *world, struct infos *data)
{
    add_job(data, service, world, served_hosts(world));
    add_layout(data, service, world);
}

void jobdata_build_layout(const struct pmix_service *service, struct served_world *world, struct infos *data)
{
    add_sizes(data, world->spec);
    add_layout(data, service, world);
}

/* Two parents spawn two children. Values, names and events must then reach exactly whom they are meant for.
 * Usage: pmix_family [CHILDREN'S HOSTS] */
#include "pmix_probe.h"

enum {
    TO_WORLD,
    TO_CHILD_1,
    TO_ALL,
    WATCHED_LATE,
    LAST,
    CHILDREN_ENDED,
    EVENT_KINDS
};

static pmix_proc_t worlds[2]; /* parents, children */
static bool is_child, is_root;
static atomic_int heard[EVENT_KINDS];

static pmix_status_t code_of(int kind)
{
    return kind == CHILDREN_ENDED ? PMIX_EVENT_JOB_END : PMIX_EXTERNAL_ERR_BASE - 1 - kind;
}

static void on_event(size_t id, pmix_status_t code, const pmix_proc_t *source, pmix_info_t info[],
                     size_t count, pmix_info_t results[], size_t result_count,
                     pmix_event_notification_cbfunc_fn_t done, void *context)
{
    for (int kind = 0; kind < EVENT_KINDS; kind++)
        heard[kind] += code == code_of(kind);
    done(PMIX_EVENT_ACTION_COMPLETE, NULL, 0, NULL, NULL, context);
}

static void watch(int kind)
{
    pmix_status_t code = code_of(kind);

    REQUIRE(PMIx_Register_event_handler(&code, 1, NULL, 0, on_event, NULL, NULL) >= 0);
}

static void meet(void)
{
    pmix_info_t collect = flag(PMIX_COLLECT_DATA);

    OK(PMIx_Fence(worlds, 2, &collect, 1));
}

static void spawn(char *program, const char *hosts)
{
    pmix_envar_t added = {.envar = "FAMILY", .value = "child", .separator = ':'};
    pmix_info_t info[] = {flag(PMIX_NOTIFY_COMPLETION), info_of(PMIX_APPEND_ENVAR, &added, PMIX_ENVAR),
                          info_of(PMIX_WDIR, "/", PMIX_STRING), info_of(PMIX_HOST, hosts, PMIX_STRING)};
    pmix_app_t app = {.cmd = program, .argv = (char *[]){program, "--child", NULL}, .maxprocs = 2};
    pmix_info_t unknown = flag("no such key");

    unknown.flags |= PMIX_INFO_REQD;
    EXPECT(PMIx_Spawn(&unknown, 1, &app, 1, worlds[1].nspace), PMIX_ERR_NOT_SUPPORTED);
    OK(PMIx_Spawn(info, hosts ? 4 : 3, &app, 1, worlds[1].nspace));

    pmix_info_t name = info_of("children", worlds[1].nspace, PMIX_STRING);
    OK(PMIx_Publish(&name, 1));
}

static void find_family(char **argv)
{
    pmix_info_t wait = info_of(PMIX_WAIT, &(int){0}, PMIX_INT);
    pmix_pdata_t found = {.key = "children"};
    char dir[2];

    if (is_root)
        spawn(argv[0], argv[1]);
    OK(PMIx_Lookup(&found, 1, &wait, 1));
    worlds[0] = member(found.proc, PMIX_RANK_WILDCARD);
    worlds[1].rank = PMIX_RANK_WILDCARD;
    snprintf(worlds[1].nspace, sizeof worlds[1].nspace, "%s", found.value.data.string);
    REQUIRE(strcmp(worlds[is_child].nspace, self.nspace) == 0);
    if (is_child) {
        const char *family = getenv("FAMILY");

        REQUIRE(strcmp(get(self, PMIX_PARENT_ID)->data.proc->nspace, worlds[0].nspace) == 0);
        REQUIRE(family && strcmp(family, "parent:child") == 0 && getcwd(dir, sizeof dir));
    }
}

static void check_values(void)
{
    put("mine", 100 * is_child + self.rank);
    meet();
    for (uint32_t i = 0; i < 4; i++)
        REQUIRE(get(member(worlds[i / 2], i % 2), "mine")->data.uint32 == 100 * (i / 2) + i % 2);
}

static pmix_status_t publish(const char *key, pmix_data_range_t range, pmix_persistence_t persistence)
{
    pmix_info_t info[] = {info_of(key, &(double){2.5}, PMIX_DOUBLE),
                          info_of(PMIX_RANGE, &range, PMIX_DATA_RANGE),
                          info_of(PMIX_PERSISTENCE, &persistence, PMIX_PERSIST)};

    return PMIx_Publish(info, 3);
}

static bool sees(const char *key)
{
    pmix_pdata_t found = {0};

    snprintf(found.key, sizeof found.key, "%s", key);
    return PMIx_Lookup(&found, 1, NULL, 0) == PMIX_SUCCESS && found.value.type == PMIX_DOUBLE &&
           found.value.data.dval == 2.5;
}

static void check_names(void)
{
    pmix_info_t briefly[] = {flag(PMIX_WAIT), info_of(PMIX_TIMEOUT, &(int){1}, PMIX_INT)};
    const char *root_host = get(member(worlds[0], 0), PMIX_HOSTNAME)->data.string;

    if (is_root) {
        OK(publish("self", PMIX_RANGE_PROC_LOCAL, PMIX_PERSIST_APP));
        OK(publish("world", PMIX_RANGE_NAMESPACE, PMIX_PERSIST_APP));
        OK(publish("host", PMIX_RANGE_LOCAL, PMIX_PERSIST_APP));
        OK(publish("all", PMIX_RANGE_SESSION, PMIX_PERSIST_APP));
        EXPECT(publish("all", PMIX_RANGE_SESSION, PMIX_PERSIST_APP), PMIX_ERR_DUPLICATE_KEY);
        OK(publish("once", PMIX_RANGE_SESSION, PMIX_PERSIST_FIRST_READ));
        REQUIRE(sees("once"));
    }
    meet();
    REQUIRE(sees("self") == is_root && sees("world") == !is_child && sees("all") && !sees("once"));
    REQUIRE(sees("host") == (strcmp(root_host, get(self, PMIX_HOSTNAME)->data.string) == 0));
    meet();
    if (is_root) {
        OK(PMIx_Unpublish((char *[]){"all", NULL}, NULL, 0));
        EXPECT(PMIx_Lookup(&(pmix_pdata_t){.key = "all"}, 1, briefly, 2), PMIX_ERR_TIMEOUT);
    }
}

static void raise_event(int kind, pmix_data_range_t range)
{
    static pmix_info_t target;
    pmix_proc_t child = member(worlds[1], 1);

    target = info_of(PMIX_EVENT_CUSTOM_RANGE, &child, PMIX_PROC);
    REQUIRE(PMIx_Notify_event(code_of(kind), &self, range, &target, range == PMIX_RANGE_CUSTOM, NULL, NULL) ==
            PMIX_SUCCESS);
}

/* Events arrive in order, so whoever has heard the last has heard all. */
static void check_events(void)
{
    if (is_root) {
        raise_event(WATCHED_LATE, PMIX_RANGE_SESSION);
        raise_event(TO_WORLD, PMIX_RANGE_NAMESPACE);
        raise_event(TO_CHILD_1, PMIX_RANGE_CUSTOM);
        raise_event(TO_ALL, PMIX_RANGE_GLOBAL);
        raise_event(TO_ALL, PMIX_RANGE_GLOBAL);
    }
    meet();
    watch(WATCHED_LATE);
    REQUIRE(PMIx_Register_event_handler(NULL, 0, NULL, 0, on_event, NULL, NULL) >= 0);
    meet();
    if (is_root) {
        raise_event(LAST, PMIX_RANGE_SESSION);
        return;
    }
    REQUIRE(reaches(&heard[LAST], 1));
    REQUIRE(heard[TO_WORLD] == !is_child);
    REQUIRE(heard[TO_CHILD_1] == (is_child && self.rank == 1));
    REQUIRE(heard[TO_ALL] == 2);
    REQUIRE(heard[WATCHED_LATE] == 1);
}

int main(int argc, char **argv)
{
    begin();
    REQUIRE(job_size == 2);
    is_child = argc > 1 && strcmp(argv[1], "--child") == 0;
    is_root = !is_child && self.rank == 0;
    for (int kind = 0; kind < EVENT_KINDS; kind++)
        if (kind != WATCHED_LATE)
            watch(kind);
    find_family(argv);
    check_values();
    check_names();
    check_events();
    if (is_child)
        put("last word", 7);
    meet();
    if (is_root) {
        REQUIRE(reaches(&heard[CHILDREN_ENDED], 1));
        REQUIRE(get(member(worlds[1], 1), "last word")->data.uint32 == 7);
    }
    return end(is_root);
}

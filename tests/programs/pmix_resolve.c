/* Spawns one child per listed host; then every parent and child checks PMIx_Resolve_peers and
 * PMIx_Resolve_nodes, for both namespaces and for NULL, against the host each process reports.
 * Usage: pmix_resolve HOST[,HOST...] [ALIAS...]   (an ALIAS is another spelling of a host)
 * The jobs first meet as the variable MEET says: by connect, which is the default, fence or group. */
#include <pmix.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_PROCS 256

static pmix_proc_t self, jobs[2]; /* parents, children */
static struct {
    pmix_proc_t id;
    char *host;
} procs[MAX_PROCS];
static size_t nprocs;
static int wrong;

static void check(pmix_status_t rc, const char *what)
{
    if (rc != PMIX_SUCCESS) {
        fprintf(stderr, "FAIL pmix_resolve: %s:%u: %s: %s\n", self.nspace, self.rank, what,
                PMIx_Error_string(rc));
        exit(1);
    }
}

static pmix_value_t *get(pmix_proc_t proc, pmix_rank_t rank, const char *key)
{
    pmix_value_t *value;

    proc.rank = rank;
    check(PMIx_Get(&proc, key, NULL, 0, &value), key);
    return value;
}

/* Collective over the first njobs namespaces; a NULL text contributes nothing. */
static void share(size_t njobs, const char *key, char *text)
{
    pmix_value_t value = {.type = PMIX_STRING, .data.string = text};
    pmix_info_t collect = {0};
    bool yes = true;

    if (text)
        check(PMIx_Put(PMIX_GLOBAL, key, &value), "put");
    check(PMIx_Commit(), "commit");
    PMIx_Info_load(&collect, PMIX_COLLECT_DATA, &yes, PMIX_BOOL);
    check(PMIx_Fence(jobs, njobs, &collect, 1), "fence");
}

static bool same_host(const char *a, const char *b)
{
    size_t length = strcspn(a, ".");

    return length == strcspn(b, ".") && strncmp(a, b, length) == 0;
}

static bool in_job(size_t i, const char *nspace)
{
    return !nspace || strcmp(procs[i].id.nspace, nspace) == 0;
}

static void complain(const char *call, const char *host, const char *nspace, pmix_status_t rc, size_t got,
                     size_t want)
{
    const char *whose = !nspace ? "NULL" : strcmp(nspace, self.nspace) ? "other" : "own";

    fprintf(stderr, "WRONG %s:%u %s(%s, %s nspace): %s, got %zu, want %zu\n", self.nspace, self.rank, call,
            host, whose, PMIx_Error_string(rc), got, want);
    wrong++;
}

/* Where a job has no process on the host, any status will do: libpmix before 5.0.7 cannot
 * express an empty list. */
static void check_peers(const char *host, const char *nspace)
{
    pmix_proc_t *answer = NULL;
    size_t got = 0, want = 0, matched = 0;
    pmix_status_t rc = PMIx_Resolve_peers(host, nspace, &answer, &got);

    for (size_t i = 0; i < nprocs; i++) {
        if (!in_job(i, nspace) || !same_host(procs[i].host, host))
            continue;
        want++;
        for (size_t k = 0; k < got; k++)
            if (answer[k].rank == procs[i].id.rank && in_job(i, answer[k].nspace)) {
                matched++;
                break;
            }
    }
    if (got != want || matched != want || (want > 0 && rc != PMIX_SUCCESS))
        complain("peers", host, nspace, rc, got, want);
    free(answer);
}

static void check_nodes(const char *nspace)
{
    char *list = NULL, *names[MAX_PROCS];
    size_t got = 0, want = 0, matched = 0;
    pmix_status_t rc = PMIx_Resolve_nodes(nspace, &list);

    for (char *name = list ? strtok(list, ",") : NULL; name && got < MAX_PROCS; name = strtok(NULL, ","))
        names[got++] = name;
    for (size_t i = 0; i < nprocs; i++) {
        bool skip = !in_job(i, nspace), listed = false;

        for (size_t k = 0; k < i; k++)
            skip |= in_job(k, nspace) && same_host(procs[k].host, procs[i].host);
        for (size_t k = 0; k < got; k++)
            listed |= same_host(names[k], procs[i].host);
        want += !skip;
        matched += !skip && listed;
    }
    if (rc != PMIX_SUCCESS || got != want || matched != want)
        complain("nodes", "-", nspace, rc, got, want);
    free(list);
}

/* A child's command line is: --child PARENT_NSPACE HOSTS [ALIAS...] */
static void spawn_children(int argc, char **argv)
{
    char **child_argv = calloc(argc + 3, sizeof *child_argv);
    pmix_info_t where = {0};
    pmix_app_t app = {.cmd = argv[0], .argv = child_argv, .maxprocs = 1, .info = &where, .ninfo = 1};

    child_argv[0] = argv[0];
    child_argv[1] = "--child";
    child_argv[2] = self.nspace;
    memcpy(child_argv + 3, argv + 1, (argc - 1) * sizeof *argv);
    for (char *c = argv[1]; *c; c++)
        app.maxprocs += *c == ',';
    PMIx_Info_load(&where, PMIX_HOST, argv[1], PMIX_STRING);
    check(PMIx_Spawn(NULL, 0, &app, 1, jobs[1].nspace), "spawn");
    free(child_argv);
}

static void meet(const char *how)
{
    pmix_info_t *results;
    size_t count;

    if (strcmp(how, "connect") == 0)
        check(PMIx_Connect(jobs, 2, NULL, 0), "connect");
    else if (strcmp(how, "group") == 0)
        check(PMIx_Group_construct("family", jobs, 2, NULL, 0, &results, &count), "construct");
    else
        check(PMIx_Fence(jobs, 2, NULL, 0), "fence");
}

static size_t count_peers(char **hosts, const char *nspace)
{
    size_t total = 0;

    for (; *hosts; hosts++) {
        pmix_proc_t *peers = NULL;
        size_t count = 0;

        if (PMIx_Resolve_peers(*hosts, nspace, &peers, &count) == PMIX_SUCCESS)
            total += count;
        free(peers);
    }
    return total;
}

/* "All jobs" includes a connected one that the caller has never asked about. */
static void check_unprompted(char **hosts)
{
    size_t all = count_peers(hosts, NULL);

    if (all != count_peers(hosts, jobs[0].nspace) + count_peers(hosts, jobs[1].nspace)) {
        printf("all jobs have only %zu peers straight after the connect\n", all);
        wrong++;
    }
}

/* A connect tells each rank where the other job's ranks are. */
static void check_whereabouts(pmix_proc_t other)
{
    uint32_t size = get(other, PMIX_RANK_WILDCARD, PMIX_JOB_SIZE)->data.uint32;

    for (pmix_rank_t rank = 0; rank < size; rank++) {
        const char *host = get(other, rank, PMIX_HOSTNAME)->data.string;
        uint16_t local_rank = get(other, rank, PMIX_LOCAL_RANK)->data.uint16;
        pmix_proc_t *peers = NULL;
        size_t count = 0;

        check(PMIx_Resolve_peers(host, other.nspace, &peers, &count), "resolve");
        check(local_rank < count && peers[local_rank].rank == rank ? PMIX_SUCCESS : PMIX_ERROR,
              "whereabouts");
        free(peers);
    }
}

static void learn_hosts(void)
{
    share(2, "probe.host", get(self, self.rank, PMIX_HOSTNAME)->data.string);
    for (int j = 0; j < 2; j++) {
        uint32_t size = get(jobs[j], PMIX_RANK_WILDCARD, PMIX_JOB_SIZE)->data.uint32;

        check(nprocs + size <= MAX_PROCS ? PMIX_SUCCESS : PMIX_ERR_OUT_OF_RESOURCE, "job size");
        for (pmix_rank_t rank = 0; rank < size; rank++, nprocs++) {
            procs[nprocs].id = jobs[j];
            procs[nprocs].id.rank = rank;
            procs[nprocs].host = get(jobs[j], rank, "probe.host")->data.string;
        }
    }
}

int main(int argc, char **argv)
{
    const char *how = getenv("MEET");

    if (!how)
        how = "connect";
    if (argc < 2) {
        fprintf(stderr, "usage: pmix_resolve HOST[,HOST...] [ALIAS...]\n");
        return 2;
    }
    bool child = argc > 3 && strcmp(argv[1], "--child") == 0;

    check(PMIx_Init(&self, NULL, 0), "init");
    bool root = !child && self.rank == 0;
    PMIX_LOAD_PROCID(&jobs[0], child ? argv[2] : self.nspace, PMIX_RANK_WILDCARD);
    PMIX_LOAD_PROCID(&jobs[1], self.nspace, PMIX_RANK_WILDCARD);
    if (root)
        spawn_children(argc, argv);
    if (!child) {
        share(1, "probe.children", root ? jobs[1].nspace : NULL);
        PMIX_LOAD_NSPACE(jobs[1].nspace, get(self, 0, "probe.children")->data.string);
    }
    meet(how);
    if (strcmp(how, "connect") == 0) {
        check_unprompted(argv + (child ? 4 : 2));
        check_whereabouts(jobs[!child]);
    }
    learn_hosts();

    const char *scopes[] = {jobs[0].nspace, jobs[1].nspace, NULL};
    for (int s = 0; s < 3; s++) {
        check_nodes(scopes[s]);
        for (size_t i = 0; i < nprocs; i++)
            check_peers(procs[i].host, scopes[s]);
        for (int a = child ? 4 : 2; a < argc; a++)
            check_peers(argv[a], scopes[s]);
    }

    share(2, "probe.result", wrong ? "wrong" : "right");
    for (size_t i = 0; root && i < nprocs; i++)
        wrong += strcmp(get(procs[i].id, procs[i].id.rank, "probe.result")->data.string, "right") != 0;
    if (strcmp(how, "connect") == 0)
        check(PMIx_Disconnect(jobs, 2, NULL, 0), "disconnect");
    check(PMIx_Finalize(NULL, 0), "finalize");
    if (root)
        puts(wrong ? "FAIL pmix_resolve" : "PASS pmix_resolve");
    return wrong != 0;
}

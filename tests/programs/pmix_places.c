/* Asks where other ranks are, in a world with EACH consecutive ranks on every host. In a world of more than
 * 64 hosts it asks about some of them. Each kind of question is the first about its rank or host, as far as
 * there are enough. Usage: pmix_places SIZE EACH [wait], where `wait` has rank 0 say `ready` and stay. */
#include "pmix_probe.h"

static uint32_t each;
static char **names;

static pmix_value_t *get_of_host(const char *key, pmix_info_t host)
{
    pmix_value_t *value = NULL;

    OK(PMIx_Get(&job, key, &host, 1, &value));
    return value;
}

static void check_peers(uint32_t host)
{
    pmix_proc_t *peers;
    size_t count;

    OK(PMIx_Resolve_peers(names[host], self.nspace, &peers, &count));
    REQUIRE(count == each);
    for (uint32_t i = 0; i < each; i++)
        REQUIRE(peers[i].rank == host * each + i);
    free(peers);
}

enum {
    QUESTIONS = 8
};

static void ask(unsigned question, uint32_t host, uint32_t first_node)
{
    pmix_proc_t proc = member(job, host * each + each - 1);
    bool is_own = host == self.rank / each;

    /* libpmix 4.2.2 cannot answer these two in any world. */
    if (strstr(PMIx_Get_version(), " 4.2.") && question == (is_own ? 4 : 1))
        return;
    if (question == 0)
        REQUIRE(strcmp(get(proc, PMIX_HOSTNAME)->data.string, names[host]) == 0);
    if (question == 1)
        REQUIRE(get(proc, PMIX_NODEID)->data.uint32 == first_node + host);
    if (question == 2)
        REQUIRE(get(proc, PMIX_LOCAL_RANK)->data.uint16 == each - 1);
    if (question == 3)
        REQUIRE(get(proc, PMIX_APPNUM)->data.uint32 == 0);
    if (question == 4)
        REQUIRE(get(proc, PMIX_LOCALLDR)->data.rank == host * each);
    if (question == 5)
        REQUIRE(get_of_host(PMIX_LOCALLDR, info_of(PMIX_HOSTNAME, names[host], PMIX_STRING))->data.rank ==
                host * each);
    if (question == 6)
        REQUIRE(get_of_host(PMIX_LOCALLDR, info_of(PMIX_NODEID, &(uint32_t){first_node + host}, PMIX_UINT32))
                    ->data.rank == host * each);
    if (question == 7)
        check_peers(host);
}

int main(int argc, char **argv)
{
    char *list;

    begin();
    REQUIRE(argc >= 3 && job_size == strtoul(argv[1], NULL, 10));
    each = strtoul(argv[2], NULL, 10);
    uint32_t hosts = job_size / each, first_node = get(self, PMIX_NODEID)->data.uint32 - self.rank / each;

    REQUIRE(get(job, PMIX_NUM_NODES)->data.uint32 == hosts);
    put("rank", self.rank);
    OK(PMIx_Fence(NULL, 0, NULL, 0));
    if (self.rank < QUESTIONS) {
        OK(PMIx_Resolve_nodes(self.nspace, &list));
        names = calloc(hosts, sizeof *names);
        for (uint32_t host = 0; host < hosts; host++)
            REQUIRE((names[host] = strsep(&list, ",")));
        REQUIRE(!list);
        for (uint32_t host = 0; host < hosts; host += 1 + hosts / 64)
            for (unsigned i = 0; i < QUESTIONS; i++)
                ask((self.rank + host + i) % QUESTIONS, host, first_node);
    }
    OK(PMIx_Fence(NULL, 0, NULL, 0));
    if (argc > 3 && self.rank == 0 && puts("ready") && fflush(stdout) == 0)
        pause();
    return end(self.rank == 0);
}

/* Two children, on the given hosts, ask about each other without having met, and about a world that does not
 * exist.  Usage: pmix_strangers HOST HOST */
#include "pmix_probe.h"

static void publish(const char *key)
{
    pmix_info_t name = info_of(key, &(bool){true}, PMIX_BOOL);

    OK(PMIx_Publish(&name, 1));
}

static pmix_proc_t await_publisher(const char *key)
{
    pmix_info_t wait = flag(PMIX_WAIT);
    pmix_pdata_t found = {0};

    snprintf(found.key, sizeof found.key, "%s", key);
    OK(PMIx_Lookup(&found, 1, &wait, 1));
    return found.proc;
}

static void require_peer(pmix_proc_t peer, const char *host)
{
    pmix_proc_t *peers = NULL;
    size_t count = 0;

    OK(PMIx_Resolve_peers(host, peer.nspace, &peers, &count));
    REQUIRE(count == 1 && strcmp(peers->nspace, peer.nspace) == 0);
    free(peers);
}

static void ask_about_nobody(const char *host)
{
    pmix_proc_t nobody = {.nspace = "nobody"}, *peers;
    pmix_value_t *value;
    size_t count;

    for (int again = 0; again < 2; again++) {
        EXPECT(PMIx_Get(&nobody, "key", NULL, 0, &value), PMIX_ERR_NOT_FOUND);
        REQUIRE(PMIx_Resolve_peers(host, nobody.nspace, &peers, &count) != PMIX_SUCCESS);
    }
}

static void spawn(char *program, char *host, char *other_host)
{
    pmix_info_t where = info_of(PMIX_HOST, host, PMIX_STRING);
    pmix_app_t app = {
        .cmd = program, .argv = (char *[]){program, host, other_host, "child", NULL}, .maxprocs = 1};
    pmix_nspace_t child;

    OK(PMIx_Spawn(&where, 1, &app, 1, child));
}

int main(int argc, char **argv)
{
    begin();
    REQUIRE(argc >= 3);
    if (argc == 3) {
        spawn(argv[0], argv[1], argv[2]);
        spawn(argv[0], argv[2], argv[1]);
        return end(true);
    }
    publish(argv[1]);
    pmix_proc_t sibling = await_publisher(argv[2]);

    require_peer(sibling, argv[2]);
    require_peer(self, "localhost");
    REQUIRE(get(member(sibling, PMIX_RANK_WILDCARD), PMIX_JOB_SIZE)->data.uint32 == 1);
    ask_about_nobody(argv[1]);
    publish(self.nspace);
    await_publisher(sibling.nspace);
    return end(false);
}

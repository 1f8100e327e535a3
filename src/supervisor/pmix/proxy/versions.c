#include "supervisor/pmix/proxy/versions.h"

#include "lib/wire/procs.h"

/* Each entry stands for a release series: 5.0 is every 5.0.x. Add one only when tests/e2e/pmix.bats and
 * dynamic.bats pass with it, and list it in docs/mpi-libraries.md. */
static const struct {
    uint32_t server, clients[3];
} tested[] = {
    {LIBPMIX_VERSION(4, 2, 0),
     {LIBPMIX_VERSION(4, 2, 0), LIBPMIX_VERSION(5, 0, 0), LIBPMIX_VERSION(6, 1, 0)}},
    {LIBPMIX_VERSION(5, 0, 0),
     {LIBPMIX_VERSION(4, 2, 0), LIBPMIX_VERSION(5, 0, 0), LIBPMIX_VERSION(6, 1, 0)}},
    {LIBPMIX_VERSION(6, 1, 0), {LIBPMIX_VERSION(5, 0, 0), LIBPMIX_VERSION(6, 1, 0)}},
};

static bool is_in_series(uint32_t version, uint32_t series)
{
    return series && libpmix_series(version) == libpmix_series(series);
}

bool versions_are_tested(uint32_t client, uint32_t server)
{
    for (size_t row = 0; row < COUNT_OF(tested); row++)
        for (size_t i = 0; i < COUNT_OF(tested[row].clients); i++)
            if (is_in_series(server, tested[row].server) && is_in_series(client, tested[row].clients[i]))
                return true;
    return false;
}

char *versions_warning(uint32_t client, uint32_t server)
{
    return xasprintf(
        "a program with libpmix %s is served by libpmix %s, a pair that tutti is not tested with\n"
        "it runs, but tutti cannot name the rank that a collective waits for, a collective may "
        "hang once a rank has ended, and events and other jobs' layouts may be wrong",
        libpmix_version_words(client).text, libpmix_version_words(server).text);
}

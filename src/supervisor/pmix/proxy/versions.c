#include "supervisor/pmix/proxy/versions.h"

#include "lib/wire/procs.h"
#include "supervisor/pmix/fixed_width.h"

#define SERIES(major, minor) LIBPMIX_VERSION(major, minor, 0)
/* 2.2 and 3.0 have not been run, but use the very packing of 2.1 and of 3.1. */
#define FIXED_WIDTH_SERIES SERIES(2, 1), SERIES(2, 2), SERIES(3, 0), SERIES(3, 1), SERIES(3, 2)

/* Each entry stands for a release series: 5.0 is every 5.0.x. Add one only when tests/e2e/pmix.bats and
 * dynamic.bats pass with it, or for one before 4 bundled_pmix.bats, and list it in docs/internals/pmix.md. */
static const struct {
    uint32_t server, clients[8];
} tested[] = {
    {SERIES(4, 2), {FIXED_WIDTH_SERIES, SERIES(4, 2), SERIES(5, 0), SERIES(6, 1)}},
    {SERIES(5, 0), {FIXED_WIDTH_SERIES, SERIES(4, 2), SERIES(5, 0), SERIES(6, 1)}},
    {SERIES(6, 1), {SERIES(3, 2), SERIES(5, 0), SERIES(6, 1)}},
};

bool versions_check(uint32_t client, uint32_t first, uint32_t server, struct error *err)
{
    /* libpmix 6 frees the middle of an array when it packs a host's keys for such a client. */
    if (client && client < SERIES(3, 2) && server >= SERIES(6, 0) && server < SERIES(7, 0)) {
        error_set(err, "libpmix %s would crash on a program with libpmix %s",
                  libpmix_version_words(server).text, libpmix_version_words(client).text);
        return error_hint(err, "name a libpmix 4.2 or 5 with --libpmix");
    }
    /* libpmix keeps one packing for each world: that of the client that came last. */
    if (packs_fixed_width(client) != packs_fixed_width(first)) {
        error_set(err, "programs with libpmix %s and %s cannot be ranks of one world on one host",
                  libpmix_version_words(first).text, libpmix_version_words(client).text);
        return error_hint(err, "run them on different hosts, or build them with the same MPI library");
    }
    return true;
}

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

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "lib/wire/layout.h"
#include "lib/wire/world_hosts.h"

static void finds_the_host_of_each_rank(void **state)
{
    static const uint32_t node_of[] = {7, 7, 2, 3, 2, 3, 2, 3, 7, 3, 3};
    World *world = wire_new(&world__descriptor);

    world->size = COUNT_OF(node_of);
    wire_set(&world->hosts, "b,c,g");
    wire_set(&world->aliases, ";c1,c2;;");
    layout_encode(world, node_of);
    struct world_hosts hosts = world_hosts_of(world);

    uint32_t seen[16] = {0};

    for (uint32_t rank = 0; rank < world->size; rank++) {
        assert_int_equal(world_host_of_rank(&hosts, rank)->node, node_of[rank]);
        assert_int_equal(world_local_rank(&hosts, rank), seen[node_of[rank]]++);
    }
    const struct world_host *host = world_host_of_node(&hosts, 3);
    assert_string_equal(host->name, "c");
    assert_string_equal(host->aliases, "c1,c2");
    assert_int_equal(host->leader, 3);
    assert_int_equal(host->size, 5);
    assert_null(world_host_of_node(&hosts, 4));
    world_hosts_clear(&hosts);
    wire_free(world);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(finds_the_host_of_each_rank)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}

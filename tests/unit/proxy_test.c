/* The proxy's parser, on values that the system's libpmix has packed. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>

#include "lib/os/private_dir.h"
#include "supervisor/pmix/proxy/messages.h"
#include "supervisor/pmix/proxy/versions.h"

#define V(major, minor, release) LIBPMIX_VERSION(major, minor, release)
#define PACK(body, type, pmix_type, ...) write_values(body, &(type){__VA_ARGS__}, 1, pmix_type)

static char dir[] = "/tmp/tutti-proxy-test.XXXXXX";

/* libpmix packs nothing before it is initialized. */
static int set_up(void **state)
{
    static struct {
        pmix_server_module_t module;
        void *newer_upcalls[32];
    } padded;
    struct error err;

    if (!mkdtemp(dir) || !libpmix_open("", NULL, &err))
        return -1;
    setenv("PMIX_SERVER_TMPDIR", dir, 1);
    setenv("PMIX_MCA_gds", "hash", 1);
    return libpmix.server_init(&padded.module, NULL, 0);
}

static int tear_down(void **state)
{
    libpmix.server_finalize();
    private_dir_remove(dir);
    return 0;
}

static void only_tested_series_are_read(void **state)
{
    assert_true(versions_are_tested(V(4, 2, 2), V(4, 2, 9)));
    assert_true(versions_are_tested(V(4, 2, 2), V(5, 0, 8)));
    assert_true(versions_are_tested(V(6, 1, 0), V(6, 1, 3)));
    assert_true(versions_are_tested(V(3, 2, 5), V(4, 2, 2)));
    assert_false(versions_are_tested(V(2, 0, 3), V(4, 2, 2)));
    assert_false(versions_are_tested(V(4, 2, 2), V(6, 1, 0)));
    assert_false(versions_are_tested(V(6, 2, 0), V(6, 1, 0)));
    assert_false(versions_are_tested(V(6, 1, 0), V(7, 0, 0)));
    assert_false(versions_are_tested(0, V(6, 1, 0)));
}

static void a_header_is_in_network_order(void **state)
{
    char header[PROXY_HEADER_SIZE];

    proxy_header_write(header, &(struct proxy_frame){.tag = 101, .size = 0x10203});
    assert_memory_equal(header, "\0\0\0\0\0\0\0\x65\0\1\2\3", 12);
    assert_int_equal(proxy_header_read(header).tag, 101);
    assert_int_equal(proxy_header_read(header).size, 0x10203);
}

static struct buf handshake_of(char kind)
{
    char body[] = "native\0"
                  "\0\0\0\2id"
                  "?"
                  "world\0"
                  "\0\0\0\7"
                  "5.0.8\0"
                  "rest";
    uint32_t header[PROXY_HEADER_SIZE / 4] = {[2] = sizeof body};
    struct buf bytes = {0};

    *(char *)memchr(body, '?', sizeof body) = kind;
    buf_add(&bytes, header, sizeof header);
    buf_add(&bytes, body, sizeof body);
    return bytes;
}

static void a_handshake_is_read_once_whole_and_copied_for_another_rank(void **state)
{
    struct buf bytes = handshake_of(0), copy = {0};
    struct client_handshake handshake;

    for (size_t size = 0; size < bytes.size; size++)
        assert_int_equal(client_handshake_parse(bytes.data, size, &handshake), HANDSHAKE_PARTIAL);
    assert_int_equal(client_handshake_parse(bytes.data, bytes.size, &handshake), HANDSHAKE_WHOLE);
    assert_string_equal(handshake.proc.nspace, "world");
    assert_int_equal(handshake.proc.rank, 7);

    client_handshake_write(&copy, &bytes, &(pmix_proc_t){"a longer name", 300});
    assert_int_equal(client_handshake_parse(copy.data, copy.size, &handshake), HANDSHAKE_WHOLE);
    assert_int_equal(handshake.size, copy.size);
    assert_string_equal(handshake.proc.nspace, "a longer name");
    assert_int_equal(handshake.proc.rank, 300);
    assert_int_equal(handshake.version, V(5, 0, 8));
    buf_clear(&bytes);
    buf_clear(&copy);
}

static void tools_and_bad_handshakes_are_refused(void **state)
{
    struct buf tool = handshake_of(1), bytes = handshake_of(0);
    struct client_handshake handshake;

    assert_int_equal(client_handshake_parse(tool.data, tool.size, &handshake), HANDSHAKE_REFUSED);
    memset(bytes.data + PROXY_HEADER_SIZE + sizeof "native", 0xff, 4); /* the credential's size */
    assert_int_equal(client_handshake_parse(bytes.data, bytes.size, &handshake), HANDSHAKE_REFUSED);
    memset(bytes.data, 0xff, PROXY_HEADER_SIZE);
    assert_int_equal(client_handshake_parse(bytes.data, bytes.size, &handshake), HANDSHAKE_REFUSED);
    buf_clear(&tool);
    buf_clear(&bytes);
}

static void pack_timeout(struct buf *body)
{
    PACK(body, size_t, PMIX_SIZE, 1);
    PACK(body, pmix_info_t, PMIX_INFO, .key = PMIX_TIMEOUT, .value = {.type = PMIX_INT, .data.integer = 3});
}

static uint64_t timeout_of(const struct client_request *request)
{
    return info_timeout_ms(request->info.items, request->info.count);
}

static bool parse(const struct buf *body, uint32_t version, struct client_request *request)
{
    return client_request_parse(frame_of(TAG_FIRST_REQUEST, body), version, request);
}

static void a_fence_is_written_anew_with_distinct_members(void **state)
{
    struct client_request first, second;
    struct buf body = {0}, anew = {0};

    PACK(&body, uint8_t, PMIX_COMMAND, COMMAND_FENCE);
    PACK(&body, size_t, PMIX_SIZE, 3);
    write_values(&body, (pmix_proc_t[]){{"w", 1}, {"w", 0}, {"w", 1}}, 3, PMIX_PROC);
    pack_timeout(&body);
    assert_true(parse(&body, V(4, 2, 2), &first));
    assert_int_equal(first.listed, 3);
    assert_int_equal(timeout_of(&first), 3000);

    client_request_with_members(&first, &first.procs, &anew);
    client_request_hide_key(&anew, PMIX_TIMEOUT);
    assert_true(parse(&anew, V(4, 2, 2), &second));
    assert_int_equal(second.listed, 2);
    assert_int_equal(second.procs.items[0]->more, 1);
    assert_int_equal(second.info.count, 1);
    assert_int_equal(timeout_of(&second), 0);
    client_request_clear(&first);
    client_request_clear(&second);
    buf_clear(&body);
    buf_clear(&anew);
}

static void a_destruct_of_version_4_gains_its_members(void **state)
{
    Proc all = {WIRE(proc), .world = "w", .rank = RANK_ALL};
    struct client_request old, new;
    struct buf body = {0}, anew = {0};

    PACK(&body, uint8_t, PMIX_COMMAND, COMMAND_DESTRUCT);
    PACK(&body, char *, PMIX_STRING, "group");
    pack_timeout(&body);
    assert_true(parse(&body, V(4, 2, 2), &old));
    assert_false(old.has_procs);
    client_request_with_members(&old, &(struct procs){(Proc *[]){&all}, 1}, &anew);
    assert_true(parse(&anew, V(5, 0, 8), &new));
    assert_string_equal(new.name, "group");
    assert_int_equal(new.procs.items[0]->rank, RANK_ALL);
    assert_int_equal(timeout_of(&new), 3000);
    client_request_clear(&old);
    client_request_clear(&new);
    buf_clear(&body);
    buf_clear(&anew);
}

static void a_get_gains_a_qualifier_and_keeps_its_key(void **state)
{
    struct client_request first, second;
    struct buf body = {0}, anew = {0};

    PACK(&body, uint8_t, PMIX_COMMAND, COMMAND_GET);
    PACK(&body, char *, PMIX_STRING, "w");
    PACK(&body, pmix_rank_t, PMIX_PROC_RANK, 5);
    pack_timeout(&body);
    PACK(&body, char *, PMIX_STRING, "key");
    assert_true(parse(&body, V(4, 2, 2), &first));
    client_request_with_info(&first, &(pmix_info_t){.key = PMIX_NODEID, .value.type = PMIX_BOOL}, &anew);
    assert_true(parse(&anew, V(4, 2, 2), &second));
    assert_int_equal(second.rank, 5);
    assert_int_equal(second.info.count, 2);
    assert_string_equal(anew.data + anew.size - sizeof "key", "key");
    client_request_clear(&first);
    client_request_clear(&second);
    buf_clear(&body);
    buf_clear(&anew);
}

static void unknown_commands_and_impossible_counts_are_left_alone(void **state)
{
    static const uint8_t commands[] = {COMMAND_FENCE, COMMAND_WATCH_EVENTS, COMMAND_JOB_CONTROL, 200};

    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        struct client_request request;
        struct buf body = {0};

        PACK(&body, uint8_t, PMIX_COMMAND, commands[i]);
        PACK(&body, size_t, PMIX_SIZE, UINT32_MAX);
        assert_false(parse(&body, V(5, 0, 8), &request));
        client_request_clear(&request);
        buf_clear(&body);
    }
}

/* As libpmix 3.2 packs it. */
static void a_fence_of_full_width_is_read_and_written_back(void **state)
{
    static const char bytes[] = "\0\0\0\1\3"                              /* the command */
                                "\0\0\0\1\0\17\0\0\0\0\0\0\0\1"           /* one member */
                                "\0\0\0\1\0\0\0\2w\0\0\0\0\5"             /* rank 5 of w */
                                "\0\0\0\1\0\17\0\0\0\0\0\0\0\1"           /* one directive */
                                "\0\0\0\1\0\0\0\15pmix.timeout\0\0\0\0\0" /* its key and flags */
                                "\0\6\0\11\0\0\0\3";                      /* the int 3 */
    struct buf body = {0}, copy = {0};
    struct client_request request;

    for (size_t size = 0; size < sizeof bytes - 1; size++) {
        bool parsed =
            client_request_parse((struct proxy_frame){TAG_FIRST_REQUEST, bytes, size}, V(3, 2, 5), &request);

        assert_int_equal(parsed, size >= 33); /* from the end of the members on */
        client_request_clear(&request);
    }
    buf_add(&body, bytes, sizeof bytes - 1);
    assert_true(parse(&body, V(3, 2, 5), &request));
    assert_int_equal(request.procs.items[0]->rank, 5);
    assert_int_equal(timeout_of(&request), 3000);
    client_request_with_members(&request, &request.procs, &copy);
    assert_int_equal(copy.size, body.size);
    assert_memory_equal(copy.data, body.data, body.size);
    client_request_clear(&request);
    buf_clear(&body);
    buf_clear(&copy);
}

static void a_replayed_event_differs_only_in_its_range(void **state)
{
    struct server_event replay, fresh;
    struct buf body = {0};

    PACK(&body, uint8_t, PMIX_COMMAND, 12);
    PACK(&body, pmix_status_t, PMIX_STATUS, -7);
    assert_false(server_event_parse(frame_of(TAG_EVENT, &body), V(4, 2, 0), &replay));
    PACK(&body, pmix_proc_t, PMIX_PROC, "w", 2);
    pack_timeout(&body);
    assert_true(server_event_parse(frame_of(TAG_EVENT, &body), V(4, 2, 0), &replay));
    PACK(&body, pmix_data_range_t, PMIX_DATA_RANGE, PMIX_RANGE_NAMESPACE);
    assert_true(server_event_parse(frame_of(TAG_EVENT, &body), V(4, 2, 0), &fresh));
    assert_true(replay.is_replay && !fresh.is_replay && replay.hash == fresh.hash);
    assert_int_equal(fresh.code, -7);
    assert_int_equal(fresh.range, PMIX_RANGE_NAMESPACE);
    buf_clear(&body);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_tested_series_are_read),
        cmocka_unit_test(a_header_is_in_network_order),
        cmocka_unit_test(a_handshake_is_read_once_whole_and_copied_for_another_rank),
        cmocka_unit_test(tools_and_bad_handshakes_are_refused),
        cmocka_unit_test(a_fence_is_written_anew_with_distinct_members),
        cmocka_unit_test(a_destruct_of_version_4_gains_its_members),
        cmocka_unit_test(a_get_gains_a_qualifier_and_keeps_its_key),
        cmocka_unit_test(unknown_commands_and_impossible_counts_are_left_alone),
        cmocka_unit_test(a_fence_of_full_width_is_read_and_written_back),
        cmocka_unit_test(a_replayed_event_differs_only_in_its_range),
    };

    return cmocka_run_group_tests(tests, set_up, tear_down);
}

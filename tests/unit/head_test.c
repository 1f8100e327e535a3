/* The head's decisions where the order of messages matters, which real jobs cannot be made to repeat. */
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>

#include <cmocka.h>

#include "head/core/head.h"
#include "lib/base/buf.h"

enum {
    CLIENT = 1,
    WORLD = 1,
    NODES = 3
};

/* A job with rank N on node N, all initialized. */
struct bench {
    struct head *head;
    PoolSpec *pool;
    msec_t now;
    struct buf said;
    int last_signal;
    size_t dismissed, pieces, starts, unwritten;
    bool disk_is_stuck, accepted;
    JobStatus *end;
    const void *to_client; /* the address of the last message */
};

static void to_nodes(void *ctx, const struct idset *nodes, struct blob *message)
{
    struct bench *bench = ctx;
    Msg *msg = msg_unpack(message->data, message->size);
    const ProtobufCMessage *body = msg_body(msg);

    if (body->descriptor == &signal__descriptor)
        bench->last_signal = (int)((const Signal *)body)->signal;
    bench->pieces += body->descriptor == &file_piece__descriptor;
    bench->starts += body->descriptor == &start__descriptor;
    wire_free(msg);
}

static void to_client(void *ctx, uint64_t client, struct blob *message)
{
    struct bench *bench = ctx;
    Msg *msg = msg_unpack(message->data, message->size);
    const ProtobufCMessage *body = msg_body(msg);

    if (body->descriptor == &notice__descriptor)
        buf_printf(&bench->said, "%s\n", ((const Notice *)body)->text);
    if (body->descriptor == &finished__descriptor)
        bench->end = wire_copy(((const Finished *)body)->status);
    bench->accepted |= body->descriptor == &accepted__descriptor;
    bench->to_client = message;
    wire_free(msg);
}

static void add_hosts(void *ctx, HostSpec *const *hosts, size_t count)
{
    assert_int_equal(count, NODES);
}

static void dismiss(void *ctx, uint32_t node)
{
    ((struct bench *)ctx)->dismissed++;
}

static void record(void *ctx, uint32_t job, const JobStatus *status)
{
    ((struct bench *)ctx)->unwritten++;
    assert_string_equal(status->id, "0000abcd");
}

static void step(struct bench *bench, struct head_event event)
{
    head_step(bench->head, &event, bench->now);
    for (; bench->unwritten && !bench->disk_is_stuck; bench->unwritten--)
        head_step(bench->head, &(struct head_event){HEAD_RECORDED, .job = 1}, bench->now);
}

static void deliver(struct bench *bench, uint32_t node, const ProtobufCMessage *body)
{
    struct blob *message = msg_pack(body);

    step(bench, (struct head_event){node == ID_NONE ? HEAD_CLIENT_MESSAGE : HEAD_NODE_MESSAGE,
                                    .client = CLIENT, .node = node, .message = message});
    blob_unref(message);
}

static void host_event(struct bench *bench, uint32_t node, enum host_event kind, const char *detail)
{
    step(bench, (struct head_event){HEAD_HOST_EVENT, .node = node, .host_event = kind, .detail = detail});
}

static void pass_time(struct bench *bench, msec_t time)
{
    msec_t until = bench->now + time;

    while (head_deadline(bench->head) <= until) {
        bench->now = head_deadline(bench->head);
        step(bench, (struct head_event){.kind = HEAD_TICK});
    }
    bench->now = until;
}

/* `spec` holds the options. */
static void bench_submit(struct bench *bench, JobSpec spec, bool disk_is_stuck)
{
    static const struct head_ops ops = {to_nodes, to_client, add_hosts, dismiss, NULL, record, NULL};
    App app = {WIRE(app), .n_argv = 1, .argv = (char *[]){"program"}};
    Placement placement = PLACEMENT__INIT;

    spec.n_apps = 1;
    spec.apps = (App *[]){&app};
    spec.placement = &placement;
    spec.grace_ms = -1;
    *bench =
        (struct bench){.pool = wire_new(&pool_spec__descriptor), .now = 1000, .disk_is_stuck = disk_is_stuck};
    bench->pool->one_job = true;
    bench->pool->start_timeout_ms = bench->pool->host_timeout_ms = 60000;
    for (uint32_t node = 0; node < NODES; node++)
        WIRE_APPEND(bench->pool, hosts,
                    wire_copy(&(HostSpec){WIRE(host_spec), .name = (char[]){'n', (char)('0' + node), 0},
                                          .slots = 1}));
    bench->head =
        head_new(&(struct head_config){.pool = bench->pool, .id = "0000abcd", .secret = "s", .host = "h"},
                 &ops, bench, bench->now);
    deliver(bench, ID_NONE, &(Submit){WIRE(submit), .spec = &spec}.base);
    for (uint32_t node = 0; node < NODES; node++)
        deliver(bench, node,
                &(Hello){WIRE(hello), .shape = &(HostShape){WIRE(host_shape), .cpus = 1, .cores = 1}}.base);
}

static void bench_open(struct bench *bench, bool recoverable, bool finalizes_at_exit)
{
    bench_submit(bench, (JobSpec){WIRE(job_spec), .recoverable = recoverable}, false);
    for (uint32_t node = 0; node < NODES; node++) {
        deliver(bench, node,
                &(Started){WIRE(started), .world = WORLD, .n_steps = 1, .steps = &node, .n_pids = 1,
                           .pids = &(uint32_t){100 + node}}
                     .base);
        deliver(bench, node,
                &(Phase){WIRE(phase), .world = WORLD, .rank = node, .active = true,
                         .finalizes_at_exit = finalizes_at_exit}
                     .base);
    }
}

static void end_rank(struct bench *bench, Exit exit)
{
    exit.base.descriptor = &exit__descriptor;
    exit.world = WORLD;
    deliver(bench, exit.rank, &exit.base);
    deliver(bench, exit.rank, &(Drained){WIRE(drained), .world = WORLD}.base);
}

static void stop_rank(struct bench *bench, uint32_t rank)
{
    end_rank(bench, (Exit){.rank = rank, .signal = SIGTERM, .stopped = true});
}

static void abort_job(struct bench *bench, uint32_t rank, int code)
{
    deliver(bench, rank, &(Abort){WIRE(abort), .world = WORLD, .rank = rank, .code = code}.base);
}

static void bench_close(struct bench *bench, int status, Cause__Kind kind, const char *host, const char *said)
{
    assert_non_null(bench->end);
    assert_int_equal(bench->end->status, status);
    assert_int_equal(bench->end->cause->kind, kind);
    assert_string_equal(bench->end->cause->host, host);
    if (!strstr(buf_text(&bench->said), said))
        fail_msg("said: %s", buf_text(&bench->said));
    head_free(bench->head);
    wire_free(bench->end);
    wire_free(bench->pool);
    buf_clear(&bench->said);
}

static void a_crash_that_is_still_dumping_core_outranks_an_abort(void **state)
{
    struct bench bench;

    bench_open(&bench, false, false);
    abort_job(&bench, 0, 7);
    stop_rank(&bench, 0);
    stop_rank(&bench, 2);
    pass_time(&bench, 5000);
    end_rank(&bench, (Exit){.rank = 1, .signal = SIGSEGV, .dumped_core = true});
    bench_close(&bench, 139, CAUSE__KIND__SIGNAL, "n1",
                "first cause: rank 1 on n1 (pid 101) was killed by SIGSEGV");
}

static void a_peer_that_dies_of_an_abort_does_not(void **state)
{
    struct bench bench;

    bench_open(&bench, false, false);
    abort_job(&bench, 0, 7);
    end_rank(&bench, (Exit){.rank = 0, .signal = SIGKILL});
    end_rank(&bench, (Exit){.rank = 1, .signal = SIGABRT});
    stop_rank(&bench, 2);
    bench_close(&bench, 7, CAUSE__KIND__ABORT, "n0", "rank 0 on n0 (pid 100) aborted the job with code 7");
}

static void show_sign(struct bench *bench, uint32_t rank, Signs__Rank sign)
{
    sign.base.descriptor = &signs__rank__descriptor;
    sign.world = WORLD;
    sign.rank = rank;
    deliver(bench, rank,
            &(Signs){WIRE(signs), .job = 1, .n_ranks = 1, .ranks = (Signs__Rank *[]){&sign}}.base);
}

static void a_collective_is_told_of_once_it_has_been_open_for_a_minute(void **state)
{
    struct bench bench;

    bench_open(&bench, false, false);
    show_sign(&bench, 0, (Signs__Rank){.waiting = true});
    pass_time(&bench, 50000);
    deliver(&bench, 0, &(Signs){WIRE(signs), .job = 1}.base);
    show_sign(&bench, 0, (Signs__Rank){.waiting = true});
    pass_time(&bench, 50000);
    show_sign(&bench, 2, (Signs__Rank){.waiting = true});
    assert_string_equal(buf_text(&bench.said), "");
    pass_time(&bench, 11000);
    size_t said = bench.said.size;
    show_sign(&bench, 2, (Signs__Rank){.waiting = true});
    pass_time(&bench, 600000);
    assert_int_equal(bench.said.size, said);
    assert_int_equal(bench.last_signal, 0);
    for (uint32_t rank = 0; rank < NODES; rank++) {
        deliver(&bench, rank, &(Phase){WIRE(phase), .world = WORLD, .rank = rank}.base);
        end_rank(&bench, (Exit){.rank = rank});
    }
    bench_close(&bench, 0, CAUSE__KIND__NONE, "",
                "open for 60 s; the job waits for fence: 2 of 3 ranks; missing rank 1 on n1");
}

static void a_job_stalls_only_when_every_host_is_quiet_and_none_silent(void **state)
{
    struct bench bench;

    bench_submit(&bench, (JobSpec){WIRE(job_spec), .stall_timeout_ms = 5000}, false);
    for (uint32_t node = 0; node < NODES; node++) {
        deliver(&bench, node, &(Started){WIRE(started), .world = WORLD}.base);
        deliver(&bench, node, &(Signs){WIRE(signs), .job = 1, .quiet = node != 1}.base);
    }
    pass_time(&bench, 20000);
    host_event(&bench, 2, HOST_SILENT, "");
    deliver(&bench, 1, &(Signs){WIRE(signs), .job = 1, .quiet = true}.base);
    pass_time(&bench, 22000);
    host_event(&bench, 2, HOST_BACK, "");
    pass_time(&bench, 4000);
    assert_null(strstr(buf_text(&bench.said), "stalled"));
    pass_time(&bench, 30000);
    assert_int_equal(bench.last_signal, SIGKILL);
    for (uint32_t rank = 0; rank < NODES; rank++)
        stop_rank(&bench, rank);
    bench_close(&bench, 124, CAUSE__KIND__STALL, "", "no rank stands out");
}

static void a_lost_host_outranks_the_abort_that_its_loss_brought_about(void **state)
{
    struct bench bench;

    bench_open(&bench, false, false);
    abort_job(&bench, 0, 1);
    stop_rank(&bench, 0);
    stop_rank(&bench, 1);
    pass_time(&bench, 20000);
    host_event(&bench, 2, HOST_LOST, "it is silent");
    bench_close(&bench, 125, CAUSE__KIND__HOST_LOST, "n2", "first cause: lost n2: it is silent");
}

static void so_does_a_silent_host_that_the_head_gives_up(void **state)
{
    struct bench bench;

    bench_open(&bench, false, false);
    abort_job(&bench, 0, 1);
    stop_rank(&bench, 0);
    stop_rank(&bench, 1);
    host_event(&bench, 2, HOST_SILENT, "it is silent");
    pass_time(&bench, 40000);
    bench_close(&bench, 125, CAUSE__KIND__HOST_LOST, "n2", "first cause: lost n2: it has fallen silent");
}

static void a_host_whose_rank_outlasts_sigkill_does_not(void **state)
{
    struct bench bench;

    bench_open(&bench, false, false);
    abort_job(&bench, 0, 7);
    stop_rank(&bench, 0);
    stop_rank(&bench, 1);
    pass_time(&bench, 40000);
    bench_close(&bench, 7, CAUSE__KIND__ABORT, "n0", "lost n2: it has not reported the end of its ranks");
}

static void a_loss_that_is_heard_of_after_the_abort_is_still_its_cause(void **state)
{
    struct bench bench;

    bench_open(&bench, true, false);
    abort_job(&bench, 0, 5);
    end_rank(&bench, (Exit){.rank = 2, .signal = SIGKILL});
    stop_rank(&bench, 0);
    stop_rank(&bench, 1);
    bench_close(&bench, 5, CAUSE__KIND__SIGNAL, "n2", "as a consequence, rank 0");
}

static void a_rank_that_left_unfinalized_is_blamed_for_the_abort_of_its_peers(void **state)
{
    struct bench bench;

    bench_open(&bench, false, true);
    end_rank(&bench, (Exit){.rank = 1});
    pass_time(&bench, 4000);
    assert_int_equal(bench.last_signal, 0);
    abort_job(&bench, 0, 9);
    stop_rank(&bench, 0);
    stop_rank(&bench, 2);
    bench_close(&bench, 1, CAUSE__KIND__NO_FINALIZE, "n1", "--allow-no-finalize");
}

static void a_rank_that_outlasts_sigkill_does_not_hang_the_job(void **state)
{
    struct bench bench;

    bench_open(&bench, false, false);
    end_rank(&bench, (Exit){.rank = 0, .out_of_memory = true, .signal = SIGKILL, .memory_limit = 8ULL << 30});
    stop_rank(&bench, 1);
    pass_time(&bench, 9999);
    assert_int_equal(bench.last_signal, SIGTERM);
    pass_time(&bench, 1);
    assert_int_equal(bench.last_signal, SIGKILL);
    pass_time(&bench, 30000);
    assert_int_equal(bench.dismissed, 1);
    assert_int_equal(bench.end->ranks[2]->state, RANK_STATUS__STATE__UNKNOWN);
    bench_close(&bench, 137, CAUSE__KIND__OUT_OF_MEMORY, "n0", "out of memory (limit 8.0 GiB)");
}

static void a_head_that_was_paused_listens_before_it_gives_up(void **state)
{
    struct bench bench;

    bench_open(&bench, false, false);
    end_rank(&bench, (Exit){.rank = 0, .code = 3});
    pass_time(&bench, 10000);
    bench.now += 3600000;
    step(&bench, (struct head_event){.kind = HEAD_TICK});
    stop_rank(&bench, 1);
    stop_rank(&bench, 2);
    assert_int_equal(bench.dismissed, 0);
    bench_close(&bench, 3, CAUSE__KIND__EXIT, "n0", "stopped the other 2 ranks");
}

static void store_piece(struct bench *bench, char *name)
{
    deliver(bench, ID_NONE, &(FilePiece){WIRE(file_piece), .job = 1, .name = name}.base);
    for (uint32_t node = 0; node < NODES; node += 2)
        deliver(bench, node, &(Stored){WIRE(stored), .job = 1}.base);
}

static void a_restart_has_all_files_although_a_host_was_lost_while_they_came(void **state)
{
    struct bench bench;

    bench_submit(&bench, (JobSpec){WIRE(job_spec), .preload_binary = true, .restarts = 1, .spares = 1},
                 false);
    store_piece(&bench, "first");
    host_event(&bench, 1, HOST_LOST, "it crashed");
    store_piece(&bench, "second");
    store_piece(&bench, "");
    assert_int_equal(bench.starts, 0);
    for (uint32_t node = 0; node < NODES; node += 2)
        deliver(&bench, node, &(Cleaned){WIRE(cleaned), .job = 1}.base);
    assert_int_equal(bench.pieces, 2);
    assert_int_equal(bench.starts, 1);
    for (uint32_t rank = 0; rank < 2; rank++) {
        deliver(&bench, 2 * rank, &(Exit){WIRE(exit), .world = WORLD + 1, .rank = rank}.base);
        deliver(&bench, 2 * rank, &(Drained){WIRE(drained), .world = WORLD + 1}.base);
    }
    bench_close(&bench, 0, CAUSE__KIND__NONE, "", "lost n1: it crashed\nrestarting the job");
}

static void output_is_passed_on_in_the_blob_that_it_came_in(void **state)
{
    struct blob *output = msg_pack(
        &(Output){WIRE(output), .job = 1, .world = WORLD, .stream = 1, .data = {2, (uint8_t *)"hi"}}.base);
    struct bench bench;

    bench_open(&bench, false, false);
    step(&bench, (struct head_event){HEAD_NODE_MESSAGE, .message = output});
    assert_ptr_equal(bench.to_client, output);
    blob_unref(output);
    end_rank(&bench, (Exit){.rank = 0, .code = 3});
    stop_rank(&bench, 1);
    stop_rank(&bench, 2);
    deliver(&bench, ID_NONE, &(Flush){WIRE(flush), .job = 1}.base);
    bench_close(&bench, 3, CAUSE__KIND__EXIT, "n0", "");
}

static void fail_all_ranks(struct bench *bench)
{
    for (uint32_t rank = 0; rank < NODES; rank++)
        end_rank(bench, (Exit){.rank = rank, .code = 3});
}

static void a_client_hears_of_a_job_only_once_its_record_is_written(void **state)
{
    struct bench bench;

    bench_submit(&bench, (JobSpec){WIRE(job_spec)}, true);
    assert_false(bench.accepted || bench.starts);
    step(&bench, (struct head_event){HEAD_RECORDED, .job = 1});
    assert_true(bench.accepted && bench.starts);
    fail_all_ranks(&bench);
    pass_time(&bench, 5000);
    assert_null(bench.end);
    step(&bench, (struct head_event){HEAD_RECORDED, .job = 1});
    bench_close(&bench, 3, CAUSE__KIND__EXIT, "n0", "");
}

static void a_record_that_is_never_written_does_not_hang_the_job(void **state)
{
    struct bench bench;

    bench_submit(&bench, (JobSpec){WIRE(job_spec)}, true);
    pass_time(&bench, 10000);
    fail_all_ranks(&bench);
    pass_time(&bench, 10000);
    bench_close(&bench, 3, CAUSE__KIND__EXIT, "n0", "the record of job 0000abcd is not written");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_crash_that_is_still_dumping_core_outranks_an_abort),
        cmocka_unit_test(a_peer_that_dies_of_an_abort_does_not),
        cmocka_unit_test(a_collective_is_told_of_once_it_has_been_open_for_a_minute),
        cmocka_unit_test(a_job_stalls_only_when_every_host_is_quiet_and_none_silent),
        cmocka_unit_test(a_lost_host_outranks_the_abort_that_its_loss_brought_about),
        cmocka_unit_test(so_does_a_silent_host_that_the_head_gives_up),
        cmocka_unit_test(a_host_whose_rank_outlasts_sigkill_does_not),
        cmocka_unit_test(a_loss_that_is_heard_of_after_the_abort_is_still_its_cause),
        cmocka_unit_test(a_rank_that_left_unfinalized_is_blamed_for_the_abort_of_its_peers),
        cmocka_unit_test(a_rank_that_outlasts_sigkill_does_not_hang_the_job),
        cmocka_unit_test(a_head_that_was_paused_listens_before_it_gives_up),
        cmocka_unit_test(a_restart_has_all_files_although_a_host_was_lost_while_they_came),
        cmocka_unit_test(output_is_passed_on_in_the_blob_that_it_came_in),
        cmocka_unit_test(a_client_hears_of_a_job_only_once_its_record_is_written),
        cmocka_unit_test(a_record_that_is_never_written_does_not_hang_the_job),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

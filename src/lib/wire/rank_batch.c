#include "lib/wire/rank_batch.h"

/* The bits of RankBatch.kinds. */
enum {
    ACTIVE = 1,
    BY_PMI = 2,
    FINALIZES_AT_EXIT = 4,
    EXITED = 8,
    STOPPED = 16,
    SIGNAL_SHIFT = 5, /* the rest is the signal that has ended a stopped rank */
};

void rank_batcher_clear(struct rank_batcher *batcher)
{
    wire_free(batcher->held);
    idset_clear(&batcher->active);
    *batcher = (struct rank_batcher){.sink = batcher->sink};
}

void rank_batcher_flush(struct rank_batcher *batcher)
{
    if (!batcher->held)
        return;
    sink_send(batcher->sink, &batcher->held->base);
    wire_free(batcher->held);
    batcher->held = NULL;
}

void rank_batcher_add_world(struct rank_batcher *batcher, const Start *start)
{
    if (!start->batch_ms)
        return;
    rank_batcher_flush(batcher);
    rank_batcher_clear(batcher);
    batcher->world = start->world->id;
    batcher->delay = start->batch_ms;
}

static void hold(struct rank_batcher *batcher, uint32_t rank, uint32_t kind, msec_t now)
{
    if (!batcher->held) {
        batcher->held = wire_new(&rank_batch__descriptor);
        batcher->held->world = batcher->world;
        batcher->last_rank = 0;
        batcher->due = now + batcher->delay;
    }
    WIRE_APPEND(batcher->held, steps, (int32_t)(rank - batcher->last_rank));
    batcher->last_rank = rank;
    WIRE_APPEND(batcher->held, kinds, kind);
}

static Phase phase_of(uint32_t world, uint32_t rank, uint32_t kind)
{
    return (Phase){WIRE(phase),
                   .world = world,
                   .rank = rank,
                   .protocol = kind & BY_PMI ? PROTOCOL__PROTOCOL_PMI : PROTOCOL__PROTOCOL_PMIX,
                   .active = !!(kind & ACTIVE),
                   .finalizes_at_exit = !!(kind & FINALIZES_AT_EXIT)};
}

static Exit exit_of(uint32_t world, uint32_t rank, uint32_t kind, const uint64_t usage[2])
{
    return (Exit){WIRE(exit),
                  .world = world,
                  .rank = rank,
                  .stopped = !!(kind & STOPPED),
                  .signal = kind >> SIGNAL_SHIFT,
                  .max_rss_kb = usage[0],
                  .cpu_ms = usage[1]};
}

/* Whether `full` has no field beyond those of `part`, whichever fields its type has. */
static bool says_no_more(const ProtobufCMessage *full, const ProtobufCMessage *part)
{
    return protobuf_c_message_get_packed_size(full) == protobuf_c_message_get_packed_size(part);
}

static bool hold_phase(struct rank_batcher *batcher, const Phase *phase, msec_t now)
{
    uint32_t kind = (phase->active ? ACTIVE : 0) | (phase->protocol == PROTOCOL__PROTOCOL_PMI ? BY_PMI : 0) |
                    (phase->finalizes_at_exit ? FINALIZES_AT_EXIT : 0);
    Phase plain = phase_of(batcher->world, phase->rank, kind);

    if (phase->world != batcher->world || !says_no_more(&phase->base, &plain.base))
        return false;
    if (phase->active)
        idset_add(&batcher->active, phase->rank);
    else
        idset_remove(&batcher->active, phase->rank);
    hold(batcher, phase->rank, kind, now);
    return true;
}

/* A rank that leaves without finalizing brings its peers down, and the head should hear of it before them. */
static bool hold_exit(struct rank_batcher *batcher, const Exit *exit, msec_t now)
{
    uint32_t kind = EXITED | (exit->stopped ? STOPPED | exit->signal << SIGNAL_SHIFT : 0);
    Exit plain = exit_of(batcher->world, exit->rank, kind, (uint64_t[]){exit->max_rss_kb, exit->cpu_ms});

    if (exit->world != batcher->world || (!exit->stopped && idset_has(&batcher->active, exit->rank)) ||
        !says_no_more(&exit->base, &plain.base))
        return false;
    hold(batcher, exit->rank, kind, now);
    WIRE_APPEND(batcher->held, usage, exit->max_rss_kb);
    WIRE_APPEND(batcher->held, usage, exit->cpu_ms);
    return true;
}

void rank_batcher_send(struct rank_batcher *batcher, const ProtobufCMessage *body, msec_t now)
{
    if (batcher->delay &&
        ((body->descriptor == &phase__descriptor && hold_phase(batcher, (const Phase *)body, now)) ||
         (body->descriptor == &exit__descriptor && hold_exit(batcher, (const Exit *)body, now))))
        return;
    rank_batcher_flush(batcher);
    sink_send(batcher->sink, body);
}

msec_t rank_batcher_deadline(const struct rank_batcher *batcher)
{
    return batcher->held ? batcher->due : MSEC_NEVER;
}

void rank_batch_each(const RankBatch *batch, void (*take)(void *ctx, const Msg *msg), void *ctx)
{
    uint32_t rank = 0;

    for (size_t i = 0, used = 0; i < batch->n_steps && i < batch->n_kinds; i++) {
        rank += (uint32_t)batch->steps[i];
        if (!(batch->kinds[i] & EXITED)) {
            Phase phase = phase_of(batch->world, rank, batch->kinds[i]);

            take(ctx, &(Msg){WIRE(msg), .body_case = MSG__BODY_PHASE, .phase = &phase});
        } else if (used + 2 <= batch->n_usage) {
            Exit exit = exit_of(batch->world, rank, batch->kinds[i], batch->usage + used);

            used += 2;
            take(ctx, &(Msg){WIRE(msg), .body_case = MSG__BODY_EXIT, .exit = &exit});
        }
    }
}

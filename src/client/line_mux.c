#include "client/line_mux.h"

#include <string.h>

enum {
    PROMPT_PATIENCE = 2500,
    REDRAW_PATIENCE = 100, /* a line that is redrawn after a carriage return has no end to wait for */
    OVERLONG_PATIENCE = 5000,
};

void floor_init(struct floor *floor)
{
    *floor = (struct floor){0};
    TAILQ_INIT(&floor->waiting);
}

void floor_add(struct floor *floor, struct piece *piece, msec_t now)
{
    piece->arrived = now;
    TAILQ_INSERT_TAIL(&floor->waiting, piece, link);
}

static void release(struct floor *floor)
{
    floor->holder = 0;
    floor->overlong = false;
}

void floor_hush(struct floor *floor, uint64_t first, uint64_t last)
{
    struct piece *piece;

    floor->hushed |= floor->holder >= first && floor->holder <= last;
    TAILQ_FOREACH (piece, &floor->waiting, link)
        piece->hushed |= piece->speaker >= first && piece->speaker <= last;
}

void floor_excuse(struct floor *floor, msec_t now)
{
    if (floor->overlong)
        floor->since = now;
}

msec_t floor_deadline(const struct floor *floor)
{
    const struct piece *first = TAILQ_FIRST(&floor->waiting);

    if (!first)
        return MSEC_NEVER;
    if (!floor->holder || floor->hushed ||
        (!floor->overlong && TAILQ_LAST(&floor->waiting, pieces)->speaker == 0))
        return 0;
    return (floor->overlong ? floor->since : msec_min(floor->since, first->arrived)) + floor->patience;
}

static bool is_redrawn(const struct blob *data)
{
    const uint8_t *carriage = memrchr(data->data, '\r', data->size);

    return carriage && !memchr(carriage, '\n', data->data + data->size - carriage);
}

static void follow(struct floor *floor, const struct piece *piece, msec_t now)
{
    bool continues = piece->speaker == floor->holder && piece->stream == floor->stream;

    if (piece->speaker == floor->holder && !continues)
        return;
    if (piece->ending == OUTPUT__ENDING__WHOLE || piece->ending == OUTPUT__ENDING__CLOSED) {
        release(floor);
        return;
    }
    floor->overlong = piece->ending == OUTPUT__ENDING__OVERLONG ||
                      (continues && floor->overlong && !memchr(piece->data->data, '\n', piece->data->size));
    floor->holder = piece->speaker;
    floor->hushed = piece->hushed;
    floor->stream = piece->stream;
    floor->since = floor->overlong ? now : piece->arrived;
    floor->patience = floor->overlong           ? OVERLONG_PATIENCE
                      : is_redrawn(piece->data) ? REDRAW_PATIENCE
                                                : PROMPT_PATIENCE;
    /* After this piece the node sends more, or says that the rank has paused. If neither comes, the node is
     * out of reach, and may yet come back. */
    if (piece->ending == OUTPUT__ENDING__OVERLONG)
        floor->patience += piece->host_timeout;
}

static struct piece *holders_next(const struct floor *floor)
{
    struct piece *piece;

    TAILQ_FOREACH (piece, &floor->waiting, link)
        if (piece->speaker == floor->holder && (piece->stream == floor->stream || !floor->overlong))
            break;
    return piece;
}

struct piece *floor_next(struct floor *floor, msec_t now)
{
    struct piece *piece = floor->holder ? holders_next(floor) : NULL;

    if (!piece && now >= floor_deadline(floor)) {
        piece = TAILQ_FIRST(&floor->waiting);
        release(floor);
    }
    if (piece) {
        TAILQ_REMOVE(&floor->waiting, piece, link);
        follow(floor, piece, now);
    }
    return piece;
}

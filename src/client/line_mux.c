#include "client/line_mux.h"

#include <string.h>

enum {
    PROMPT_TIMEOUT_MS = 2500,
    REDRAW_TIMEOUT_MS = 100, /* a line that is redrawn after a carriage return has no end to wait for */
    OVERLONG_TIMEOUT_MS = 5000,
};

void line_mux_init(struct line_mux *mux)
{
    *mux = (struct line_mux){0};
    TAILQ_INIT(&mux->waiting);
}

void line_mux_add(struct line_mux *mux, struct output_piece *piece, msec_t now)
{
    piece->arrived = now;
    TAILQ_INSERT_TAIL(&mux->waiting, piece, link);
}

static void release(struct line_mux *mux)
{
    mux->holder = 0;
    mux->overlong = false;
}

void line_mux_source_closed(struct line_mux *mux, uint64_t first, uint64_t last)
{
    struct output_piece *piece;

    mux->source_closed |= mux->holder >= first && mux->holder <= last;
    TAILQ_FOREACH (piece, &mux->waiting, link)
        piece->source_closed |= piece->source >= first && piece->source <= last;
}

void line_mux_extend(struct line_mux *mux, msec_t now)
{
    if (mux->overlong)
        mux->since = now;
}

msec_t line_mux_deadline(const struct line_mux *mux)
{
    const struct output_piece *first = TAILQ_FIRST(&mux->waiting);

    if (!first)
        return MSEC_NEVER;
    if (!mux->holder || mux->source_closed ||
        (!mux->overlong && TAILQ_LAST(&mux->waiting, output_pieces)->source == 0))
        return 0;
    return (mux->overlong ? mux->since : msec_min(mux->since, first->arrived)) + mux->timeout;
}

static bool is_redrawn(const struct blob *data)
{
    const uint8_t *carriage = memrchr(data->data, '\r', data->size);

    return carriage && !memchr(carriage, '\n', data->data + data->size - carriage);
}

static void follow(struct line_mux *mux, const struct output_piece *piece, msec_t now)
{
    bool continues = piece->source == mux->holder && piece->stream == mux->stream;

    if (piece->source == mux->holder && !continues)
        return;
    if (piece->ending == OUTPUT__ENDING__WHOLE || piece->ending == OUTPUT__ENDING__CLOSED) {
        release(mux);
        return;
    }
    mux->overlong = piece->ending == OUTPUT__ENDING__OVERLONG ||
                    (continues && mux->overlong && !memchr(piece->data->data, '\n', piece->data->size));
    mux->holder = piece->source;
    mux->source_closed = piece->source_closed;
    mux->stream = piece->stream;
    mux->since = mux->overlong ? now : piece->arrived;
    mux->timeout = mux->overlong             ? OVERLONG_TIMEOUT_MS
                   : is_redrawn(piece->data) ? REDRAW_TIMEOUT_MS
                                             : PROMPT_TIMEOUT_MS;
    /* After this piece the node sends more, or says that the rank has paused. If neither comes, the node is
     * out of reach, and may yet come back. */
    if (piece->ending == OUTPUT__ENDING__OVERLONG)
        mux->timeout += piece->host_timeout;
}

static struct output_piece *holders_next(const struct line_mux *mux)
{
    struct output_piece *piece;

    TAILQ_FOREACH (piece, &mux->waiting, link)
        if (piece->source == mux->holder && (piece->stream == mux->stream || !mux->overlong))
            break;
    return piece;
}

struct output_piece *line_mux_next(struct line_mux *mux, msec_t now)
{
    struct output_piece *piece = mux->holder ? holders_next(mux) : NULL;

    if (!piece && now >= line_mux_deadline(mux)) {
        piece = TAILQ_FIRST(&mux->waiting);
        release(mux);
    }
    if (piece) {
        TAILQ_REMOVE(&mux->waiting, piece, link);
        follow(mux, piece, now);
    }
    return piece;
}

#include "lib/link/frame.h"

static uint64_t get(const uint8_t *bytes, size_t width)
{
    uint64_t value = 0;

    while (width--)
        value = value << 8 | bytes[width];
    return value;
}

static void put(uint8_t *bytes, size_t width, uint64_t value)
{
    for (size_t i = 0; i < width; i++)
        bytes[i] = (uint8_t)(value >> 8 * i);
}

struct idrange frame_range(const struct frame *frame, size_t index)
{
    const uint8_t *bytes = frame->ranges + index * FRAME_RANGE_SIZE;

    return (struct idrange){get(bytes, 4), get(bytes + 4, 4)};
}

void frame_write_range(struct idrange range, uint8_t bytes[FRAME_RANGE_SIZE])
{
    put(bytes, 4, range.first);
    put(bytes + 4, 4, range.last);
}

static bool header_is_valid(const struct frame *frame)
{
    bool may_have_ranges =
        frame->type == FRAME_DOWN || frame->type == FRAME_ACK || frame->type == FRAME_RESUME;

    return frame->type >= FRAME_BEAT && frame->type <= FRAME_LEASE &&
           !(frame->flags & ~(FRAME_MORE | FRAME_CONTROL | FRAME_TCP_OK | FRAME_ACK_NOW | FRAME_BY_RELAY |
                              FRAME_BULK | FRAME_ARENA)) &&
           frame->size <= FRAME_MAX_DATA && frame->range_count <= (may_have_ranges ? FRAME_MAX_RANGES : 0) &&
           frame->node < FRAME_MAX_NODES;
}

static bool ranges_ascend(const struct frame *frame)
{
    uint32_t lowest = 0;

    for (size_t i = 0; i < frame->range_count; i++) {
        struct idrange range = frame_range(frame, i);

        if (range.first < lowest || range.last < range.first || range.last >= FRAME_MAX_NODES)
            return false;
        lowest = range.last + 1;
    }
    return true;
}

static size_t data_offset(const struct frame *frame)
{
    return FRAME_HEADER_SIZE + (size_t)frame->range_count * FRAME_RANGE_SIZE;
}

ssize_t frame_parse(const uint8_t *bytes, size_t size, struct frame *frame)
{
    if (size < FRAME_HEADER_SIZE)
        return 0;
    *frame = (struct frame){.size = get(bytes, 4),
                            .type = bytes[4],
                            .flags = bytes[5],
                            .range_count = get(bytes + 6, 2),
                            .node = get(bytes + 8, 4),
                            .parent = get(bytes + 12, 4),
                            .seq = get(bytes + 16, 8),
                            .ack = get(bytes + 24, 8)};
    if (!header_is_valid(frame))
        return -1;
    size_t total = data_offset(frame) + frame->size;
    if (total > size)
        return (ssize_t)total;
    frame->ranges = bytes + FRAME_HEADER_SIZE;
    frame->data = bytes + data_offset(frame);
    return ranges_ascend(frame) ? (ssize_t)total : -1;
}

void frame_write_header(const struct frame *frame, uint8_t header[FRAME_HEADER_SIZE])
{
    put(header, 4, frame->size);
    header[4] = frame->type;
    header[5] = frame->flags;
    put(header + 6, 2, frame->range_count);
    put(header + 8, 4, frame->node);
    put(header + 12, 4, frame->parent);
    put(header + 16, 8, frame->seq);
    put(header + 24, 8, frame->ack);
}

struct blob *frame_pack(const struct frame *frame)
{
    size_t offset = data_offset(frame);
    struct blob *blob = blob_new(offset + frame->size);

    frame_write_header(frame, blob->data);
    if (frame->range_count)
        memcpy(blob->data + FRAME_HEADER_SIZE, frame->ranges, offset - FRAME_HEADER_SIZE);
    if (frame->size)
        memcpy(blob->data + offset, frame->data, frame->size);
    return blob;
}

char *frame_text(const struct frame *frame)
{
    return xstrndup(frame->size ? (const char *)frame->data : "", frame->size);
}

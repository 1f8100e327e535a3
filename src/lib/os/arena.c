#include "lib/os/arena.h"

#include <sys/mman.h>

#include "lib/os/loop.h"

enum {
    SLOTS = 32,
    SLOT_SIZE = 260 << 10, /* the largest read of output, and its envelope */
    WORTH_SHARING = 16 << 10,
};

static struct arena {
    uint8_t slots[SLOTS][SLOT_SIZE];
    atomic_uint holders[SLOTS];
} * arena;

void arena_open(void)
{
    if (arena)
        return;
    arena = mmap(NULL, sizeof *arena, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (arena == MAP_FAILED)
        die_of_errno("map memory");
}

/* The lowest free slot is the likeliest to be in a cache still. */
struct blob *arena_blob_new(size_t size)
{
    for (size_t slot = 0; arena && size >= WORTH_SHARING && size <= SLOT_SIZE && slot < SLOTS; slot++)
        if (atomic_compare_exchange_strong(&arena->holders[slot], &(unsigned){0}, 1))
            return blob_held(arena->slots[slot], size, &arena->holders[slot]);
    return blob_new(size);
}

bool arena_lend(const uint8_t *data, size_t size, struct arena_span *span)
{
    uintptr_t offset = (uintptr_t)data - (uintptr_t)arena;

    if (!arena || offset >= sizeof arena->slots)
        return false;
    arena->holders[offset / SLOT_SIZE]++;
    *span = (struct arena_span){offset, size};
    return true;
}

struct blob *arena_accept(struct arena_span span)
{
    size_t slot = span.offset / SLOT_SIZE, start = span.offset % SLOT_SIZE;

    if (!arena || slot >= SLOTS || span.size > SLOT_SIZE - start)
        return NULL;
    return blob_held(arena->slots[slot] + start, span.size, &arena->holders[slot]);
}

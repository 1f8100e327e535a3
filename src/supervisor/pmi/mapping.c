#include "supervisor/pmi/mapping.h"

#include "lib/base/buf.h"
#include "lib/wire/layout.h"
#include "supervisor/core/host_order.h"

static uint32_t *number_by_first_use(const World *world)
{
    uint32_t *node_of = layout_expand(world), highest = 0, used = 0;

    for (uint32_t rank = 0; rank < world->size; rank++)
        highest = node_of[rank] > highest ? node_of[rank] : highest;

    uint32_t *ordinal = xcalloc((size_t)highest + 1, sizeof *ordinal);
    for (uint32_t rank = 0; rank < world->size; rank++) {
        if (!ordinal[node_of[rank]])
            ordinal[node_of[rank]] = ++used;
        node_of[rank] = ordinal[node_of[rank]] - 1;
    }
    free(ordinal);
    return node_of;
}

/* The length of the shortest prefix whose repetition gives the list (Knuth, Morris and Pratt). */
static uint32_t shortest_period(const uint32_t *list, uint32_t count)
{
    uint32_t *border = xcalloc(count, sizeof *border), length = 0;

    for (uint32_t i = 1; i < count; i++) {
        while (length && list[i] != list[length])
            length = border[length - 1];
        length += list[i] == list[length];
        border[i] = length;
    }
    free(border);
    return count - length;
}

static uint32_t run_length(const uint32_t *node_of, uint32_t from, uint32_t count)
{
    uint32_t end = from;

    while (end < count && node_of[end] == node_of[from])
        end++;
    return end - from;
}

static bool write_triples(struct buf *text, const uint32_t *node_of, uint32_t count)
{
    buf_puts(text, "(vector");
    for (uint32_t rank = 0; rank < count && text->size < PMI_MAX_ATTRIBUTE;) {
        uint32_t first = node_of[rank], each = run_length(node_of, rank, count), nodes = 0;

        for (; rank < count && node_of[rank] == first + nodes && run_length(node_of, rank, count) == each;
             rank += each)
            nodes++;
        buf_printf(text, ",(%u,%u,%u)", first, nodes, each);
    }
    buf_puts(text, ")");
    if (text->size > PMI_MAX_ATTRIBUTE)
        buf_clear(text);
    return text->size;
}

char *pmi_mapping(const World *world)
{
    uint32_t *node_of = number_by_first_use(world);
    struct buf text = {0};

    if (!write_triples(&text, node_of, world->size))
        write_triples(&text, node_of, shortest_period(node_of, world->size));
    free(node_of);
    return buf_take(&text);
}

static uint32_t fnv1a(const char *text)
{
    uint32_t hash = 2166136261U;

    for (; *text; text++)
        hash = (hash ^ (unsigned char)*text) * 16777619U;
    return hash;
}

static void add_names(uint32_t hash, uint32_t number, struct strv *names)
{
    strv_addf(names, "mpich_shm_%x_%u", hash, number);
    strv_addf(names, "mpich_vci_%x_%u", hash, number);
}

void pmi_mapping_shm_names(const World *world, uint32_t node, unsigned inits, struct strv *names)
{
    struct host_order order = host_order_of(world, node);
    uint32_t number = order.own;

    add_names(fnv1a(world->name), number, names);
    for (unsigned init = 1; init <= inits; init++) { /* after 5.0, MPICH hashes the count too */
        char *counted = xasprintf("%s-%u", world->name, init);

        add_names(fnv1a(counted), number, names);
        free(counted);
    }
    host_order_clear(&order);
}

void pmi_singleton_shm_names(uint32_t pid, struct strv *names)
{
    add_names(pid, 0, names);
}

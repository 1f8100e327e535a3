/* A port is JOB.RANK:TAG, in decimal, where JOB is a hash of the world's name. */
#include "head/exchange/ports.h"

#include "lib/wire/procs.h"

/* Past the digits and the character `end`, or NULL if they are not there. */
static const char *skip_number(const char *text, char end)
{
    size_t digits = text ? strspn(text, "0123456789") : 0;

    return digits && text[digits] == end ? text + digits + 1 : NULL;
}

enum port_side port_side_of(const char *key)
{
    const char *side = skip_number(skip_number(skip_number(key, '.'), ':'), ':');

    if (!side)
        return PORT_NONE;
    return strcmp(side, "accept") == 0    ? PORT_ACCEPT
           : strcmp(side, "connect") == 0 ? PORT_CONNECT
                                          : PORT_NONE;
}

char *port_other_key(const char *key)
{
    return xasprintf("%.*s:%s", (int)(strrchr(key, ':') - key), key,
                     port_side_of(key) == PORT_ACCEPT ? "connect" : "accept");
}

/* Jenkins's one-at-a-time hash. */
static uint32_t hash_name(const char *name, size_t length)
{
    uint32_t hash = 0;

    for (size_t i = 0; i < length; i++) {
        hash += (unsigned char)name[i];
        hash += hash << 10;
        hash ^= hash >> 6;
    }
    hash += hash << 3;
    hash ^= hash >> 11;
    return hash + (hash << 15);
}

/* Open MPI 4 hashes the whole name. Open MPI 5 puts a hash of what is before the @ above the number after it.
 */
static bool is_known_as(const char *name, uint32_t job)
{
    const char *at = strrchr(name, '@');
    uint32_t launch = at ? hash_name(name, at - name) : 0;

    return job == (hash_name(name, strlen(name)) & ~0x8000U) ||
           (at && job == ((launch ^ launch >> 16) << 16 | (strtoul(at + 1, NULL, 10) & 0xffff)));
}

Proc *port_owner(const struct exchange *exchange, const char *key)
{
    char *dot;
    uint32_t job = strtoul(key, &dot, 10), rank = strtoul(dot + 1, NULL, 10);

    for (const struct map_entry *entry = exchange->worlds.last; entry; entry = entry->previous) {
        const World *world = ((struct exchange_world *)entry->value)->spec;

        if (rank < world->size && is_known_as(world->name, job))
            return proc_new(world->name, rank);
    }
    return NULL;
}

#include "supervisor/pmi/space.h"

#include <string.h>

void pmi_space_clear(struct pmi_space *space)
{
    map_clear(&space->values, free);
    buf_clear(&space->unsent);
    space->bytes = 0;
}

const char *pmi_space_get(const struct pmi_space *space, const char *key)
{
    return map_get_name(&space->values, key);
}

static size_t cost(const char *key, const char *value)
{
    return value ? sizeof(struct map_entry) + strlen(key) + strlen(value) : 0;
}

void pmi_space_set(struct pmi_space *space, const char *key, const char *value)
{
    char *old = map_put_name(&space->values, key, xstrdup(value));

    space->bytes += cost(key, value) - cost(key, old);
    free(old);
}

bool pmi_space_put(struct pmi_space *space, const char *key, const char *value)
{
    if (space->unsent.size >= PMI_MAX_UNSENT || space->bytes >= PMI_MAX_SPACE)
        return false;
    buf_add(&space->unsent, key, strlen(key) + 1);
    buf_add(&space->unsent, value, strlen(value) + 1);
    if (!pmi_space_get(space, key))
        pmi_space_set(space, key, value);
    return true;
}

void pmi_space_merge(struct pmi_space *space, const uint8_t *data, size_t size)
{
    const char *key = NULL;

    for (const uint8_t *end; size && (end = memchr(data, '\0', size)); data = end + 1) {
        if (key)
            pmi_space_set(space, key, (const char *)data);
        key = key ? NULL : (const char *)data;
        size -= end + 1 - data;
    }
}

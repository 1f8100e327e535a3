#include "lib/placement/names.h"

#include <ctype.h>
#include <unistd.h>

#include "lib/base/words.h"
#include "lib/placement/text.h"

struct known {
    uint32_t host;
    char name[];
};

struct host_name names_key(const char *name, const char *stops)
{
    size_t length = strcspn(name, stops);
    struct host_name key = {0};

    for (size_t i = 0; i < length && i + 1 < sizeof key.text; i++)
        key.text[i] = (char)tolower((unsigned char)name[i]);
    return key;
}

void name_index_clear(struct name_index *names)
{
    map_clear(&names->labels, NULL);
    map_clear(&names->whole, free);
}

void name_index_add(struct name_index *names, const char *name, uint32_t host)
{
    struct host_name whole = names_key(name, ""), label = names_key(name, ".");
    size_t size = strlen(name) + 1;

    if (map_get_name(&names->whole, whole.text))
        return;
    struct known *known = xmalloc(sizeof *known + size);

    known->host = host;
    memcpy(known->name, name, size);
    map_put_name(&names->whole, whole.text, known);
    if (!map_get_name(&names->labels, label.text))
        map_put_name(&names->labels, label.text, known);
}

uint32_t name_index_find(const struct name_index *names, const char *name)
{
    struct host_name whole = names_key(name, ""), label = names_key(name, ".");
    const struct known *known = map_get_name(&names->whole, whole.text);

    if (!known)
        known = map_get_name(&names->labels, label.text);
    return known && same_host_name(known->name, name) ? known->host : ID_NONE;
}

struct host_name this_host_name(void)
{
    struct host_name name = {"localhost"};

    gethostname(name.text, sizeof name.text - 1);
    return name;
}

bool names_loopback(const char *name)
{
    return text_is_one_of(name, "localhost|localhost.localdomain|127.0.0.1|::1");
}

#include "lib/base/template.h"

#include <ctype.h>

#include "lib/base/buf.h"
#include "lib/base/strv.h"

/* What follows the placeholder with which `text` begins, or NULL. */
static const char *past_placeholder(const char *text, const char *name)
{
    bool braced = starts_with(text, "${");

    if (*text != '$' || !starts_with(text + 1 + braced, name))
        return NULL;
    const char *end = text + 1 + braced + strlen(name);

    if (braced)
        return *end == '}' ? end + 1 : NULL;
    return isalnum((unsigned char)*end) || *end == '_' ? NULL : end;
}

char *template_fill(const char *text, const char *name, const char *value)
{
    struct buf filled = {0};

    while (*text) {
        const char *rest = past_placeholder(text, name);

        buf_add(&filled, rest ? value : text, rest ? strlen(value) : 1);
        text = rest ? rest : text + 1;
    }
    return buf_take(&filled);
}

#include "client/output_style.h"

#include <stdio.h>
#include <time.h>

#include "lib/base/buf.h"

static void add_time(struct buf *text)
{
    char words[64];
    struct tm local;

    localtime_r(&(time_t){time(NULL)}, &local);
    buf_add(text, words, strftime(words, sizeof words, "%a %b %e %H:%M:%S %Y", &local));
}

static void add_field(struct buf *text, char letter, const struct origin *origin)
{
    switch (letter) {
    case 'r':
        buf_printf(text, "%u", origin->rank);
        break;
    case 'R':
        buf_printf(text, "%0*u", snprintf(NULL, 0, "%u", origin->size - 1), origin->rank);
        break;
    case 'g':
    case 'G':
        buf_printf(text, "%u", origin->ordinal - (letter == 'G'));
        break;
    case 'h':
        buf_puts(text, origin->host);
        break;
    case 'p':
        buf_printf(text, "%u", origin->host_index);
        break;
    case 's':
        buf_puts(text, origin->stream == 1 ? "stdout" : "stderr");
        break;
    case 't':
        add_time(text);
        break;
    default:
        buf_printf(text, "%s%c", letter == '%' ? "" : "%", letter);
    }
}

char *style_expand(const char *pattern, const struct origin *origin)
{
    struct buf text = {0};

    for (; *pattern; pattern++) {
        if (*pattern == '%' && pattern[1])
            add_field(&text, *++pattern, origin);
        else
            buf_add(&text, pattern, 1);
    }
    return buf_take(&text);
}

char *style_escape(const char *text)
{
    struct buf pattern = {0};

    for (; *text; text++)
        buf_printf(&pattern, *text == '%' ? "%%%c" : "%c", *text);
    return buf_take(&pattern);
}

#include "client/output_style.h"

#include <stdio.h>
#include <time.h>

#include "detach.pb-c.h"
#include "lib/base/buf.h"
#include "lib/wire/msg.h"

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
    case 'l':
        buf_printf(text, "%u", origin->local_rank);
        break;
    case 'a':
        buf_printf(text, "%u", origin->restarts);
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

static char *absolute_pattern(const char *pattern, const char *cwd)
{
    if (!pattern || *pattern == '/')
        return xstrdup(pattern ? pattern : "");
    char *dir = style_escape(cwd), *path = xasprintf("%s/%s", dir, pattern);

    free(dir);
    return path;
}

OutputStyle *style_to_wire(const struct output_style *style, const char *cwd)
{
    OutputStyle *wire =
        wire_copy(&(OutputStyle){WIRE(output_style), .tag = style->tag, .spawned_tag = style->spawned_tag,
                                 .files_only = style->files_only, .merge_errors = style->merge_errors});

    wire->output_file = absolute_pattern(style->files[0], cwd);
    wire->error_file = absolute_pattern(style->files[1], cwd);
    return wire;
}

static char *unless_empty(char *text)
{
    return *text ? text : NULL;
}

struct output_style style_from_wire(const OutputStyle *wire)
{
    return (struct output_style){unless_empty(wire->tag),
                                 unless_empty(wire->spawned_tag),
                                 {unless_empty(wire->output_file), unless_empty(wire->error_file)},
                                 .files_only = wire->files_only,
                                 .merge_errors = wire->merge_errors};
}

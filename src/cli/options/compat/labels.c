#include "cli/options/compat/labels.h"

#include "cli/options/handlers.h"
#include "lib/base/buf.h"
#include "lib/placement/text.h"

/* Sets `field` to `text`, in which only the % sequences in `known` keep their meaning, and then `suffix`. */
static void set_pattern(char **field, const char *text, const char *known, const char *suffix)
{
    struct buf pattern = {0};

    for (; *text; text++) {
        if (*text != '%') {
            buf_add(&pattern, text, 1);
        } else if (text[1] && strchr(known, text[1])) {
            text++;
            buf_printf(&pattern, "%%%c", *text == 'g' ? 'G' : *text); /* Hydra counts worlds from 0 */
        } else {
            buf_puts(&pattern, "%%");
        }
    }
    buf_puts(&pattern, suffix);
    free(*field);
    *field = buf_take(&pattern);
}

static bool set_hydra_pattern(char **field, const char *value, struct error *err)
{
    set_pattern(field, value, "rgpht%", "");
    return *value || error_set(err, "the pattern is empty");
}

bool set_tag_pattern(struct request *request, const char *value, struct error *err)
{
    return set_hydra_pattern(&request->command->output.tag, value, err);
}

bool set_output_pattern(struct request *request, const char *value, struct error *err)
{
    request->command->output.files_only = true;
    return set_hydra_pattern(&request->command->output.files[0], value, err);
}

bool set_error_pattern(struct request *request, const char *value, struct error *err)
{
    request->command->output.files_only = true;
    return set_hydra_pattern(&request->command->output.files[1], value, err);
}

static bool cut_suffix(char *text, const char *suffix)
{
    bool found = ends_with(text, suffix);

    if (found)
        text[strlen(text) - strlen(suffix)] = '\0';
    return found;
}

/* `value` is PATH[:nocopy][:nojobid]. */
static bool set_files(struct request *request, const char *value, bool dir, struct error *err)
{
    struct output_style *output = &request->command->output;
    char *path = xstrdup(value);
    bool by_world = true;

    for (size_t length = 0; length != strlen(path);) {
        length = strlen(path);
        output->files_only |= cut_suffix(path, ":nocopy") || cut_suffix(path, ",nocopy");
        by_world &= !cut_suffix(path, ":nojobid") && !cut_suffix(path, ",nojobid");
        cut_suffix(path, ":copy");
    }
    const char *in_dir = by_world ? "/%g/rank.%R/%s" : "/rank.%R/%s";
    bool ok = *path || error_set(err, "the path is empty");

    set_pattern(&output->files[0], path, "", dir ? in_dir : ".%g.%R.out");
    set_pattern(&output->files[1], path, "", dir ? in_dir : ".%g.%R.err");
    free(path);
    return ok;
}

bool set_output_dir(struct request *request, const char *value, struct error *err)
{
    return set_files(request, value, true, err);
}

static bool set_output_item(struct request *request, const char *item, struct error *err)
{
    const char *equals = strchr(item, '=');
    char *key = xstrndup(item, strcspn(item, "=:"));
    bool ok = true;

    if (equals && text_is_one_of(key, "dir|directory|file|filename"))
        ok = set_files(request, equals + 1, text_is_one_of(key, "dir|directory"), err);
    else if (text_is_one_of(key, "tag|tag-detailed|tag-fullname|rank"))
        request->tag = true;
    else if (text_is_one_of(key, "timestamp"))
        request->timestamp = true;
    else if (text_is_one_of(key, "merge-stderr-to-stdout|merge"))
        request->command->output.merge_errors = true;
    else if (text_is_one_of(key, "nocopy"))
        request->command->output.files_only = true;
    else
        ok = error_set(err, "'%.80s' is not supported", item) ||
             error_hint(err, "use tag, timestamp, merge-stderr-to-stdout, dir=PATH or file=PATH");
    free(key);
    return ok;
}

bool set_output(struct request *request, const char *value, struct error *err)
{
    return for_each_item(request, value, ",", set_output_item, err);
}

static bool set_display_item(struct request *request, const char *item, struct error *err)
{
    if (text_is_one_of(item, "bind|bindings"))
        request->command->job->report_bindings = true;
    else if (text_is_one_of(item, "map|map-devel|allocation|alloc"))
        request->command->show_map = true;
    else
        return error_set(err, "'%.80s' is not one of map, allocation and bindings", item);
    return true;
}

bool set_display(struct request *request, const char *value, struct error *err)
{
    return for_each_item(request, value, ",", set_display_item, err);
}

void labels_resolve(struct request *request)
{
    struct output_style *output = &request->command->output;
    const char *time = request->timestamp ? "%t" : "", *gap = request->timestamp ? " " : "";

    if (!request->tag && !request->timestamp)
        return;
    free(output->tag);
    free(output->spawned_tag);
    output->spawned_tag = NULL;
    if (request->persona.dialect == DIALECT_OPEN_MPI) {
        output->tag =
            xasprintf("%s%s<%%s>:%s", time, request->tag ? "[%g,%r]" : "", request->persona.prrte ? " " : "");
        return;
    }
    output->tag = xasprintf("%s%s%s", time, gap, request->tag ? "[%r] " : "");
    if (request->tag && request->persona.dialect == DIALECT_TUTTI)
        output->spawned_tag = xasprintf("%s%s[%%g,%%r] ", time, gap);
}

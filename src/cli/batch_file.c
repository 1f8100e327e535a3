#include "cli/batch_file.h"

#include <errno.h>
#include <stdio.h>

#include "cli/destinations.h"
#include "cli/options/shell_syntax.h"
#include "client/preload.h"
#include "lib/base/map.h"
#include "lib/placement/text.h"
#include "supervisor/pmix/elf_deps.h"

struct reader {
    struct batch_file *file;
    const struct command *batch;
    struct map programs; /* the names that have been looked up */
};

/* All lines share the daemons, which serve one libpmix. */
static void note_libpmix(struct reader *reader, const JobSpec *spec, const App *app)
{
    struct batch_file *file = reader->file;

    if (!reader->batch->pool || map_put_name(&reader->programs, app->argv[0], reader))
        return;
    char *path = app_find_program(spec, app);
    struct elf_deps elf_deps = path ? elf_deps_find(path, spec->env, spec->n_env) : (struct elf_deps){0};
    if (elf_deps.libpmix && libpmix_is_newer(elf_deps.libpmix, file->libpmix ? file->libpmix : "")) {
        free(file->libpmix);
        file->libpmix = xstrdup(elf_deps.libpmix);
    }
    elf_deps_clear(&elf_deps);
    free(path);
}

static bool take_line(void *ctx, size_t number, char *text, struct error *err)
{
    struct reader *reader = ctx;
    struct command line = {0};
    bool ok = command_parse_batch_line(reader->batch, text, &line, err);

    if (ok && line.job)
        ok = shell_syntax_check(text, line.job, &reader->file->advice, err) &&
             output_files_check(&line.output, err);
    for (size_t i = 0; ok && line.job && i < line.job->n_apps; i++)
        note_libpmix(reader, line.job, line.job->apps[i]);
    if (ok && line.job)
        VEC_PUSH(&reader->file->lines, (struct batch_line){.number = number, .text = xstrdup(text)});
    command_clear(&line);
    return ok;
}

bool batch_file_read(struct batch_file *file, const struct command *batch, struct error *err)
{
    struct reader reader = {.file = file, .batch = batch};
    const char *path = strcmp(batch->target, "-") == 0 ? "/dev/stdin" : batch->target;
    bool ok = text_read_lines(path, "batch file", take_line, &reader, err);

    map_clear(&reader.programs, NULL);
    return ok;
}

void batch_file_clear(struct batch_file *file)
{
    VEC_EACH (line, &file->lines)
        free(line->text);
    VEC_CLEAR(&file->lines);
    free(file->libpmix);
    free(file->advice);
}

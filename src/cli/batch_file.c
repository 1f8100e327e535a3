#include "cli/batch_file.h"

#include <errno.h>
#include <stdio.h>

#include "cli/destinations.h"
#include "cli/options/shell_syntax.h"
#include "lib/control/events.h"
#include "lib/placement/text.h"

struct reader {
    struct batch_file *file;
    const struct command *batch;
};

static bool take_line(void *ctx, size_t number, char *text, struct error *err)
{
    struct reader *reader = ctx;
    struct command line = {0};
    bool ok = command_parse_batch_line(reader->batch, text, &line, err);

    if (ok && line.job)
        ok = shell_syntax_check(text, line.job, &reader->file->advice, err) &&
             output_files_check(&line.output, err) && events_can_append(line.job->events, err);
    if (ok && line.job)
        VEC_PUSH(&reader->file->lines, (struct batch_line){.number = number, .text = xstrdup(text)});
    command_clear(&line);
    return ok;
}

bool batch_file_read(struct batch_file *file, const struct command *batch, struct error *err)
{
    struct reader reader = {.file = file, .batch = batch};
    const char *path = strcmp(batch->target, "-") == 0 ? "/dev/stdin" : batch->target;

    return text_read_lines(path, "batch file", take_line, &reader, err);
}

void batch_file_clear(struct batch_file *file)
{
    VEC_EACH (line, &file->lines)
        free(line->text);
    VEC_CLEAR(&file->lines);
    free(file->advice);
}

#include "cli/batch_job.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/os/files.h"

static bool make_results_dir(const char *dir, struct error *err)
{
    char *inside = xasprintf("%s/.", dir);
    bool made = file_make_parents(inside) && access(inside, W_OK | X_OK) == 0;

    if (!made)
        error_set(err, "cannot keep results in %s: %s", dir, strerror(errno));
    free(inside);
    return made;
}

bool batch_job_prepare(struct command *batch, struct error *err)
{
    struct output_style *style = &batch->output;

    if (!batch->results)
        return true;
    if (!*batch->results)
        return error_set(err, "--results: the path is empty");
    if (style->files[0] || style->files[1])
        return error_set(err, "--results and another option both name files for the output");
    char *dir = style_escape(batch->results);
    bool names_task = strstr(dir, "{}");
    for (size_t i = 0; i < COUNT_OF(style->files); i++)
        style->files[i] = xasprintf("%s%s/%%s", dir, names_task ? "" : "/{}");
    free(dir);
    return names_task || make_results_dir(batch->results, err);
}

/* Takes `text`. */
static void replace(char **field, char *text)
{
    free(*field);
    *field = text;
}

/* False if it has no {}. */
static bool fill(char **field, const char *label)
{
    bool has_mark = strstr(*field, "{}");

    if (has_mark)
        replace(field, batch_array_fill(*field, label));
    return has_mark;
}

/* "[0] " becomes "[TASK:0] ". A time alone is no tag. */
static void mark_tag(char **tag, const char *label)
{
    if (!*tag || fill(tag, label) || strcmp(*tag, "%t ") == 0)
        return;
    const char *bracket = strchr(*tag, '[');
    replace(tag, bracket ? xasprintf("%.*s[%s:%s", (int)(bracket - *tag), *tag, label, bracket + 1)
                         : xasprintf("[%s] %s", label, *tag));
}

static bool is_stream(const char *path)
{
    struct stat about;

    return starts_with(path, "/dev/std") || starts_with(path, "/dev/fd/") ||
           (stat(path, &about) == 0 && (S_ISCHR(about.st_mode) || S_ISFIFO(about.st_mode)));
}

/* Puts the task before the part of the name that tutti has chosen. False if the user has chosen all of it. */
static bool mark_ending(char **file, const char *label)
{
    static const char *const endings[] = {"/%g/rank.%R/%s", "/rank.%R/%s", ".%g.%R.out", ".%g.%R.err"};

    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        if (ends_with(*file, endings[i])) {
            replace(file, xasprintf("%.*s%c%s%s", (int)(strlen(*file) - strlen(endings[i])), *file,
                                    *endings[i], label, endings[i]));
            return true;
        }
    }
    return false;
}

/* False if the name stays as it is. Tasks share a file only if their own options spell out its name. */
static bool mark_file(const struct command *batch, const struct batch_tasks *tasks, char **file,
                      const char *label)
{
    if (fill(file, label))
        return true;
    if (!batch_tasks_inherits(batch, *file))
        return batch_tasks_share(tasks, *file) && mark_ending(file, label);
    if (is_stream(*file))
        return false;
    if (!mark_ending(file, label))
        replace(file, xasprintf("%s.%s", *file, label));
    return true;
}

static void separate_files(const struct command *batch, const struct batch_tasks *tasks,
                           struct output_style *style, const char *label)
{
    style->unshared = true;
    for (size_t i = 0; i < COUNT_OF(style->files); i++) {
        char **file = &style->files[i];

        if (!*file || mark_file(batch, tasks, file, label))
            continue;
        style->unshared &= !batch_tasks_inherits(batch, *file) && !batch_tasks_share(tasks, *file);
        style->appends = batch->resume; /* it may hold the output of a line that has succeeded */
    }
}

/* The options that stand before an array's command may have {} too. */
static void fill_options(JobSpec *spec, const char *label)
{
    for (size_t i = 0; i < spec->n_env_set; i++)
        fill(&spec->env_set[i], label);
    for (size_t i = 0; i < spec->n_preload_files; i++)
        fill(&spec->preload_files[i], label);
    if (strstr(spec->cwd, "{}") && access(spec->cwd, F_OK) < 0)
        fill(&spec->cwd, label);
}

bool batch_job_describe(const struct command *batch, const struct batch_tasks *tasks,
                        const struct batch_task *task, const char *file_label, struct command *job,
                        struct error *err)
{
    if (!command_parse_batch_line(batch, task->text, job, err))
        return false;
    if (task->array)
        fill_options(job->job, task->label);
    job->job->stdin_rank = -1;
    wire_set(&job->job->task, task->label);
    WIRE_APPEND(job->job, env_set, xasprintf("TUTTI_TASK=%u", task->number));
    mark_tag(&job->output.tag, task->label);
    mark_tag(&job->output.spawned_tag, task->label);
    separate_files(batch, tasks, &job->output, file_label);
    return true;
}

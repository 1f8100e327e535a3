#include "cli/slurm_query.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/buf.h"
#include "lib/base/map.h"
#include "lib/os/loop.h"
#include "lib/placement/text.h"
#include "tree/launch/slurm.h"

#define DIGITS "0123456789"
#define NO_TASK "4294967294" /* stands for the tasks of an array that were cancelled before they started */
#define END_STATES "COMPLETED|FAILED|CANCELLED|TIMEOUT|DEADLINE|OUT_OF_MEMORY|NODE_FAIL|BOOT_FAIL|PREEMPTED"

/* Closes `fd`. */
static char *take_text(int fd)
{
    struct buf text = {0};

    for (ssize_t got; (got = pread(fd, buf_reserve(&text, 4096), 4096, (off_t)text.size)) > 0;)
        buf_commit(&text, got);
    close(fd);
    return buf_take(&text);
}

/* As slurm_run_in_job(). The variables of an allocation that this command itself runs in are left out, since
 * they would be taken for options. */
static int capture(char *const *argv, char *texts[2])
{
    int files[] = {memfd_create("output", MFD_CLOEXEC), memfd_create("errors", MFD_CLOEXEC)};
    int status = W_EXITCODE(STATUS_NOT_FOUND, 0);
    posix_spawn_file_actions_t actions;
    struct strv env = {0};
    pid_t pid;

    if (files[0] < 0 || files[1] < 0)
        die_of_errno("make a file in memory");
    for (char **entry = environ; *entry; entry++)
        if (starts_with(*entry, "SLURM_CONF") || starts_with(*entry, "SLURM_CLUSTERS=") ||
            starts_with(*entry, "SLURM_JWT=") ||
            !(starts_with(*entry, "SLURM") || starts_with(*entry, "SRUN_") ||
              starts_with(*entry, "SCANCEL_")))
            strv_add(&env, *entry);
    strv_add(&env, "SLURM_TIME_FORMAT=%s");
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, files[0], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, files[1], STDERR_FILENO);
    signal(SIGCHLD, SIG_DFL);
    if (posix_spawnp(&pid, argv[0], &actions, NULL, argv, env.items) == 0)
        while (waitpid(pid, &status, 0) < 0 && errno == EINTR)
            continue;
    posix_spawn_file_actions_destroy(&actions);
    strv_clear(&env);
    texts[0] = take_text(files[0]);
    texts[1] = take_text(files[1]);
    return WIFEXITED(status) ? WEXITSTATUS(status) : STATUS_SIGNAL + WTERMSIG(status);
}

bool slurm_is_job_id(const char *text)
{
    size_t job = strspn(text, DIGITS), task = text[job] == '_' ? strspn(text + job + 1, DIGITS) : 0;

    return job > 0 && *text != '0' && !text[task ? job + 1 + task : job];
}

/* `exit_code` is CODE:SIGNAL. */
static void settle_end(struct slurm_job *job, const char *exit_code)
{
    char *rest;
    long code = strtol(exit_code, &rest, 10), signo = *rest == ':' ? strtol(rest + 1, NULL, 10) : 0;

    job->ended = text_is_one_of(job->state, END_STATES);
    if (text_is_one_of(job->state, "TIMEOUT|DEADLINE"))
        job->status = STATUS_TIMEOUT;
    else if (signo > 0 && signo < NSIG)
        job->status = STATUS_SIGNAL + (int)signo;
    else if (code || text_is_one_of(job->state, "COMPLETED"))
        job->status = (int)code;
    else
        job->status = text_is_one_of(job->state, "CANCELLED") ? STATUS_SIGNAL + SIGTERM : STATUS_TUTTI;
}

/* What follows the first `key` in one of scontrol's records, up to any of `ends`. The caller frees it. */
static char *value_of(const char *record, const char *key, const char *ends)
{
    const char *found = strstr(record, key), *value = found ? found + strlen(key) : "";

    return xstrndup(value, strcspn(value, ends));
}

static int64_t time_of(const char *record, const char *key)
{
    const char *found = strstr(record, key);

    return found ? strtoll(found + strlen(key), NULL, 10) * 1000 : 0;
}

static char *label_of(const char *record, const char *id)
{
    char *array = value_of(record, " ArrayJobId=", " \n"), *tasks = value_of(record, " ArrayTaskId=", " \n");

    if (strcmp(tasks, NO_TASK) == 0)
        memcpy(tasks, "*", sizeof "*");
    bool one = !tasks[strspn(tasks, DIGITS)];
    char *label = *array ? xasprintf(one ? "%s_%s" : "%s_[%s]", array, tasks) : xstrdup(id);

    free(array);
    free(tasks);
    return label;
}

/* A heterogeneous job has a record for each component, and its script runs in the first. */
static void read_record(const char *record, struct slurm_jobs *jobs)
{
    char *user = value_of(record, "\n   UserId=", " "), *offset = value_of(record, " HetJobOffset=", " \n");
    char *exit_code = value_of(record, " ExitCode=", " \n");
    const char *uid = strrchr(user, '(');

    if (uid && strtoul(uid + 1, NULL, 10) == getuid() && strtoul(offset, NULL, 10) == 0) {
        struct slurm_job job = {
            .id = value_of(record, "JobId=", " "),
            .state = value_of(record, "\n   JobState=", " "),
            .reason = value_of(record, " Reason=", " \n"),
            .host = value_of(record, "\n   BatchHost=", " \n"),
            .files = {value_of(record, "\n   StdOut=", "\n"), value_of(record, "\n   StdErr=", "\n")}};

        job.submitted_ms = time_of(record, " SubmitTime=");
        job.started_ms = time_of(record, " StartTime=");
        job.ended_ms = time_of(record, " EndTime=");
        job.label = label_of(record, job.id);
        settle_end(&job, exit_code);
        VEC_PUSH(&jobs->list, job);
    }
    free(user);
    free(offset);
    free(exit_code);
}

/* The controller forgets a job some minutes after its end. The accounting database, if there is one, does
 * not. */
static void ask_accounting(const char *id, struct slurm_jobs *jobs)
{
    char *user = xasprintf("--user=%u", getuid()), *texts[2];
    struct strv lines = {0};

    if (capture((char *[]){"sacct", "--noheader", "--parsable2", "--allocations", user,
                           "--format=JobID,JobIDRaw,ExitCode,State", "--jobs", (char *)id, NULL},
                texts) == 0)
        strv_split(&lines, texts[0], "\n");
    for (size_t i = 0; i < lines.count; i++) {
        struct strv words = {0};

        strv_split(&words, lines.items[i], "| "); /* a state may be "CANCELLED by 1000" */
        if (words.count >= 4 && text_is_one_of(words.items[3], END_STATES)) {
            struct slurm_job job = {xstrdup(words.items[0]),
                                    xstrdup(words.items[1]),
                                    xstrdup(words.items[3]),
                                    xstrdup(""),
                                    xstrdup(""),
                                    .files = {xstrdup(""), xstrdup("")}};

            settle_end(&job, words.items[2]);
            VEC_PUSH(&jobs->list, job);
        }
        strv_clear(&words);
    }
    strv_clear(&lines);
    free(texts[0]);
    free(texts[1]);
    free(user);
}

static int by_label(const void *left, const void *right)
{
    return strverscmp(((const struct slurm_job *)left)->label, ((const struct slurm_job *)right)->label);
}

enum slurm_answer slurm_query(const char *id, struct slurm_jobs *jobs, struct error *err)
{
    const char *settings = getenv("SLURM_CONF");
    char *texts[2];

    if (settings && access(settings, F_OK) != 0) /* scontrol would wait a minute for the file */
        return SLURM_ABSENT;
    int status = capture((char *[]){"scontrol", "show", "job", (char *)id, NULL}, texts);
    enum slurm_answer answer = SLURM_UNKNOWN_JOB;

    for (char *record = texts[0], *next; status == 0 && record; record = next) {
        if ((next = strstr(record, "\n\nJobId=")))
            *next++ = '\0';
        read_record(record, jobs);
    }
    if (status == STATUS_NOT_FOUND || strstr(texts[1], "Could not establish a configuration source")) {
        answer = SLURM_ABSENT;
    } else if (strstr(texts[1], "Invalid job id") || (status != 0 && strstr(texts[0], "not found"))) {
        ask_accounting(id, jobs);
    } else if (status != 0) {
        error_set(err, "cannot ask Slurm about job %s: %s", id, text_trim(texts[1]));
        answer = SLURM_FAILED;
    }
    free(texts[0]);
    free(texts[1]);
    if (jobs->list.count == 0)
        return answer;
    qsort(jobs->list.items, jobs->list.count, sizeof(struct slurm_job), by_label);
    return SLURM_FOUND;
}

bool slurm_cancel_pending(const char *id, struct error *err)
{
    /* With the filter, Slurm 22.05 takes one task's id for all of its array's pending tasks. */
    char *filter = strchr(id, '_') ? NULL : "--state=PENDING", *texts[2];
    bool ok = capture((char *[]){"scancel", (char *)id, filter, NULL}, texts) == 0 ||
              error_set(err, "cannot cancel Slurm job %s: %s", id, text_trim(texts[1]));

    free(texts[0]);
    free(texts[1]);
    return ok;
}

void slurm_jobs_clear(struct slurm_jobs *jobs)
{
    VEC_EACH (job, &jobs->list) {
        char *texts[] = {job->label, job->id,       job->state,   job->reason,
                         job->host,  job->files[0], job->files[1]};

        for (size_t i = 0; i < COUNT_OF(texts); i++)
            free(texts[i]);
    }
    VEC_CLEAR(&jobs->list);
}

int slurm_run_in_job(const struct slurm_job *job, const struct strv *words, char *texts[2])
{
    struct strv argv = {0};

    strv_split(&argv,
               "srun --quiet --overlap --nodes=1 --ntasks=1 --ntasks-per-node=1 --gres=none --mpi=none "
               "--input=none --export=ALL --chdir=/ --immediate=30 --job-name=tutti-watch",
               " ");
    strv_addf(&argv, "--jobid=%s", job->id);
    strv_addf(&argv, "--nodelist=%s", job->host);
    strv_extend(&argv, words->items, words->count);
    int status = capture(argv.items, texts);
    strv_clear(&argv);
    return status;
}

bool slurm_is_own_job(const char *id)
{
    return slurm_job_id() && strcmp(slurm_job_id(), id) == 0;
}

bool slurm_job_is(const struct slurm_job *job, const char *state)
{
    return strcmp(job->state, state) == 0;
}

bool slurm_refresh(const char *id, struct slurm_jobs *jobs)
{
    struct slurm_jobs now = {0}, outdated = {0};
    struct map known = {0};
    struct error ignored;
    enum slurm_answer answer = slurm_query(id, &now, &ignored);

    if (answer != SLURM_FOUND)
        return answer == SLURM_FAILED;
    VEC_EACH (job, &now.list)
        map_put_name(&known, job->label, &known);
    VEC_EACH (job, &jobs->list) {
        struct slurm_jobs *to = job->ended && !map_get_name(&known, job->label) ? &now : &outdated;

        VEC_PUSH(&to->list, *job);
    }
    map_clear(&known, NULL);
    slurm_jobs_clear(&outdated);
    VEC_CLEAR(&jobs->list);
    *jobs = now;
    return true;
}

/* Applies the rules of tuning_rules.h, by standing in for getenv() in the library that ranks preload.
 *
 * A variable beats a parameter file, and a launcher cannot know which files will count: a wrapper may load a
 * module, and Python picks its MPI at run time. So no variable is set. A rule is applied at the moment when
 * the MPI library asks for its variable, when all that the user has set is in place and the library can say
 * which files it has read. Scripts, child processes and nested launchers find the environment as the user
 * made it. */
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "hook/parameter_files.h"
#include "hook/tuning_rules.h"

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
/* What UCX 1.16 to 1.20 wait, whatever the other threads do. A thread that sleeps may wake. */
#define UCX_GRACE_FOR_SLEEPERS "5ms"

/* Before glibc 2.34, only programs that link libdl have these. */
#pragma weak dladdr
#pragma weak dlsym

enum {
    MAX_TEXT = 256,
    NAP_MS = 5,
    THREADS_SETTLE_MS = 150, /* OpenBLAS's spin for about 0.1 s after NumPy is imported */
};

struct decision {
    const struct tuning_rule *rule;
    char value[MAX_TEXT];   /* what is set so far */
    char refusal[MAX_TEXT]; /* why the rule is left out, or "" */
    bool is_set;
};

static const struct library {
    const char *file; /* how its name begins */
    bool (*read_files)(const char *library, setting_fn *take, void *ctx);
} libraries[] = {
    [TUNING_HWLOC] = {"libhwloc", NULL},
    [TUNING_MPICH] = {"libmpi", NULL}, /* it copies /etc/mpich.conf into the environment before it asks */
    [TUNING_OPEN_MPI] = {"libopen-pal", parameter_files_of_open_mpi},
    [TUNING_LIBFABRIC] = {"libfabric", parameter_files_of_libfabric},
    [TUNING_UCX] = {"libucs", parameter_files_of_ucx},
};

/* Null until the loader has relocated this library. Another's IFUNC resolver may call getenv() before that.
 */
static char ***volatile environment = &environ;
/* The one that ours hides: the C library's, or that of a tool which was preloaded after this library. */
static char *(*_Atomic next_getenv)(const char *name);

__attribute__((constructor)) static void find_next_getenv(void)
{
    if (dlsym)
        next_getenv = (char *(*)(const char *))dlsym(RTLD_NEXT, "getenv");
}

/* Calls nothing, since allocators and sanitizers ask for variables before they are ready themselves. */
static char *after_prefix(const char *text, const char *prefix)
{
    for (; *prefix; prefix++, text++)
        if (*text != *prefix)
            return NULL;
    return (char *)text;
}

/* Other libraries' constructors run before ours. */
static char *real_getenv(const char *name)
{
    if (next_getenv)
        return next_getenv(name);
    for (char **entry = *environment; *name && entry && *entry; entry++) {
        char *rest = after_prefix(*entry, name);

        if (rest && *rest == '=')
            return rest + 1;
    }
    return NULL;
}

static bool list_has(const char *list, const char *item, size_t length)
{
    for (; list && *list; list += *list == ',') {
        size_t each = strcspn(list, ",");

        if (each == length && strncmp(list, item, length) == 0)
            return true;
        list += each;
    }
    return false;
}

static bool is_chosen(const char *name)
{
    return list_has(real_getenv(TUNING_VARIABLE), name, strlen(name));
}

static void refuse(struct decision *decision, const char *subject, const char *why)
{
    if (!*decision->refusal)
        snprintf(decision->refusal, sizeof decision->refusal, "%.200s %.50s", subject, why);
}

static void take_setting(void *ctx, const char *variable, const char *value, bool fixed)
{
    struct decision *decision = ctx;
    const struct tuning_rule *rule = decision->rule;

    /* Open MPI's parameters have a second name, with their project's in it, which may win over the first. */
    if (fnmatch("OMPI_MCA_opal_*", variable, 0) == 0 || fnmatch("OMPI_MCA_ompi_*", variable, 0) == 0) {
        char first_name[MAX_TEXT];

        snprintf(first_name, sizeof first_name, "OMPI_MCA_%s", variable + strlen("OMPI_MCA_opal_"));
        take_setting(decision, first_name, value, true);
    }
    for (size_t i = 0; i < COUNT_OF(rule->yields_to) && rule->yields_to[i]; i++)
        if (fnmatch(rule->yields_to[i], variable, 0) == 0)
            refuse(decision, variable, "is set");
    if (strcmp(variable, rule->variable) != 0)
        return;
    decision->is_set = true;
    if (fixed || snprintf(decision->value, sizeof decision->value, "%s", value) >= MAX_TEXT)
        refuse(decision, variable, "is set");
}

static void take_environment(struct decision *decision)
{
    const char *given = real_getenv(decision->rule->variable);

    for (char **entry = environ; entry && *entry; entry++) {
        size_t length = strcspn(*entry, "=");
        char variable[MAX_TEXT];

        snprintf(variable, sizeof variable, "%.*s", (int)length, *entry);
        if ((*entry)[length])
            take_setting(decision, variable, *entry + length + 1, false);
    }
    if (given)
        take_setting(decision, decision->rule->variable, given, false);
}

/* Both lists begin with '^'. */
static void add_exclusions(struct decision *decision, const char *ours)
{
    char *list = decision->value;

    for (size_t length = 0; *ours++; ours += length) {
        size_t used = strlen(list);

        length = strcspn(ours, ",");
        if (!list_has(list + strspn(list, "^"), ours, length) &&
            snprintf(list + used, MAX_TEXT - used, ",%.*s", (int)length, ours) >= (int)(MAX_TEXT - used))
            refuse(decision, decision->rule->variable, "is too long");
    }
}

static bool is_asleep(int threads, const char *thread)
{
    char path[MAX_TEXT + sizeof "/stat"], text[MAX_TEXT] = "";

    snprintf(path, sizeof path, "%s/stat", thread);
    int fd = openat(threads, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    const char *name_end = read(fd, text, sizeof text - 1) > 0 ? strrchr(text, ')') : NULL;
    close(fd);
    return name_end && after_prefix(name_end, ") S");
}

/* Whether the caller's is the only thread that is awake. Sets whether any sleeps. */
static bool runs_alone(bool *has_sleepers)
{
    DIR *threads = opendir("/proc/self/task");
    unsigned awake = 0;

    if (!threads)
        return false;
    for (const struct dirent *entry; (entry = readdir(threads));) {
        if (entry->d_name[0] == '.')
            continue;
        if (is_asleep(dirfd(threads), entry->d_name))
            *has_sleepers = true;
        else
            awake++;
    }
    closedir(threads);
    return awake == 1;
}

/* UCX patches libc as it is loaded, right after it has read the variable. A thread in one of those calls is
 * running, or in an uninterruptible sleep. */
static void allow_for_threads(struct decision *decision)
{
    bool has_sleepers = false;

    for (int waited = 0; !runs_alone(&has_sleepers); waited += NAP_MS) {
        if (waited >= THREADS_SETTLE_MS) {
            refuse(decision, "another thread", "may be running");
            return;
        }
        poll(NULL, 0, NAP_MS);
    }
    if (has_sleepers)
        snprintf(decision->value, sizeof decision->value, UCX_GRACE_FOR_SLEEPERS);
}

/* False if the rule is not meant for the code at `caller`. */
static bool decide(struct decision *decision, const void *caller)
{
    const struct tuning_rule *rule = decision->rule;
    const struct library *library = &libraries[rule->kind];
    Dl_info asker;

    if (!dladdr || !dladdr(caller, &asker) || !after_prefix(basename(asker.dli_fname), library->file))
        return false;
    if (library->read_files && !library->read_files(asker.dli_fname, take_setting, decision))
        refuse(decision, "tutti", "cannot tell what the parameter files say");
    take_environment(decision);
    if (!decision->is_set)
        snprintf(decision->value, sizeof decision->value, "%s", rule->value);
    else if (rule->value[0] == '^' && decision->value[0] == '^')
        add_exclusions(decision, rule->value);
    else
        refuse(decision, rule->variable, "is set");
    if (rule->kind == TUNING_UCX && !*decision->refusal)
        allow_for_threads(decision);
    return true;
}

/* Only the rank knows the outcome, so the first one says it. */
static void tell(const struct decision *decision)
{
    static bool told[COUNT_OF(tuning_rules)];
    const struct tuning_rule *rule = decision->rule;
    const char *rank = real_getenv("TUTTI_RANK");

    if (told[rule - tuning_rules] || !is_chosen(TUNING_VERBOSE) || !rank || strcmp(rank, "0") != 0)
        return;
    told[rule - tuning_rules] = true;
    if (*decision->refusal)
        dprintf(STDERR_FILENO, "tutti: tuning: %s is left alone: %s\n", rule->variable, decision->refusal);
    else
        dprintf(STDERR_FILENO, "tutti: tuning: %s=%s: %s\n", rule->variable, decision->value, rule->reason);
}

/* Returns NULL if the rule is left out. */
static char *apply(const struct tuning_rule *rule, const void *caller)
{
    static char values[COUNT_OF(tuning_rules)][MAX_TEXT];
    struct decision decision = {.rule = rule};
    int saved_errno = errno;
    bool is_meant = decide(&decision, caller);

    if (is_meant)
        tell(&decision);
    errno = saved_errno;
    return !is_meant || *decision.refusal ? NULL
                                          : memcpy(values[rule - tuning_rules], decision.value, MAX_TEXT);
}

char *getenv(const char *name)
{
    if (!environment)
        return NULL;
    TUNING_RULES_EACH (rule) {
        const char *rest = after_prefix(name, rule->variable);
        char *tuned =
            rest && !*rest && is_chosen(rule->name) ? apply(rule, __builtin_return_address(0)) : NULL;

        if (tuned)
            return tuned;
    }
    return real_getenv(name);
}

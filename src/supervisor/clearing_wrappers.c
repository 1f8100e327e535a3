#include "supervisor/clearing_wrappers.h"

#include <sys/stat.h>

#include "hook/crash_hook.h"
#include "lib/os/program.h"
#include "lib/placement/text.h"
#include "supervisor/pmix/elf_deps.h"

enum {
    MAX_SCRIPT_SIZE = 32 << 10,
    MAX_WORDS = 3, /* that may name a script, as in "bash -e run.sh" */
};

static const struct {
    const char *commands, *words; /* one of the words comes after one of the commands; "": none need */
} wrappers[] = {
    {"env", "-i|-|--ignore-environment"},
    {"exec", "-c"},
    {"sudo|doas", ""},
    {"apptainer|singularity", "-e|--cleanenv|--containall"},
    {"bwrap", "--clearenv"},
    {"docker|podman", "run|exec"},
};

/* The index of the first word that runs with a cleared environment, or `count`. */
static size_t find_clearing(char *const *words, size_t count)
{
    for (size_t at = 0; at < count; at++) {
        for (size_t i = 0; i < COUNT_OF(wrappers); i++) {
            if (!text_is_one_of(basename(words[at]), wrappers[i].commands))
                continue;
            if (!*wrappers[i].words)
                return at + 1;
            for (size_t next = at + 1; next < count && next <= at + MAX_WORDS; next++)
                if (text_is_one_of(words[next], wrappers[i].words))
                    return next + 1;
        }
    }
    return count;
}

static char *locate(const struct script_command *command, const char *word)
{
    char *dirs = program_dirs("", env_get(command->env->items, command->env->count, "PATH"));
    struct failure ignored;
    char *file = program_find(word, dirs, command->directory, &ignored);

    free(dirs);
    return file;
}

/* The first of `words` that is an MPI program. It is only an operand if a command such as ldd comes first. */
static const char *find_mpi_program(const struct script_command *command, char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        char *file = *words[i] == '-' ? NULL : locate(command, words[i]);

        if (!file)
            continue;
        struct elf_deps libraries = elf_deps_find(file, command->env->items, command->env->count);
        bool is_mpi = libraries.mpi || libraries.open_mpi;
        bool passes_on = crash_hook_is_wrapper(file) || program_is_text(file) || ends_with(file, ".sif");

        elf_deps_clear(&libraries);
        free(file);
        if (is_mpi || !passes_on)
            return is_mpi ? words[i] : NULL;
    }
    return NULL;
}

/* A script's "$@" stands for the `count` words in `args`. */
static char *search_text(const struct script_command *command, const char *text, char *const *args,
                         size_t count)
{
    struct strv statements = {0};
    char *found = NULL;

    strv_split(&statements, text, "\n;&|");
    for (size_t i = 0; !found && i < statements.count; i++) {
        struct strv words = {0};

        statements.items[i][strcspn(statements.items[i], "#<>")] = '\0';
        strv_split(&words, statements.items[i], BLANKS "\"'()");
        if (words.count && text_is_one_of(words.items[words.count - 1], "$@|$*|${@}"))
            strv_extend(&words, args, count);
        size_t first = find_clearing(words.items, words.count);
        const char *program =
            first < words.count ? find_mpi_program(command, words.items + first, words.count - first) : NULL;

        found = program ? xstrdup(program) : NULL;
        strv_clear(&words);
    }
    strv_clear(&statements);
    return found;
}

static char *search_script(const struct script_command *command, const char *name, size_t next_word)
{
    char *path = *name == '/' ? xstrdup(name) : xasprintf("%s/%s", command->directory, name), *found = NULL;
    struct stat about;
    int fd = stat(path, &about) == 0 && S_ISREG(about.st_mode) && about.st_size < MAX_SCRIPT_SIZE
                 ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)
                 : -1;

    if (fd >= 0) {
        char *text = xcalloc(about.st_size + 1, 1);

        if (read(fd, text, about.st_size) > 0) /* a binary ends at its first NUL */
            found = search_text(command, text, command->argv + next_word, command->argc - next_word);
        free(text);
        close(fd);
    }
    free(path);
    return found;
}

char *clearing_wrappers_find(const struct script_command *command)
{
    char *line = strv_join(command->argv, command->argc, " ");
    char *found = search_text(command, line, NULL, 0);

    if (!found)
        found = search_script(command, command->program, 1);
    for (size_t i = 1;
         !found && i < command->argc && i < MAX_WORDS && crash_hook_is_wrapper(command->program); i++)
        found = search_script(command, command->argv[i], i + 1);
    free(line);
    return found;
}

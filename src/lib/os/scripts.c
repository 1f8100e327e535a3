#include "lib/os/scripts.h"

#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/buf.h"
#include "lib/base/map.h"

#define WORD_BREAKS " \t\r\"'`()<>|&=:,\\"

enum {
    MAX_LOOKUPS = 3000,
    MAX_SCRIPTS = 100,
    MAX_DIRS = 32,
    MAX_SCRIPT_SIZE = 256 << 10,
};

struct search {
    const char *const *wanted;
    const struct strv *env;
    struct strv dirs;         /* where a relative name or a module may be: every directory met so far */
    struct strv path;         /* PATH */
    struct map modes;         /* by path: each is looked up once */
    struct map read;          /* the paths that have been opened */
    struct strv paths, texts; /* of the scripts, in the order in which they were found */
    bool found;
};

static bool is_over(const struct search *search)
{
    return search->found || search->modes.count >= MAX_LOOKUPS || search->paths.count >= MAX_SCRIPTS;
}

static const char *variable(const struct search *search, const char *name)
{
    const char *value = env_get(search->env->items, search->env->count, name);

    return value ? value : "";
}

/* 0 if there is no such file. */
static mode_t mode_of(struct search *search, const char *path)
{
    mode_t *mode = map_get_name(&search->modes, path);
    struct stat about;

    if (!mode) {
        mode = xmalloc(sizeof *mode);
        *mode = !is_over(search) && stat(path, &about) == 0 ? about.st_mode : 0;
        map_put_name(&search->modes, path, mode);
    }
    return *mode;
}

static char *dir_of(const char *path)
{
    return xstrndup(path, basename(path) > path ? basename(path) - path - 1 : 0);
}

static void add_dir(struct search *search, const char *dir)
{
    for (size_t i = 0; i < search->dirs.count; i++)
        if (strcmp(search->dirs.items[i], dir) == 0)
            return;
    if (search->dirs.count < MAX_DIRS)
        strv_add(&search->dirs, dir);
}

/* Those of a Python installation or virtual environment, where `bin` holds its programs. */
static void add_package_dirs(struct search *search, const char *bin)
{
    char *pattern = xasprintf("%s/../{,local/}lib/python3*/{site,dist}-packages", bin);
    glob_t dirs = {0};

    if (!map_put_name(&search->read, pattern, search) && glob(pattern, GLOB_BRACE, NULL, &dirs) == 0)
        for (size_t i = 0; i < dirs.gl_pathc; i++)
            add_dir(search, dirs.gl_pathv[i]);
    globfree(&dirs);
    free(pattern);
}

static void check_text(struct search *search, const char *text)
{
    for (const char *const *wanted = search->wanted; *wanted; wanted++)
        search->found |= strstr(text, *wanted) != NULL;
}

/* Checks a file's text, and keeps it for follow_script(). A binary shows by a NUL among its first bytes. */
static void read_script(struct search *search, const char *path)
{
    if (!S_ISREG(mode_of(search, path)) || map_put_name(&search->read, path, search))
        return;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct buf text = {0};
    char start[16];

    if (fd < 0)
        return;
    ssize_t size = pread(fd, start, sizeof start, 0);
    if (size > 0 && !memchr(start, 0, size) &&
        (size = read(fd, buf_reserve(&text, MAX_SCRIPT_SIZE), MAX_SCRIPT_SIZE)) > 0) {
        buf_commit(&text, size);
        check_text(search, text.data);
        strv_add(&search->paths, path);
        strv_add(&search->texts, text.data);
    }
    buf_clear(&text);
    close(fd);
}

/* Reads a/__init__.py and a/b.py for "a.b". Returns whether `dir` has its first part. */
static bool read_module(struct search *search, const char *dir, const char *name)
{
    struct strv parts = {0}, files = {0};
    struct buf path = {0};
    size_t depth = 0;

    strv_split(&parts, name, ".");
    buf_puts(&path, dir);
    for (; depth < parts.count; depth++) {
        buf_printf(&path, "/%s", parts.items[depth]);
        bool package = S_ISDIR(mode_of(search, path.data));

        strv_addf(&files, package ? "%s/__init__.py" : "%s.py", path.data);
        if (!package)
            break;
    }
    for (size_t i = 0; i < files.count; i++)
        read_script(search, files.items[i]);
    bool found = files.count && mode_of(search, files.items[0]);
    strv_clear(&parts);
    strv_clear(&files);
    buf_clear(&path);
    return found;
}

/* `here` is the directory of the file that imports it. */
static void follow_module(struct search *search, const char *here, const char *name)
{
    if (*name == '.') {
        char *dir = xasprintf(name[1] == '.' ? "%s/.." : "%s", here);

        read_module(search, dir, name);
        free(dir);
        return;
    }
    for (size_t i = 0; i < search->dirs.count; i++)
        if (read_module(search, search->dirs.items[i], name))
            return;
}

/* `words` are "import a b", "from a import b c" or "-m a", and what else is left of the statement. */
static void follow_import(struct search *search, const char *here, char *const *words, size_t count)
{
    struct strv names = {0};

    if (strcmp(words[0], "import") == 0)
        strv_extend(&names, words + 1, count - 1);
    else if (strcmp(words[0], "-m") == 0 && count > 1)
        strv_addf(&names, "%s.__main__", words[1]);
    else if (strcmp(words[0], "from") == 0 && count > 2 && strcmp(words[2], "import") == 0)
        for (size_t i = 2; i < count; i++) /* "a.import" is no module, and so stands for "a" alone */
            strv_addf(&names, ends_with(words[1], ".") ? "%s%s" : "%s.%s", words[1], words[i]);
    for (size_t i = 0; i < names.count; i++)
        follow_module(search, here, names.items[i]);
    strv_clear(&names);
}

static bool is_python(const char *word)
{
    const char *name = basename(word);

    return starts_with(name, "python") && !name[6 + strspn(name + 6, "0123456789.")];
}

static bool runs_scripts(const char *word)
{
    static const char *const names[] = {"sh", "bash", "dash", "ksh", "zsh", "csh", "tcsh", "source", "."};

    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(basename(word), names[i]) == 0)
            return true;
    return is_python(word);
}

/* Data files are not opened. `interpreted`: an interpreter comes before it. Returns whether it exists. */
static bool follow_path(struct search *search, const char *path, bool interpreted)
{
    mode_t mode = mode_of(search, path);
    char *dir = dir_of(path);
    size_t scripts = search->paths.count;

    if (S_ISDIR(mode))
        add_dir(search, path);
    else if (mode && (is_python(path) || ends_with(path, "/bin/activate")))
        add_package_dirs(search, dir);
    else if (interpreted || mode & S_IXUSR || ends_with(path, ".py") || ends_with(path, ".sh"))
        read_script(search, path);
    if (search->paths.count > scripts)
        add_dir(search, dir);
    free(dir);
    return mode != 0;
}

static bool follow_in(struct search *search, const struct strv *dirs, const char *name, bool interpreted)
{
    bool found = false;

    for (size_t i = 0; i < dirs->count && !found; i++) {
        char *path = xasprintf("%s/%s", dirs->items[i], name);

        found = follow_path(search, path, interpreted);
        free(path);
    }
    return found;
}

/* Replaces a leading ~, $NAME or ${NAME}. A script's own variable leaves nothing, so "$HERE/a" gives "/a". */
static char *expand(const struct search *search, const char *word)
{
    if (starts_with(word, "~/"))
        return xasprintf("%s%s", variable(search, "HOME"), word + 1);
    if (*word != '$')
        return xstrdup(word);
    const char *start = word + strspn(word, "${"), *end = start + strcspn(start, "}/");
    char *name = xstrndup(start, end - start);
    char *expanded = xasprintf("%s%s", variable(search, name), end + (*end == '}'));

    free(name);
    return expanded;
}

static void follow_word(struct search *search, const char *word, bool interpreted)
{
    char *name = expand(search, word);

    /* What looks like an absolute path may be the end of one whose beginning is computed. */
    if (*name && !(*name == '/' && follow_path(search, name, interpreted)) &&
        !follow_in(search, &search->dirs, name, interpreted) && !strchr(name, '/'))
        follow_in(search, &search->path, name, interpreted);
    free(name);
}

/* A shell's statement may hold Python too, after -c or in a here-document. */
static void follow_statement(struct search *search, const char *here, const char *statement)
{
    struct strv words = {0};
    bool interpreted = false;

    strv_split(&words, statement, WORD_BREAKS);
    for (size_t i = 0; i < words.count && *words.items[i] != '#' && !is_over(search); i++) {
        follow_import(search, here, words.items + i, words.count - i);
        if (*words.items[i] == '-')
            continue;
        follow_word(search, words.items[i], interpreted);
        interpreted = runs_scripts(words.items[i]);
    }
    strv_clear(&words);
}

static void follow_text(struct search *search, const char *here, const char *text, bool python)
{
    struct strv statements = {0};

    strv_split(&statements, text, "\n;");
    for (size_t i = 0; i < statements.count && !is_over(search); i++) {
        const char *statement = statements.items[i] + strspn(statements.items[i], " \t");
        struct strv words = {0};

        if (starts_with(statement, "#!")) {
            follow_statement(search, here, statement + 2);
        } else if (!python) {
            follow_statement(search, here, statement);
        } else if (starts_with(statement, "import ") || starts_with(statement, "from ")) {
            strv_split(&words, statement, WORD_BREAKS);
            follow_import(search, here, words.items, words.count);
            strv_clear(&words);
        }
    }
    strv_clear(&statements);
}

static void follow_script(struct search *search, size_t index)
{
    const char *path = search->paths.items[index], *text = search->texts.items[index];
    bool python = ends_with(path, ".py") ||
                  (starts_with(text, "#!") && memmem(text, strcspn(text, "\n"), "python", strlen("python")));
    char *here = dir_of(path);

    follow_text(search, here, text, python);
    free(here);
}

bool scripts_mention(const struct script_command *command, const char *const *texts)
{
    struct search search = {.wanted = texts, .env = command->env};
    char *line = strv_join(command->argv, command->argc, " ");

    strv_add(&search.dirs, command->directory);
    strv_split(&search.dirs, variable(&search, "PYTHONPATH"), ":");
    strv_split(&search.path, variable(&search, "PATH"), ":");
    check_text(&search, line);
    follow_path(&search, command->program, true);
    for (size_t i = 1; i < command->argc; i++) /* a name with a space is one word here, and only here */
        if (strchr(command->argv[i], ' ') && !is_over(&search))
            follow_word(&search, command->argv[i], runs_scripts(command->argv[i - 1]));
    if (command->argc > 1)
        follow_text(&search, command->directory, line, false);
    for (size_t i = 0; i < search.paths.count && !is_over(&search); i++)
        follow_script(&search, i);
    free(line);
    strv_clear(&search.dirs);
    strv_clear(&search.path);
    strv_clear(&search.paths);
    strv_clear(&search.texts);
    map_clear(&search.modes, free);
    map_clear(&search.read, NULL);
    return search.found;
}

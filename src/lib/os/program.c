#include "lib/os/program.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "lib/base/strv.h"

#define DEFAULT_PATH "/usr/local/bin:/usr/bin:/bin"

enum {
    FIRST_BYTES = 256
};

/* 0 if the file is of that type and this user may execute or enter it. */
static int usable(const char *path, mode_t type)
{
    struct stat status;

    if (stat(path, &status) != 0)
        return errno;
    if ((status.st_mode & S_IFMT) != type)
        return type == S_IFDIR ? ENOTDIR : S_ISDIR(status.st_mode) ? EISDIR : EACCES;
    return access(path, X_OK) == 0 ? 0 : errno;
}

char *program_directory(const char *start, const char *wdir)
{
    if (!*wdir)
        return xstrdup(start);
    char *path = *wdir == '/' ? xstrdup(wdir) : xasprintf("%s/%s", start, wdir);
    char *plain = strstr(path, "/.") ? realpath(path, NULL) : NULL; /* for PWD */

    if (plain)
        free(path);
    return plain ? plain : path;
}

char *program_dirs(const char *first, const char *path)
{
    return xasprintf("%s%s%s", first, *first ? ":" : "", path ? path : DEFAULT_PATH);
}

bool program_check_directory(const char *directory, struct failure *failure)
{
    int errnum = usable(directory, S_IFDIR);

    if (!errnum)
        return true;
    failure->status = STATUS_TUTTI;
    error_set(&failure->error, "cannot enter the directory '%s': %s", directory, strerror(errnum));
    return error_hint(&failure->error, "every host needs it: check the path, or choose another with --wdir");
}

static char *path_from(const char *directory, const char *name)
{
    while (starts_with(name, "./"))
        name += 1 + strspn(name + 1, "/");
    return name[0] == '/' ? xstrdup(name) : xasprintf("%s/%s", strcmp(directory, "/") ? directory : "", name);
}

/* Returns the first match that can run; else sets `*refused` to the first that exists, if any. */
static char *search(const char *name, const char *dirs, const char *directory, char **refused)
{
    for (const char *dir = dirs;; dir += strcspn(dir, ":") + (strchr(dir, ':') != NULL)) {
        int length = (int)strcspn(dir, ":");
        char *relative = xasprintf("%.*s%s%s", length, dir, length ? "/" : "", name);
        char *file = path_from(directory, relative);
        int errnum = usable(file, S_IFREG);

        free(relative);
        if (!errnum)
            return file;
        if (errnum == EACCES && !*refused && access(file, F_OK) == 0)
            *refused = file;
        else
            free(file);
        if (!*dir) /* the empty end of the list has stood for the directory */
            return NULL;
    }
}

char *program_find(const char *name, const char *dirs, const char *directory, struct failure *failure)
{
    char *refused = NULL, *file;

    if (strchr(name, '/')) {
        file = path_from(directory, name);
        int errnum = usable(file, S_IFREG);
        if (!errnum)
            return file;
        program_explain(name, file, errnum, failure);
        free(file);
        return NULL;
    }
    file = search(name, dirs, directory, &refused);
    if (!file && refused) {
        program_explain(name, refused, EACCES, failure);
    } else if (!file) {
        failure->status = STATUS_NOT_FOUND;
        failure->missing = true;
        error_set(&failure->error, "cannot run '%s': not found in PATH or in the working directory", name);
        error_hint(&failure->error, "check the name, load its module, or give its full path");
    }
    free(refused);
    return file;
}

static size_t read_beginning(const char *file, char text[FIRST_BYTES])
{
    int fd = open(file, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd >= 0 ? read(fd, text, FIRST_BYTES - 1) : 0;

    if (fd >= 0)
        close(fd);
    size = size > 0 ? size : 0;
    text[size] = '\0';
    return size;
}

bool program_is_text(const char *file)
{
    char text[FIRST_BYTES];
    size_t size = read_beginning(file, text), line = strcspn(text, "\n");

    return (line == size || text[line] == '\n') && !starts_with(text, "\177ELF");
}

static bool explain_carriage_return(const char *name, struct error *err)
{
    error_set(err, "cannot run '%s': its first line ends in a carriage return", name);
    return error_hint(err, "convert its Windows line ends, for example with dos2unix");
}

bool program_check_script(const char *name, const char *file, struct failure *failure)
{
    char text[FIRST_BYTES];

    read_beginning(file, text);
    text[strcspn(text, "\n")] = '\0';
    /* With -S, env takes a carriage return for a blank. */
    if (!starts_with(text, "#!") || !ends_with(text, "\r") || !strstr(text, "/env ") || strstr(text, " -"))
        return true;
    *failure = (struct failure){.status = STATUS_NOT_FOUND};
    return explain_carriage_return(name, &failure->error);
}

/* exec says "no such file" of a file that exists. */
static void explain_interpreter(const char *name, const char *file, struct error *err)
{
    char text[FIRST_BYTES];

    read_beginning(file, text);
    if (!starts_with(text, "#!")) {
        error_set(err, "cannot run '%s': its dynamic loader is missing", name);
        error_hint(err, "it was built for another system; rebuild it for this one");
        return;
    }
    const char *interpreter = text + 2 + strspn(text + 2, " \t");
    int length = (int)strcspn(interpreter, " \t\r\n");
    if (interpreter[length] == '\r') {
        explain_carriage_return(name, err);
    } else {
        error_set(err, "cannot run '%s': its interpreter '%.*s' is missing", name, length, interpreter);
        error_hint(err, "install that, or correct the script's first line");
    }
}

/* For a file without the right to execute it. */
static const char *advise_on_plain_file(const char *name)
{
    static const char *const sources[] = {".c", ".cc", ".cpp", ".cxx", ".cu", ".f", ".F", ".f90", ".F90"};

    for (size_t i = 0; i < COUNT_OF(sources); i++)
        if (ends_with(name, sources[i]))
            return "compile it first, as with mpicc, and run the result";
    return ends_with(name, ".py") ? "put python before it; or give it a #! line, and chmod +x"
                                  : "make it so with chmod +x";
}

void program_explain(const char *name, const char *file, int errnum, struct failure *failure)
{
    struct error *err = &failure->error;
    struct statvfs system;
    bool exists = access(file, F_OK) == 0;

    failure->status = errnum == ENOENT || errnum == ENOTDIR ? STATUS_NOT_FOUND : STATUS_NOT_EXECUTABLE;
    failure->missing = failure->status == STATUS_NOT_FOUND && !exists;
    error_set(err, "cannot run '%s': %s", name, strerror(errnum));
    if (errnum == ENOENT && exists) {
        explain_interpreter(name, file, err);
    } else if (failure->status == STATUS_NOT_FOUND) {
        error_hint(err, "check the path%s%.400s", *name == '/' ? "" : ", which leads to ",
                   *name == '/' ? "" : file);
    } else if (errnum == EACCES && statvfs(file, &system) == 0 && (system.f_flag & ST_NOEXEC)) {
        error_hint(err, "its file system is mounted noexec; move it, or for a preloaded one change TMPDIR");
    } else if (errnum == EACCES && exists && access(file, X_OK) != 0) {
        error_set(err, "cannot run '%s': it is not executable (permission denied)", name);
        error_hint(err, "%s", advise_on_plain_file(name));
    } else if (errnum == ENOEXEC) {
        error_hint(err, "it is not a program for this kind of machine");
    } else if (errnum == E2BIG) {
        error_hint(err, "shorten the arguments or the environment, or raise the stack limit (ulimit -s)");
    } else if (errnum == ETXTBSY) {
        error_hint(err, "wait until it has been written");
    }
}

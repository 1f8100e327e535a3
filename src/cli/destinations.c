#include "cli/destinations.h"

#include <errno.h>
#include <unistd.h>

#include "lib/base/strv.h"
#include "lib/os/files.h"

static bool is_program(const char *beginning)
{
    return starts_with(beginning, "#!") || starts_with(beginning, "\177ELF");
}

/* Output can look like anything, even like a script, but tutti never makes it executable. */
bool output_files_check(const struct output_style *style, struct error *err)
{
    bool ok = true;

    for (uint32_t i = 0; ok && i < COUNT_OF(style->files); i++) {
        struct origin first_rank = {.size = 1, .ordinal = 1, .stream = i + 1, .host = ""};
        char *path = style->files[i] ? style_expand(style->files[i], &first_rank) : NULL;

        if (path && access(path, X_OK) == 0 && file_is(path, is_program))
            ok = error_set(err, "cannot write output to %s: it is a program", path);
        free(path);
    }
    return ok;
}

/* tutti's own, or one that PRRTE has left, such as "prte-n1-77@0.0;tcp://10.0.0.1:4000". */
static bool is_uri(const char *beginning)
{
    return starts_with(beginning, "tutti://") || starts_with(beginning + strcspn(beginning, "; \n"), ";tcp");
}

static int uri_stream(const char *path)
{
    return strcmp(path, "-") == 0 ? STDOUT_FILENO : strcmp(path, "+") == 0 ? STDERR_FILENO : -1;
}

static bool explain_failure(const char *path, struct error *err)
{
    return error_set(err, "cannot write %s: %s", path,
                     errno == EEXIST ? "the file exists and holds no pool's address" : strerror(errno));
}

bool uri_file_check(const char *path, struct error *err)
{
    return uri_stream(path) >= 0 || file_can_save(path, is_uri) || explain_failure(path, err);
}

bool uri_file_save(const char *path, const char *pool_name, struct error *err)
{
    char *line = xasprintf("tutti://%s\n", pool_name);
    int fd = uri_stream(path);
    bool saved = (fd < 0 ? file_save(path, is_uri, line) : write_all(fd, line, strlen(line))) ||
                 explain_failure(path, err);

    free(line);
    return saved;
}

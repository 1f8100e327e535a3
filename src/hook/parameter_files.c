#include "hook/parameter_files.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Before glibc 2.34, only programs that link libdl have these. Open MPI does. */
#pragma weak dlclose
#pragma weak dlopen
#pragma weak dlsym

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

enum {
    MAX_NAME = 256
};

/* Functions of libopen-pal, which are the same from Open MPI 2 to 6. */
struct open_mpi {
    int (*find)(const char *name, int *index);
    int (*get_value)(int index, const void *storage, void *source, const char **file);
    int (*parse)(const char *file, void (*take)(const char *key, const char *value));
};

/* Open MPI's parser passes nothing on to its callback. */
static struct {
    setting_fn *take;
    void *ctx;
    bool fixed;
} parsing;

static bool find_open_mpi(const char *path, struct open_mpi *library)
{
    void *handle = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);

    if (!handle)
        return false;
    library->find = dlsym(handle, "mca_base_var_find_by_name");
    library->get_value = dlsym(handle, "mca_base_var_get_value");
    library->parse = dlsym(handle, "opal_util_keyval_parse");
    dlclose(handle);
    return library->find && library->get_value && library->parse;
}

static const char *text_parameter(const struct open_mpi *library, const char *name)
{
    const char **storage = NULL;
    int index;

    if (library->find(name, &index) != 0 || library->get_value(index, &storage, NULL, NULL) != 0)
        return NULL;
    return storage ? *storage : NULL;
}

static void take_parameter(const char *key, const char *value)
{
    char variable[MAX_NAME];

    snprintf(variable, sizeof variable, "OMPI_MCA_%s", key);
    parsing.take(parsing.ctx, variable, value ? value : "", parsing.fixed);
}

/* Not so a pipe, which has given its text to the library. */
static bool can_read_again(const char *path)
{
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

    if (fd < 0)
        return true;
    bool seeks = lseek(fd, 0, SEEK_CUR) >= 0;
    close(fd);
    return seeks;
}

/* The first file wins. Open MPI puts a colon after those that it adds itself, as for ULFM. */
static bool parse_last_to_first(const struct open_mpi *library, const char *files)
{
    size_t length = strcspn(files, ",:");
    char path[length + 1];

    memcpy(path, files, length);
    path[length] = '\0';
    if (!can_read_again(path) || (files[length] && !parse_last_to_first(library, files + length + 1)))
        return false;
    library->parse(path, take_parameter);
    return true;
}

/* A colon may also be part of a path, and then the list cannot be taken apart. */
static bool has_colon_in_path(const char *files)
{
    for (const char *colon = files; (colon = strchr(colon, ':')); colon++)
        if (colon[1] != '/')
            return true;
    return false;
}

bool parameter_files_of_open_mpi(const char *path, setting_fn *take, void *ctx)
{
    struct open_mpi library;

    if (!find_open_mpi(path, &library))
        return false;
    const char *files = text_parameter(&library, "mca_base_param_files");
    const char *override = text_parameter(&library, "mca_base_override_param_file");

    /* Versions differ in where the files of -am and --tune rank. */
    if (!files || has_colon_in_path(files) || !override ||
        text_parameter(&library, "mca_base_param_file_prefix") ||
        text_parameter(&library, "mca_base_envar_file_prefix"))
        return false;
    if (strcmp(files, "none") == 0)
        return true;
    parsing.take = take;
    parsing.ctx = ctx;
    parsing.fixed = false;
    if (!parse_last_to_first(&library, files))
        return false;
    parsing.fixed = true;
    library.parse(override, take_parameter);
    return true;
}

/* Lines of NAME=VALUE, in the file whose path is `length` bytes of `start` and then `rest`. */
static void read_names(const char *start, size_t length, const char *rest, setting_fn *take, void *ctx)
{
    char path[PATH_MAX], line[MAX_NAME];

    snprintf(path, sizeof path, "%.*s%s", (int)length, start, rest);
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    while (fgets(line, sizeof line, file)) {
        char *variable = line + strspn(line, " \t" BYTE_ORDER_MARK);

        variable[strcspn(variable, "=: \t\r\n")] = '\0';
        take(ctx, variable, "", true);
    }
    fclose(file);
}

/* The path of the site's file is compiled in, and no function gives it away. So this tries each text in the
 * library that has that path's `ending`, with `rest` after it. */
static bool read_site_file(const char *library, const char *ending, const char *rest, setting_fn *take,
                           void *ctx)
{
    int fd = open(library, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return false;
    size_t size = lseek(fd, 0, SEEK_END);
    char *image = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    close(fd);
    if (image == MAP_FAILED)
        return false;
    for (char *at = image; (at = memmem(at, image + size - at, ending, strlen(ending) + 1)); at++) {
        const char *text = at;

        while (text > image && text[-1])
            text--;
        read_names(text, strlen(text), rest, take, ctx);
    }
    munmap(image, size);
    return true;
}

bool parameter_files_of_libfabric(const char *library, setting_fn *take, void *ctx)
{
    return read_site_file(library, "libfabric.conf", "", take, ctx);
}

/* As ucs_config_parse_config_files() finds them. */
bool parameter_files_of_ucx(const char *library, setting_fn *take, void *ctx)
{
    const char *dirs[] = {getenv("HOME"), getenv("UCX_CONFIG_DIR"), "."};

    read_names(library, basename(library) - library, "../etc/ucx/ucx.conf", take, ctx);
    for (size_t i = 0; i < sizeof dirs / sizeof *dirs; i++)
        if (dirs[i])
            read_names(dirs[i], strlen(dirs[i]), "/ucx.conf", take, ctx);
    return read_site_file(library, "/ucx", "/ucx.conf", take, ctx);
}

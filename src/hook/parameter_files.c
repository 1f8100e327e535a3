#include "hook/parameter_files.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Before glibc 2.34, only programs that link libdl have these. */
#pragma weak dladdr
#pragma weak dlclose
#pragma weak dlopen
#pragma weak dlsym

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

/* False for any other library, even one that links it. */
static bool find_open_mpi(const void *code, struct open_mpi *library)
{
    Dl_info caller, owner;
    void *handle = dladdr && dladdr(code, &caller) ? dlopen(caller.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;

    if (!handle)
        return false;
    library->find = dlsym(handle, "mca_base_var_find_by_name");
    library->get_value = dlsym(handle, "mca_base_var_get_value");
    library->parse = dlsym(handle, "opal_util_keyval_parse");
    dlclose(handle);
    return library->find && library->get_value && library->parse && dladdr(library->find, &owner) &&
           owner.dli_fbase == caller.dli_fbase;
}

static const char *text_parameter(const struct open_mpi *library, const char *name)
{
    const char **storage = NULL;
    int index;

    if (library->find(name, &index) != 0 || library->get_value(index, &storage, NULL, NULL) != 0)
        return NULL;
    return storage ? *storage : NULL;
}

/* A parameter has a second name, which begins with that of its project and may win over the first. */
static void take_parameter(const char *key, const char *value)
{
    bool is_long = strncmp(key, "opal_", 5) == 0 || strncmp(key, "ompi_", 5) == 0;
    char variable[MAX_NAME];

    snprintf(variable, sizeof variable, "OMPI_MCA_%s", key);
    parsing.take(parsing.ctx, variable, value ? value : "", parsing.fixed);
    if (is_long) {
        snprintf(variable, sizeof variable, "OMPI_MCA_%s", key + 5);
        parsing.take(parsing.ctx, variable, value ? value : "", true);
    }
}

/* The first file wins. Open MPI puts a colon after those that it adds itself, as for ULFM. */
static void parse_last_to_first(const struct open_mpi *library, const char *files)
{
    size_t length = strcspn(files, ",:");
    char path[length + 1];

    if (files[length])
        parse_last_to_first(library, files + length + 1);
    memcpy(path, files, length);
    path[length] = '\0';
    library->parse(path, take_parameter);
}

/* A colon may also be part of a path, and then the list cannot be taken apart. */
static bool has_colon_in_path(const char *files)
{
    for (const char *colon = files; (colon = strchr(colon, ':')); colon++)
        if (colon[1] != '/')
            return true;
    return false;
}

bool parameter_files_of_open_mpi(const void *code, setting_fn *take, void *ctx)
{
    struct open_mpi library;

    if (!find_open_mpi(code, &library))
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
    parse_last_to_first(&library, files);
    parsing.fixed = true;
    library.parse(override, take_parameter);
    return true;
}

static void read_ucx_file(const char *dir, int dir_length, const char *name, setting_fn *take, void *ctx)
{
    char path[PATH_MAX], line[MAX_NAME];

    snprintf(path, sizeof path, "%.*s/%s", dir_length, dir, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    while (fgets(line, sizeof line, file)) {
        char *variable =
            line + strspn(line, " \t\xEF\xBB\xBF"); /* the file may begin with a byte order mark */

        variable[strcspn(variable, "=: \t\r\n")] = '\0';
        take(ctx, variable, "", false);
    }
    fclose(file);
}

/* The site's directory, SYSCONFDIR/ucx, is compiled in, and no function gives it away. So this tries every
 * text in the library that ends like that. */
static bool read_ucx_site_file(const char *library, setting_fn *take, void *ctx)
{
    static const char ending[] = "/ucx";
    int fd = open(library, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return false;
    size_t size = lseek(fd, 0, SEEK_END);
    char *image = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    close(fd);
    if (image == MAP_FAILED)
        return false;
    for (char *at = image; (at = memmem(at, image + size - at, ending, sizeof ending)); at++) {
        const char *dir = at;

        while (dir > image && dir[-1])
            dir--;
        read_ucx_file(dir, (int)strlen(dir), "ucx.conf", take, ctx);
    }
    munmap(image, size);
    return true;
}

/* As ucs_config_parse_config_files() finds them. */
bool parameter_files_of_ucx(const void *code, setting_fn *take, void *ctx)
{
    const char *dirs[] = {getenv("HOME"), getenv("UCX_CONFIG_DIR"), "."};
    Dl_info library;
    const char *name = dladdr && dladdr(code, &library) ? strrchr(library.dli_fname, '/') : NULL;

    if (!name || strncmp(name, "/libucs", strlen("/libucs")) != 0 ||
        !read_ucx_site_file(library.dli_fname, take, ctx))
        return false;
    read_ucx_file(library.dli_fname, (int)(name - library.dli_fname), "../etc/ucx/ucx.conf", take, ctx);
    for (size_t i = 0; i < sizeof dirs / sizeof *dirs; i++)
        if (dirs[i])
            read_ucx_file(dirs[i], (int)strlen(dirs[i]), "ucx.conf", take, ctx);
    return true;
}

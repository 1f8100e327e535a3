#include "supervisor/pmix/elf_deps.h"

#include <stdio.h>
#include <unistd.h>

#include "lib/base/buf.h"
#include "lib/base/map.h"
#include "lib/base/vec.h"
#include "lib/os/procfs.h"
#include "supervisor/pmix/elf.h"

enum {
    MAX_OBJECTS = 1000
};

struct object {
    char *path;
    struct dynamic dynamic;
    size_t needed_by; /* an index; the program's own is 0 */
};

/* The loader's walk: breadth first, each name once. */
struct walk {
    VEC(struct object) objects;
    struct map seen;
    const char *library_path;
    struct image cache;
};

/* These lead to no MPI. */
static bool is_runtime(const char *soname)
{
    static const char *const names[] = {"libc.so",     "libm.so",      "libdl.so",    "librt.so",  "ld-linux",
                                        "libpthread.", "libstdc++.so", "libgcc_s.so", "libutil.so"};

    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (starts_with(soname, names[i]))
            return true;
    return false;
}

static void put_origin(struct buf *path, const char *owner)
{
    char *real = realpath(owner, NULL);

    if (real)
        buf_add(path, real, strrchr(real, '/') - real);
    free(real);
}

/* `dirs` may be NULL; `owner` is the file that $ORIGIN refers to. */
static void add_candidates(struct strv *paths, const char *dirs, const char *owner, const char *soname)
{
    struct strv list = {0};

    strv_split(&list, dirs ? dirs : "", ":;");
    for (size_t i = 0; i < list.count; i++) {
        const char *dir = list.items[i];
        struct buf path = {0};

        if (starts_with(dir, "$ORIGIN") || starts_with(dir, "${ORIGIN}")) {
            put_origin(&path, owner);
            dir += strlen(dir[1] == '{' ? "${ORIGIN}" : "$ORIGIN");
        }
        buf_printf(&path, "%s/%s", dir, soname);
        strv_take(paths, buf_take(&path));
    }
    strv_clear(&list);
}

/* Empties `paths`. */
static bool open_first(struct strv *paths, struct object *found)
{
    for (size_t i = 0; i < paths->count && !found->path; i++)
        if (elf_read(paths->items[i], &found->dynamic))
            found->path = xstrdup(paths->items[i]);
    strv_clear(paths);
    return found->path;
}

/* In the order of ld.so(8). */
static bool find_library(struct walk *walk, size_t needed_by, const char *soname, struct object *found)
{
    const struct object *objects = walk->objects.items, *owner = &objects[needed_by];
    struct strv paths = {0};

    *found = (struct object){.needed_by = needed_by};
    if (strchr(soname, '/'))
        strv_add(&paths, soname);
    for (size_t at = needed_by; !owner->dynamic.runpath; at = objects[at].needed_by) {
        if (!objects[at].dynamic.runpath)
            add_candidates(&paths, objects[at].dynamic.rpath, objects[at].path, soname);
        if (at == 0)
            break;
    }
    add_candidates(&paths, walk->library_path, objects[0].path, soname);
    add_candidates(&paths, owner->dynamic.runpath, owner->path, soname);
    if (open_first(&paths, found))
        return true;
    if (!walk->cache.data)
        image_open(&walk->cache, "/etc/ld.so.cache");
    elf_cached_paths(&walk->cache, soname, &paths);
    add_candidates(&paths, "/lib64:/usr/lib64:/lib:/usr/lib", owner->path, soname);
    return open_first(&paths, found);
}

/* Python wheels bundle it under a name with a hash. */
static bool is_libpmix(const char *file_name)
{
    return starts_with(file_name, "libpmix.so") || starts_with(file_name, "libpmix-");
}

static void note_library(struct elf_deps *elf_deps, const char *soname, const char *path)
{
    if (!elf_deps->libpmix && is_libpmix(soname))
        elf_deps->libpmix = xstrdup(path);
    else if (starts_with(soname, "libopen-pal"))
        elf_deps->open_mpi = true;
    else if (!elf_deps->mpi && (starts_with(soname, "libmpi.so") || starts_with(soname, "libmpich.so")))
        elf_deps->mpi = xstrdup(path);
}

/* Takes `program`. */
static struct elf_deps walk_from(struct object program, const char *library_path)
{
    struct walk walk = {.library_path = library_path};
    struct elf_deps elf_deps = {0};

    VEC_PUSH(&walk.objects, program);
    for (size_t at = 0; at < walk.objects.count && at < MAX_OBJECTS && !elf_deps.libpmix; at++) {
        const struct strv needed = walk.objects.items[at].dynamic.needed;

        for (size_t i = 0; i < needed.count; i++) {
            const char *soname = needed.items[i];
            struct object found;

            if (is_runtime(soname) || map_put_name(&walk.seen, soname, &walk) ||
                !find_library(&walk, at, soname, &found))
                continue;
            note_library(&elf_deps, soname, found.path);
            VEC_PUSH(&walk.objects, found);
        }
    }
    VEC_EACH (object, &walk.objects) {
        free(object->path);
        dynamic_clear(&object->dynamic);
    }
    VEC_CLEAR(&walk.objects);
    map_clear(&walk.seen, NULL);
    image_close(&walk.cache);
    return elf_deps;
}

static bool needs_libpmix_alone(const struct dynamic *dynamic)
{
    size_t found = 0;

    for (size_t i = 0; i < dynamic->needed.count; i++) {
        if (starts_with(dynamic->needed.items[i], "libpmix.so"))
            found++;
        else if (!is_runtime(dynamic->needed.items[i]))
            return false;
    }
    return found > 0;
}

/* Whether the file names a call or key that shows the topology, or a call that runs other code. */
static bool may_see_topology(const char *program)
{
    static const char *const signs[] = {"PMIx_Load_topology",
                                        "PMIx_Compute_distances",
                                        "PMIx_Fabric",
                                        "pmix.topo",
                                        "pmix.hwloc",
                                        "pmix.ltopo",
                                        "dlopen",
                                        "dlsym",
                                        "execv",
                                        "execl",
                                        "posix_spawn",
                                        "popen",
                                        "system"};
    struct image image;
    bool found = !image_open(&image, program);

    for (size_t i = 0; !found && i < COUNT_OF(signs); i++)
        found = memmem(image.data, image.size, signs[i], strlen(signs[i])) != NULL;
    image_close(&image);
    return found;
}

struct elf_deps elf_deps_find(const char *program, char *const *env, size_t count)
{
    struct object object = {.path = xstrdup(program)};

    elf_read(program, &object.dynamic);
    bool skip_io_topology = needs_libpmix_alone(&object.dynamic) && !may_see_topology(program);
    struct elf_deps elf_deps = walk_from(object, env_get(env, count, "LD_LIBRARY_PATH"));
    elf_deps.skip_io_topology = skip_io_topology;
    return elf_deps;
}

void elf_deps_clear(struct elf_deps *elf_deps)
{
    free(elf_deps->mpi);
    free(elf_deps->libpmix);
    *elf_deps = (struct elf_deps){0};
}

char *libpmix_default(void)
{
    struct object self = {.path = xstrdup("/proc/self/exe")};

    elf_read(self.path, &self.dynamic);
    strv_clear(&self.dynamic.needed);
    strv_add(&self.dynamic.needed, LIBPMIX_SONAME);
    return walk_from(self, getenv("LD_LIBRARY_PATH")).libpmix;
}

uint32_t libpmix_version_parse(const char *text, const char *end)
{
    uint32_t numbers[3] = {0};

    for (size_t i = 0; text < end && i < COUNT_OF(numbers); text++) {
        if (*text == '.')
            i++;
        else if (*text >= '0' && *text <= '9')
            numbers[i] = (10 * numbers[i] + (*text - '0')) & 0xff;
        else
            break;
    }
    return LIBPMIX_VERSION(numbers[0], numbers[1], numbers[2]);
}

uint32_t libpmix_version_in(const char *data, size_t size)
{
    static const char mark[] = "OpenPMIx ";
    const char *at = data, *end = data + size;
    uint32_t version = 0;

    /* The mark's first byte is rare in machine code, so this is several times as fast as memmem(). */
    for (; !version && (at = memchr(at, *mark, end - at)); at++)
        if ((size_t)(end - at) > strlen(mark) && memcmp(at, mark, strlen(mark)) == 0)
            version = libpmix_version_parse(at + strlen(mark), end);
    return version;
}

/* The file's name would tell only an interface number. */
uint32_t libpmix_version(const char *path)
{
    struct image image;
    uint32_t version = image_open(&image, path) ? libpmix_version_in(image.data, image.size) : 0;

    image_close(&image);
    return version;
}

struct words libpmix_version_words(uint32_t version)
{
    struct words words;

    snprintf(words.text, sizeof words.text, "%u.%u.%u", version >> 16, version >> 8 & 0xff, version & 0xff);
    return words;
}

static void find_mapped(void *value, const struct procfs_stat *process)
{
    char **found = value, *line = NULL, path[32];
    size_t capacity = 0;

    snprintf(path, sizeof path, "/proc/%d/maps", process->pid);
    FILE *maps = *found ? NULL : fopen(path, "re");
    if (!maps)
        return;
    while (!*found && getline(&line, &capacity, maps) > 0) {
        const char *file = strchr(line, '/');

        if (file && is_libpmix(strrchr(file, '/') + 1))
            *found = xstrndup(file, strcspn(file, "\n"));
    }
    free(line);
    fclose(maps);
}

char *libpmix_in_use(void)
{
    struct map roots = {0};
    char *found = NULL;

    map_put(&roots, getpid(), (void *)&found);
    procfs_each_below(&roots, find_mapped);
    map_clear(&roots, NULL);
    return found;
}

bool libpmix_is_newer(const char *path, const char *than)
{
    char *other = *than ? xstrdup(than) : libpmix_default();
    bool newer = !other || (strcmp(path, other) != 0 && libpmix_version(path) > libpmix_version(other));

    free(other);
    return newer;
}

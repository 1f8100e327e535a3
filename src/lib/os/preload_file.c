#include "lib/os/preload_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "lib/os/files.h"

/* AddressSanitizer aborts unless the first library has "libasan.so" in its name, lest that one hide its
 * malloc(). Ours hide nothing of the kind, so they are loaded through links of such a name. The file itself
 * must not have one: a static AddressSanitizer would take it for a second runtime. */
char *preload_file_name(const char *dir, const char *stem)
{
    return xasprintf("%s/%s-fits-libasan.so", dir, stem);
}

/* Not so on a file system that is mounted noexec. */
static bool can_map_code(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    void *code = mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);

    if (fd >= 0)
        close(fd);
    return code != MAP_FAILED && munmap(code, 1) == 0;
}

bool preload_file_write(const char *dir, const char *stem, const void *image, size_t size)
{
    if (strpbrk(dir, ": $")) /* LD_PRELOAD cannot express these */
        return false;
    char *file = xasprintf("%s/%s.so", dir, stem), *link = preload_file_name(dir, stem);

    unlink(link);
    bool written =
        file_replace(AT_FDCWD, file, image, size) && can_map_code(file) && symlink(basename(file), link) == 0;
    free(link);
    free(file);
    return written;
}

/* It goes last, since the user's libraries may insist on being first. */
void preload_file_put_env(const char *name, struct strv *env)
{
    const char *others = env_get(env->items, env->count, "LD_PRELOAD");

    env_putf(env, "LD_PRELOAD=%s%s%s", others ? others : "", others && *others ? ":" : "", name);
}

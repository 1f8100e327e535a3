#include "supervisor/crash_library.h"

#include <assert.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "hook/crash_hook.h"
#include "lib/os/files.h"

#define FILE_NAME "tutti-crash-hook.so"
/* AddressSanitizer aborts unless the first library has "libasan.so" in its name, lest that one hide its
 * malloc(). Ours hides nothing of the kind, so it is loaded through a link of such a name. The file itself
 * must not have one: a static AddressSanitizer would take it for a second runtime. */
#define LINK_NAME "tutti-crash-hook-fits-libasan.so"

/* Not so on a file system that is mounted noexec. */
static bool can_map_code(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    void *code = mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);

    if (fd >= 0)
        close(fd);
    return code != MAP_FAILED && munmap(code, 1) == 0;
}

char *crash_library_write(const char *dir, const char *socket)
{
    struct crash_hook_paths paths = {.mark = CRASH_HOOK_MARK};

    if (strpbrk(dir, ": $") || /* LD_PRELOAD cannot express these */
        (size_t)snprintf(paths.library, sizeof paths.library, "%s/" LINK_NAME, dir) >= sizeof paths.library ||
        (size_t)snprintf(paths.socket, sizeof paths.socket, "%s", socket) >= sizeof paths.socket)
        return NULL;
    char *image = xmemdup(crash_hook_image, crash_hook_size), *file = xasprintf("%s/" FILE_NAME, dir);
    void *blank = memmem(image, crash_hook_size, paths.mark, sizeof paths.mark);

    assert(blank);
    memcpy(blank, &paths, sizeof paths);
    unlink(paths.library);
    bool written = file_replace(AT_FDCWD, file, image, crash_hook_size) && can_map_code(file) &&
                   symlink(FILE_NAME, paths.library) == 0;
    free(image);
    free(file);
    return written ? xstrdup(paths.library) : NULL;
}

/* It goes last, since the user's libraries may insist on being first. */
void crash_library_put_env(const char *library, struct strv *env)
{
    const char *others = env_get(env->items, env->count, "LD_PRELOAD");

    env_putf(env, "LD_PRELOAD=%s%s%s", others ? others : "", others && *others ? ":" : "", library);
}

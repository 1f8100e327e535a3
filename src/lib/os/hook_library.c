#include "lib/os/hook_library.h"

#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

/* A lone copy of tutti may lie in /tmp or just below it, where anyone could put a library in its way. */
static bool is_as_trusted_as_tutti(const char *dir)
{
    struct stat self, about;

    return stat("/proc/self/exe", &self) == 0 && stat(dir, &about) == 0 && about.st_uid == self.st_uid &&
           !(about.st_mode & S_IWOTH);
}

static char *find_in(const char *bin, const char *place, const char *name)
{
    char *path = xasprintf("%s/%s", bin, place), dir[PATH_MAX];
    bool usable = realpath(path, dir) && is_as_trusted_as_tutti(dir) &&
                  !strpbrk(dir, ": $"); /* LD_PRELOAD cannot express these */

    free(path);
    path = usable ? xasprintf("%s/%s", dir, name) : NULL;
    if (path && access(path, R_OK) == 0)
        return path;
    free(path);
    return NULL;
}

char *hook_library_find(const char *name)
{
    char bin[PATH_MAX] = "";

    if (readlink("/proc/self/exe", bin, sizeof bin - 1) <= 0)
        return NULL;
    *strrchr(bin, '/') = '\0';
    char *built = find_in(bin, ".", name);
    return built ? built : find_in(bin, "../lib/tutti", name);
}

/* It goes last, since the user's libraries may insist on being first. */
void hook_library_preload(const char *library, struct strv *env)
{
    const char *others = env_get(env->items, env->count, "LD_PRELOAD");

    env_putf(env, "LD_PRELOAD=%s%s%s", others ? others : "", others && *others ? ":" : "", library);
}

#include "supervisor/crash_library.h"

#include <assert.h>
#include <stdio.h>

#include "hook/crash_hook.h"
#include "lib/os/preload_file.h"

#define STEM "tutti-crash-hook"

char *crash_library_write(const char *dir, const char *socket)
{
    struct crash_hook_paths paths = {.mark = CRASH_HOOK_MARK};
    char *name = preload_file_name(dir, STEM), *image = xmemdup(crash_hook_image, crash_hook_size);
    void *blank = memmem(image, crash_hook_size, paths.mark, sizeof paths.mark);
    bool fits = (size_t)snprintf(paths.library, sizeof paths.library, "%s", name) < sizeof paths.library &&
                (size_t)snprintf(paths.socket, sizeof paths.socket, "%s", socket) < sizeof paths.socket;

    assert(blank);
    memcpy(blank, &paths, sizeof paths);
    if (!fits || !preload_file_write(dir, STEM, image, crash_hook_size)) {
        free(name);
        name = NULL;
    }
    free(image);
    return name;
}

/* What the supervisor and the library that it preloads into ranks agree on. */
#pragma once

#include <elf.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

/* AddressSanitizer aborts unless the first library has "libasan.so" in its name, lest that one hide its
 * malloc(). Ours hides nothing of the kind, so it is loaded through a link of such a name. The file itself
 * must not have one: a static AddressSanitizer would take it for a second runtime. */
#define CRASH_HOOK_NAME "crash-hook-fits-libasan.so"
/* The variable with the path of the supervisor's socket. */
#define CRASH_HOOK_SOCKET "TUTTI_CRASH_SOCKET"

/* A process that is about to die connects, sends this, and waits until the supervisor hangs up. */
struct crash_notice {
    int32_t thread, signo;
};

/* Whether it is a shell, an interpreter or a command such as numactl: one that may be on its way to the real
 * program, and does nothing to it that the library could disturb. Only these pass the library on. */
static inline bool crash_hook_is_wrapper(const char *path)
{
    static const char *const names[] = {
        "sh",      "bash",  "dash",   "zsh",    "ksh",     "csh",        "tcsh",       "bsd-csh", "busybox",
        "fish",    "perl",  "python", "env",    "time",    "timeout",    "nice",       "ionice",  "chrt",
        "nohup",   "flock", "setsid", "stdbuf", "numactl", "taskset",    "hwloc-bind", "prlimit", "coreutils",
        "setarch", "xargs", "make",   "uv",     "pixi",    "micromamba",
    };
    const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;

    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        size_t length = strlen(names[i]);

        if (strncmp(name, names[i], length) == 0 && !name[length + strspn(name + length, "0123456789.")])
            return true;
    }
    return false;
}

/* False for a program of another word size, whose loader would complain of the library. */
static inline bool crash_hook_fits(const char *path)
{
    int fd = strchr(path, '/') ? open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC) : -1;
    unsigned char start[EI_NIDENT];

    if (fd < 0)
        return true;
    bool is_elf = pread(fd, start, sizeof start, 0) == sizeof start && memcmp(start, ELFMAG, SELFMAG) == 0;
    close(fd);
    return !is_elf || start[EI_CLASS] == (sizeof(void *) == 8 ? ELFCLASS64 : ELFCLASS32);
}

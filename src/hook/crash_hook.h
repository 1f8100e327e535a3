/* What the supervisor and the library that it preloads into ranks agree on. */
#pragma once

#include <stdint.h>

#define CRASH_HOOK_MARK "tutti crash hook"

/* Lies in the library, which the supervisor fills in as it writes the file. */
struct crash_hook_paths {
    char mark[sizeof CRASH_HOOK_MARK];
    char library[256]; /* as LD_PRELOAD has it */
    char socket[108];
};

/* A process that is about to die connects, sends this, and waits until the supervisor hangs up. */
struct crash_notice {
    int32_t thread, signo;
};

/* The library's file, which the build puts into tutti. */
extern const unsigned char crash_hook_image[];
extern const unsigned long crash_hook_size;

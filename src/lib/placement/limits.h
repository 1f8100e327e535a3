/* The most that tutti accepts. The manual states them. */
#pragma once

enum {
    MAX_HOSTS = 100000,
    MAX_HOST_ENTRIES = 1000000, /* in one list or file, counting those that name a host again */
    MAX_HOST_NAME = 255,
    MAX_RANKS = 10000000,
    MAX_RANKS_PER_HOST = 65535, /* PMIx numbers local ranks in 16 bits */
    MAX_FENCE_LIMIT = 512 << 20,
    MAX_SEGMENTS = 100000,
    MAX_CPU_NUMBER = 65535,
    MAX_FILE_BYTES = 64 << 20,
};

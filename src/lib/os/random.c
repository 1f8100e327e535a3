#include "lib/os/random.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

void random_fill(void *data, size_t size)
{
    while (getrandom(data, size, 0) != (ssize_t)size) {
        if (errno != EINTR) {
            perror("tutti: cannot get random numbers");
            abort();
        }
    }
}

uint32_t random_u32(void)
{
    uint32_t number;

    random_fill(&number, sizeof number);
    return number;
}

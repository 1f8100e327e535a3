/* Reads command lines as main() does, and shows what they would place. Nothing is started or contacted. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "cli/options/command.h"
#include "lib/placement/place.h"

/* The topology of every host: 2 sockets, 4 NUMA domains, 16 cores, and CPUs 2N and 2N+1 on core N. */
#define TEST_TOPOLOGY "package:2 numa:2 l3:1 l2:4 core:1 pu:2"

/* Fixtures for a group: an empty working folder, and TEST_TOPOLOGY. */
int enter_scratch_dir(void **state);
int leave_scratch_dir(void **state);
void write_text(const char *path, const char *text);

/* `line` is "[NAME=VALUE]... COMMAND [ARGS]", with a shell's quotes. A warning is left in `err` on success.
 */
bool line_parse(const char *line, struct command *command, struct error *err);
/* Fails the test unless the line is right. */
struct command line_command(const char *line);
/* Each rank's host, between blanks. The caller frees it. */
char *placed_text(const struct placed *placed, const struct place_host *hosts);

struct example {
    const char *line, *result;
};

/* A result is each rank's host, or its CPUs ("-": not bound), or "!" and words of the error. */
void check_hosts(const struct example *examples, size_t count);
void check_cpus(const struct example *examples, size_t count);

#define CHECK(function, ...)                            \
    do {                                                \
        const struct example examples_[] = __VA_ARGS__; \
        function(examples_, COUNT_OF(examples_));       \
    } while (0)

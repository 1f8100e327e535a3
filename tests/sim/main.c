/* Runs seeds, replays one, or measures a large launch. README.md tells how. */
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/placement/limits.h"
#include "oracle.h"
#include "scale.h"
#include "scenario.h"

enum {
    USUAL_SEEDS = 2000,
    MAX_FAILURES = 20,
    TIME_LIMIT = 2 * 3600 * 1000, /* modelled */
};

static void run_seed(uint64_t seed, bool tracing)
{
    struct sim sim;

    scenario_random(&sim, seed, tracing);
    oracle_run_ended(&sim, agenda_run(&sim.agenda, TIME_LIMIT));
    sim_clear(&sim);
}

/* A child runs the seeds, so that one that crashes is named too. `*seed` is shared with it. */
static bool run_until_failure(volatile uint64_t *seed, uint64_t end)
{
    int status = 1;

    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        for (; *seed < end; ++*seed)
            run_seed(*seed, false);
        exit(0);
    }
    waitpid(child, &status, 0);
    return status == 0;
}

static int run_seeds(const char *self, uint64_t first, uint64_t count)
{
    volatile uint64_t *seed =
        mmap(NULL, sizeof *seed, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    unsigned failures = 0;

    for (*seed = first; failures < MAX_FAILURES && !run_until_failure(seed, first + count); ++*seed) {
        if (*seed == first + count) {
            printf("not ok %u memory leaked; find the seed by halving the range\n", ++failures);
            break;
        }
        printf("not ok %u replay it with: %s seed %llu\n", ++failures, self, (unsigned long long)*seed);
    }
    if (!failures)
        printf("ok 1 %llu seeds from %llu\n", (unsigned long long)count, (unsigned long long)first);
    return failures > 0;
}

static void measure(uint32_t hosts)
{
    struct sim sim;

    scenario_scale(&sim, hosts);
    oracle_run_ended(&sim, agenda_run(&sim.agenda, TIME_LIMIT));
    scale_report(&sim);
    sim_clear(&sim);
}

static bool read_number(const char *text, uint64_t low, uint64_t high, uint64_t *number)
{
    char *end;

    *number = strtoull(text, &end, 10);
    return *text && !*end && *number >= low && *number <= high;
}

int main(int argc, char **argv)
{
    uint64_t number, count;

    setvbuf(stdout, NULL, _IOLBF, 0);
    if (argc == 1)
        return run_seeds(argv[0], 1, USUAL_SEEDS);
    if (argc == 4 && strcmp(argv[1], "seeds") == 0 && read_number(argv[2], 0, INT64_MAX, &number) &&
        read_number(argv[3], 1, INT64_MAX, &count))
        return run_seeds(argv[0], number, count);
    if (argc == 3 && strcmp(argv[1], "seed") == 0 && read_number(argv[2], 0, INT64_MAX, &number)) {
        run_seed(number, true);
    } else if (argc == 3 && strcmp(argv[1], "scale") == 0 && read_number(argv[2], 1, MAX_HOSTS, &number)) {
        measure(number);
    } else {
        fprintf(stderr, "usage: %s [seeds FIRST COUNT | seed SEED | scale HOSTS]\n", argv[0]);
        return STATUS_USAGE;
    }
    return 0;
}

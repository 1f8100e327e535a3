#include "head/core/summary.h"

#include <stdio.h>

#include "head/core/job.h"
#include "head/core/timeline.h"
#include "head/core/world.h"
#include "lib/base/words.h"

enum {
    WHOLE = 1000, /* a share of all the time */
    /* The others wait for a rank if they spend so much more of their time in MPI than it does. A smaller
     * difference may be the sampling's chance. */
    TELLING_LEAD = 200,
};

/* A figure over the ranks that have it. */
struct spread {
    uint64_t least, most, sum;
    uint32_t least_rank, most_rank, count;
};

static void spread_add(struct spread *spread, uint32_t rank, uint64_t value)
{
    if (!spread->count || value < spread->least) {
        spread->least = value;
        spread->least_rank = rank;
    }
    if (!spread->count || value > spread->most) {
        spread->most = value;
        spread->most_rank = rank;
    }
    spread->sum += value;
    spread->count++;
}

static struct words word_time(uint64_t time)
{
    return words_time((msec_t)time);
}

static struct words word_share(uint64_t share)
{
    struct words words;

    snprintf(words.text, sizeof words.text, "%u%%", (unsigned)((100 * share + WHOLE / 2) / WHOLE));
    return words;
}

static void add_spread(struct buf *text, const char *title, const struct spread *spread,
                       struct words (*word)(uint64_t value))
{
    if (spread->count == 1)
        buf_printf(text, "\n%s: %s", title, word(spread->sum).text);
    else if (spread->count)
        buf_printf(text, "\n%s: least %s (rank %u), mean %s, most %s (rank %u)", title,
                   word(spread->least).text, spread->least_rank, word(spread->sum / spread->count).text,
                   word(spread->most).text, spread->most_rank);
}

static void add_function(struct buf *text, const Profile *profile)
{
    if (*profile->function)
        buf_printf(text, ", which spends %s of its time in %s",
                   word_share(WHOLE * profile->function_ms / profile->sampled_ms).text, profile->function);
    if (*profile->function && *profile->python_line)
        buf_printf(text, ", for example at %s", profile->python_line);
}

static void add_slowest(struct buf *text, const struct world *world, const struct spread *mpi)
{
    uint64_t others = (mpi->sum - mpi->least) / (mpi->count - 1);
    char *name = world_locate_ranks(world, IDSET_OF(mpi->least_rank));

    if (others >= mpi->least + TELLING_LEAD)
        buf_printf(text, "\nthe others wait for %s", name);
    else
        buf_printf(text, "\nno single rank holds the others up; the busiest is %s", name);
    add_function(text, rank_details(&world->ranks[mpi->least_rank])->profile);
    free(name);
}

static void add_figures(struct buf *text, const struct world *world)
{
    struct spread memory = {0}, cpu = {0}, mpi = {0};

    for (uint32_t number = 0; number < world->wire->size; number++) {
        const struct rank *rank = &world->ranks[number];
        const Profile *profile = rank_details(rank)->profile;

        if (!rank->max_rss_kb) /* it did not start, or its host was lost */
            continue;
        spread_add(&memory, number, rank->max_rss_kb * 1024);
        spread_add(&cpu, number, rank->cpu_ms);
        if (profile && profile->sampled_ms)
            spread_add(&mpi, number, WHOLE * profile->mpi_ms / profile->sampled_ms);
    }
    add_spread(text, "peak memory", &memory, words_size);
    add_spread(text, "CPU time", &cpu, word_time);
    if (mpi.most)
        add_spread(text, "time in MPI", &mpi, word_share);
    else if (mpi.count)
        buf_puts(text, "\ntime in MPI: none was seen");
    else if (memory.count)
        buf_puts(text,
                 "\ntime in MPI: unknown; the job was too short to sample, or ptrace or elfutils is lacking");
    if (mpi.most && mpi.count > 1)
        add_slowest(text, world, &mpi);
}

void summary_tell(struct job *job)
{
    const struct world *world = world_first(job);
    struct buf text = {0};

    if (!job->spec->summary || !world || !world->launched)
        return;
    buf_printf(&text, "run time: %s, with %u rank%s",
               words_time(world->last_exit - job->submitted - job->queue_time).text, world->wire->size,
               plural(world->wire->size));
    if (job->restarts)
        buf_printf(&text, " and %u restart%s; the rest is of the last try", job->restarts,
                   plural(job->restarts));
    add_figures(&text, world);
    timeline_say(job, "summary", "%s", text.data);
    buf_clear(&text);
}

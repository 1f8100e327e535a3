/* MPICH's files in /dev/shm, which no setting moves into the job's own folder. */
#include <glob.h>
#include <stdio.h>

#include "daemon/host_state.h"
#include "os/procfs.h"

/* Six random characters follow. It is unlinked once all local ranks have attached, unless they never do. */
#define RANDOM_FILE "/dev/shm/mpich_shar_tmp"
#define RANDOM_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

enum {
    RANDOM_SIZE = sizeof RANDOM_FILE - 1 + 6,
    SEARCH_INTERVAL = 100, /* one search serves all the ranks that one signal goes to */
};

void host_shm_note_named(struct host_world *world)
{
    struct strv names = {0};

    pmi_server_shm_names(world->host->pmi, world->id, &names);
    for (size_t i = 0; i < names.count; i++) {
        char *path = xasprintf("/dev/shm/%s", names.items[i]);

        host_job_remove_later(world->job, path, false);
        free(path);
    }
    strv_clear(&names);
}

void host_shm_note_told(struct host_world *world, const char *pmi_input, size_t size)
{
    const char *found = memmem(pmi_input, size, RANDOM_FILE, strlen(RANDOM_FILE));

    if (!found || pmi_input + size - found < RANDOM_SIZE)
        return;
    char *path = xstrndup(found, RANDOM_SIZE);
    if (strspn(path + strlen(RANDOM_FILE), RANDOM_CHARACTERS) == 6)
        host_job_remove_later(world->job, path, false);
    free(path);
}

static void search_maps(void *world, const struct procfs_stat *stat)
{
    char *path = xasprintf("/proc/%d/maps", stat->pid), *line = NULL;
    FILE *maps = fopen(path, "re");
    size_t capacity = 0;

    free(path);
    if (!maps)
        return;
    for (ssize_t size; (size = getline(&line, &capacity, maps)) > 0;)
        if (!strstr(line, " (deleted)"))
            host_shm_note_told(world, line, size);
    free(line);
    fclose(maps);
}

void host_shm_note_mapped(struct host_world *world)
{
    struct map roots = {0};
    glob_t files;

    if (!world->speaks_pmi || clock_now() - world->shm_searched < SEARCH_INTERVAL)
        return;
    if (glob(RANDOM_FILE "*", GLOB_NOSORT, NULL, &files) == 0) {
        for (const struct host_rank *rank = world->ranks; rank < world->ranks + world->count; rank++)
            if (rank->state == HOST_RANK_RUNNING)
                map_put(&roots, rank->pid, world);
        procfs_each_below(&roots, search_maps);
        map_clear(&roots, NULL);
    }
    globfree(&files);
    world->shm_searched = clock_now();
}

#include "supervisor/buffering.h"

#include <stdio.h>

#define OPEN_MPI_4_BUFFERING "OMPI_MCA_ess_base_stream_buffering"
#define OPEN_MPI_5_BUFFERING "OMPI_MCA_ompi_stream_buffering"

static const char *value_of(const struct strv *env, const char *name)
{
    return env_get(env->items, env->count, name);
}

/* A variable of ours would override the file. */
static bool is_open_mpi_configured(const struct strv *env)
{
    const char *home = value_of(env, "HOME");
    char *path = xasprintf("%s/.openmpi/mca-params.conf", home ? home : ""), *line = NULL;
    FILE *file = fopen(path, "re");
    size_t capacity = 0;
    bool found = false;

    while (file && !found && getline(&line, &capacity, file) > 0)
        found = memmem(line, strcspn(line, "#="), "_stream_buffering", strlen("_stream_buffering")) != NULL;
    if (file)
        fclose(file);
    free(line);
    free(path);
    return found;
}

struct buffering buffering_choose(const struct script_command *command, bool links_mpi, bool torch_env)
{
    static const char *const signs[] = {"mpi4py",    "petsc4py", "horovod", "torch.distributed",
                                        "libmpi.so", NULL};

    return (struct buffering){
        .terminal = links_mpi,
        .python = torch_env || links_mpi || scripts_mention(command, signs),
        .open_mpi_configured = is_open_mpi_configured(command->env),
    };
}

/* 0 means no buffer. 1, by lines, is not enough: if the program has printed before MPI_Init, glibc's puts()
 * goes on filling the buffer that it had. */
static void put_open_mpi(struct strv *env)
{
    const char *four = value_of(env, OPEN_MPI_4_BUFFERING), *five = value_of(env, OPEN_MPI_5_BUFFERING);

    if (!four)
        env_putf(env, OPEN_MPI_4_BUFFERING "=%s", five ? five : "0");
    if (!five)
        env_putf(env, OPEN_MPI_5_BUFFERING "=%s", four ? four : "0");
}

void buffering_put_env(const struct buffering *buffering, struct strv *env)
{
    if (!buffering->open_mpi_configured)
        put_open_mpi(env);
    if (buffering->python && !value_of(env, "PYTHONUNBUFFERED"))
        env_put(env, "PYTHONUNBUFFERED=1");
}

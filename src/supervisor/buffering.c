#include "supervisor/buffering.h"

#include "lib/os/file_lines.h"

#define OPEN_MPI_4_BUFFERING "OMPI_MCA_ess_base_stream_buffering"
#define OPEN_MPI_5_BUFFERING "OMPI_MCA_ompi_stream_buffering"

/* With PYTHONUNBUFFERED, Python calls write() once and ignores the count. If a stop or a signal handler
 * interrupts a write to a full pipe, the rest of the text is lost. This module has the write go on, and then
 * gives way to the sitecustomize that Python would have loaded otherwise. Python ignores the ImportError if
 * there is none. */
const char buffering_python_module[] =
    "import io, os, sys\n"
    "def finish_short_writes(file):\n"
    "    write_once = file.write\n"
    "    def write(data):\n"
    "        done = write_once(data)\n"
    "        while done and done < memoryview(data).nbytes:\n"
    "            more = write_once(memoryview(data).cast('B')[done:])\n"
    "            if not more:\n"
    "                break\n"
    "            done += more\n"
    "        return done\n"
    "    file.write = write\n"
    "for stream in sys.stdout, sys.stderr:\n"
    "    if isinstance(getattr(stream, 'buffer', None), io.FileIO):\n"
    "        finish_short_writes(stream.buffer)\n"
    "sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]\n"
    "del sys.modules['sitecustomize']\n"
    "import sitecustomize\n";

static const char *value_of(const struct strv *env, const char *name)
{
    return env_get(env->items, env->count, name);
}

/* A variable of ours would override the file. */
static bool is_open_mpi_configured(const struct strv *env)
{
    const char *home = value_of(env, "HOME"), *key = "_stream_buffering";
    struct file_lines file = file_lines_open('\n', "%s/.openmpi/mca-params.conf", home ? home : "");
    bool found = false;

    while (!found && file_lines_next(&file))
        found = memmem(file.line, strcspn(file.line, "#="), key, strlen(key)) != NULL;
    file_lines_close(&file);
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

static void put_python(const char *module_dir, struct strv *env)
{
    const char *path = value_of(env, "PYTHONPATH");

    if (module_dir && path && *path)
        env_putf(env, "PYTHONPATH=%s:%s", module_dir, path);
    else if (module_dir)
        env_putf(env, "PYTHONPATH=%s", module_dir);
    if (!value_of(env, "PYTHONUNBUFFERED"))
        env_put(env, "PYTHONUNBUFFERED=1");
}

void buffering_put_env(const struct buffering *buffering, const char *python_dir, struct strv *env)
{
    if (!buffering->open_mpi_configured)
        put_open_mpi(env);
    if (buffering->python)
        put_python(python_dir, env);
}

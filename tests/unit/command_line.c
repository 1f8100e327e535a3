#include "command_line.h"

#include <dirent.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/options/parse.h"
#include "lib/base/buf.h"
#include "lib/placement/bind.h"
#include "lib/placement/text.h"

int enter_scratch_dir(void **state)
{
    char *dir = xasprintf("%s/plan-test.XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");

    *state = dir;
    return mkdtemp(dir) && chdir(dir) == 0 ? setenv("HWLOC_SYNTHETIC", TEST_TOPOLOGY, 1) : -1;
}

int leave_scratch_dir(void **state)
{
    DIR *dir = opendir(".");

    for (const struct dirent *entry; dir && (entry = readdir(dir));)
        unlink(entry->d_name);
    int result = dir ? closedir(dir) | rmdir(*state) : -1;

    free(*state);
    return result;
}

void write_text(const char *path, const char *text)
{
    FILE *file = fopen(path, "we");

    assert_non_null(file);
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
}

/* A command borrows its environment, which lasts as long as a process does. */
static char *lasting_copy(const char *text)
{
    static struct strv copies;

    strv_add(&copies, text);
    return copies.items[copies.count - 1];
}

bool line_parse(const char *line, struct command *command, struct error *err)
{
    struct strv words = {0}, env = {0};
    struct request request;
    size_t first = 0;

    assert_true(text_split_words(line, &words, err));
    strv_take(&env, lasting_copy("PATH=/bin"));
    while (strchr(words.items[first], '='))
        strv_take(&env, lasting_copy(words.items[first++]));
    request_init(&request, command, NULL);
    bool ok = parse_command(&request,
                            &(struct invocation){words.items + first, words.items[first], env.items}, err);

    if (ok)
        error_set(err, "%s", request.warnings.count ? request.warnings.items[0] : "");
    else
        command_clear(command);
    request_clear(&request);
    free(env.items);
    strv_clear(&words);
    return ok;
}

struct command line_command(const char *line)
{
    struct command command;
    struct error err = {0};

    if (!line_parse(line, &command, &err))
        fail_msg("%s: %s", line, err.text);
    return command;
}

char *placed_text(const struct placed *placed, const struct place_host *hosts)
{
    struct buf text = {0};

    for (uint32_t rank = 0; rank < placed->size; rank++)
        buf_printf(&text, "%s%s", rank ? " " : "", hosts[placed->host_of[rank]].spec->name);
    return buf_take(&text);
}

/* For the ranks of the first host. */
static char *cpus_text(hwloc_topology_t topology, const JobSpec *job, const struct placed *placed,
                       struct error *err)
{
    uint32_t *ranks = xcalloc(2 * (size_t)placed->size, sizeof *ranks), *apps = ranks + placed->size;
    struct binding *bindings = xcalloc(placed->size, sizeof *bindings);
    struct strv env = {.items = job->env, .count = job->n_env};
    struct bind_request request = {.spec = job, .ranks = ranks, .apps = apps, .env = &env};
    struct buf text = {0};
    bool oversubscribed;

    for (uint32_t app = 0, rank = 0; app < job->n_apps; app++) {
        for (uint32_t end = rank + placed->app_sizes[app]; rank < end; rank++) {
            apps[request.count] = app;
            ranks[request.count] = rank;
            request.count += placed->host_of[rank] == 0;
        }
    }
    bool ok = bind_ranks(topology, &request, bindings, &oversubscribed, err);

    for (size_t i = 0; i < request.count; i++) {
        char *cpus = bindings[i].cpus ? cpus_format(bindings[i].cpus) : xstrdup("-");
        char *nodes = bindings[i].memory ? cpus_format(bindings[i].memory) : NULL;

        buf_printf(&text, "%s%s%s%s", i ? " " : "", cpus, nodes ? "@" : "", nodes ? nodes : "");
        if (bindings[i].env.count > 0)
            buf_printf(&text, "+%s", strchr(bindings[i].env.items[0], '=') + 1);
        binding_clear(&bindings[i]);
        free(nodes);
        free(cpus);
    }
    free(bindings);
    free(ranks);
    if (!ok)
        buf_clear(&text);
    return ok ? buf_take(&text) : NULL;
}

static char *result_of(const struct command *command, bool cpus, struct error *err)
{
    hwloc_topology_t topology = topology_load(err);
    HostShape *shape = topology_shape(topology);
    struct place_host *hosts = xcalloc(command->pool->n_hosts, sizeof *hosts);
    struct placed placed = {0};
    char *text = NULL;

    for (size_t i = 0; i < command->pool->n_hosts; i++)
        hosts[i] = (struct place_host){.spec = command->pool->hosts[i], .shape = shape};
    if (place_world(command->job, hosts, command->pool->n_hosts, PLACE_ALONE, &placed, err) == PLACE_DONE)
        text = cpus ? cpus_text(topology, command->job, &placed, err) : placed_text(&placed, hosts);
    placed_clear(&placed);
    free(hosts);
    wire_free(shape);
    hwloc_topology_destroy(topology);
    return text;
}

static void check_examples(const struct example *examples, size_t count, bool cpus)
{
    size_t wrong = 0;

    for (const struct example *example = examples; example < examples + count; example++) {
        struct command command;
        struct error err = {0};
        char *text = line_parse(example->line, &command, &err) ? result_of(&command, cpus, &err) : NULL;
        bool refused = *example->result == '!';

        if (text ? strcmp(text, example->result) != 0
                 : !refused ||
                       !(strstr(err.text, example->result + 1) || strstr(err.hint, example->result + 1))) {
            print_error("%s\n  wanted %s\n     got %s\n", example->line, example->result,
                        text ? text : err.text);
            wrong++;
        }
        free(text);
        command_clear(&command);
    }
    assert_int_equal(wrong, 0);
}

void check_hosts(const struct example *examples, size_t count)
{
    check_examples(examples, count, false);
}

void check_cpus(const struct example *examples, size_t count)
{
    check_examples(examples, count, true);
}

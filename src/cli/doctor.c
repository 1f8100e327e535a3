/* tutti doctor: starts the daemons as a job would, and shows what each host says of itself and of the job. */
#include <stdio.h>

#include "cli/commands.h"
#include "cli/query_hosts.h"
#include "cli/table.h"
#include "client/diagnostics.h"
#include "lib/base/idset.h"
#include "lib/base/strv.h"
#include "lib/base/tuning.h"
#include "lib/base/words.h"

static bool is_up(const HostStatus *host)
{
    return host->state == HOST_STATUS__STATE__UP;
}

static void print_table(const Answer *answer)
{
    const HostStatus *fullest = answer->hosts[0];
    struct table table = {0};

    for (size_t i = 1; i < answer->n_hosts; i++)
        if (answer->hosts[i]->n_facts > fullest->n_facts)
            fullest = answer->hosts[i];
    table_titles(&table, "HOST STATE");
    for (size_t i = 0; i < fullest->n_facts; i++)
        table_cell(&table, "%s", fullest->facts[i]->key);
    table_cell(&table, "fast hardware");
    for (size_t i = 0; i < answer->n_hosts; i++) {
        const HostStatus *host = answer->hosts[i];

        table_row(&table);
        table_cell(&table, "%s", host->name);
        table_cell(&table, "%s", !is_up(host) ? "FAILED" : host->n_problems ? "PROBLEM" : "ok");
        for (size_t fact = 0; fact < host->n_facts; fact++)
            table_cell(&table, "%s", *host->facts[fact]->value ? host->facts[fact]->value : "-");
        if (host->n_facts)
            table_cell(&table, "%s", tuning_hardware_words(host->hardware).text);
    }
    table_print(&table, "");
}

/* What is really set depends on what a rank loads and on its files; -v shows that. */
static void print_tuning(const Answer *answer, const JobSpec *spec)
{
    const char *hook = env_get(spec->env, spec->n_env, "TUTTI_CRASH_HOOK");
    unsigned hardware = 0;

    for (size_t i = 0; i < answer->n_hosts; i++)
        hardware |= is_up(answer->hosts[i]) ? answer->hosts[i]->hardware : 0;
    if (spec->no_tuning || (hook && strcmp(hook, "0") == 0)) {
        printf("\nTuning is off%s.\n", spec->no_tuning ? "" : ", since TUTTI_CRASH_HOOK is 0");
        return;
    }
    puts("\nTuning, where neither you nor your site has set otherwise:");
    TUNING_RULES_EACH (rule)
        if (rule->concerns & hardware)
            printf("  %s is left alone, for this hardware: %s\n", rule->variable,
                   tuning_hardware_words(rule->concerns & hardware).text);
        else
            printf("  %s=%s%s: %s\n", rule->variable, rule->value,
                   rule->kind == TUNING_MPICH ? ", with more ranks than processors" : "", rule->reason);
}

/* Says each problem once, with the hosts that have it. Returns whether there is any. */
static bool say_problems(const Answer *answer)
{
    struct map problems = {0};

    for (size_t i = 0; i < answer->n_hosts; i++)
        for (size_t k = 0; k < answer->hosts[i]->n_problems; k++)
            idset_add(idset_in_map(&problems, answer->hosts[i]->problems[k]), i);
    bool any = problems.count > 0;
    MAP_EACH (problem, &problems) {
        VEC(const char *) names = {0};

        IDSET_EACH (i, problem->value)
            VEC_PUSH(&names, answer->hosts[i]->name);
        char *hosts = words_hosts(names.items, names.count);
        say("on %s: %s", hosts, problem->name);
        free(hosts);
        VEC_CLEAR(&names);
    }
    map_clear(&problems, idset_free);
    return any;
}

int verb_doctor(struct command *command)
{
    struct error err = {0};
    struct job_client *client = query_hosts_begin(command, &err);

    if (!client)
        return say_error(&err, STATUS_USAGE);
    Answer *answer = query_hosts_ask(client, command->job);
    int status = answer ? (int)answer->status : query_hosts_status(client, NULL);
    job_client_free(client, status);
    if (answer) {
        print_table(answer);
        print_tuning(answer, command->job);
        fflush(stdout);
        say("%s", answer->error);
        status = say_problems(answer) ? STATUS_TUTTI : status;
    }
    wire_free(answer);
    return status;
}

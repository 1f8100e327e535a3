#include "cli/options/command.h"

void command_clear(struct command *command)
{
    if (command->job)
        command->job->n_env = 0; /* the strings are borrowed */
    wire_free(command->job);
    wire_free(command->pool);
    free(command->pool_name);
    free(command->connect_to);
    free(command->target);
    strv_clear(&command->gdb_words);
    free(command->array);
    free(command->results);
    strv_clear(&command->array_words);
    free(command->output.tag);
    free(command->output.spawned_tag);
    free(command->output.files[0]);
    free(command->output.files[1]);
    for (size_t i = 0; i < COUNT_OF(command->output.routes); i++) {
        idset_clear(&command->output.routes[i].to_file);
        idset_clear(&command->output.routes[i].to_stream);
    }
    free(command->report);
    free(command->log);
    free(command->log_dir);
    free(command->report_uri);
    free(command->report_pid);
    *command = (struct command){0};
}

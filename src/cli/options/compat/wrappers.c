#include "cli/options/compat/wrappers.h"

#include "cli/options/handlers.h"
#include "lib/placement/text.h"

/* `ranks` is NULL for all. */
static bool add_wrapper(struct request *request, const char *command, const char *ranks, struct error *err)
{
    Wrapper *wrapper = wire_new(&wrapper__descriptor);
    struct strv words = {0};
    bool ok =
        text_split_words(command, &words, err) && (words.count || error_set(err, "the command is empty"));

    request_move(&words, &wrapper->argv, &wrapper->n_argv);
    WIRE_APPEND(request->command->job, wrappers, wrapper);
    return ok && (!ranks || read_rank_ranges(ranks, &wrapper->ranks, &wrapper->n_ranks, err));
}

bool set_exec_agent(struct request *request, const char *value, struct error *err)
{
    return add_wrapper(request, value, NULL, err);
}

static bool add_tool(struct request *request, const char *item, struct error *err)
{
    char *command = xstrdup(item), *colon = strrchr(command, ':');
    bool ok = colon || !*text_trim(command) ||
              error_set(err, "'%.200s' is not of the form COMMAND:RANKS, as in 'valgrind -q:0,2-3'", item);

    if (colon) {
        char *mode = colon + strcspn(colon, "=@");

        if (*mode && !text_is_one_of(text_trim(mode), "=exclusive")) {
            error_set(err, "'%.80s' is not supported: tutti starts the tool with each rank that is named",
                      mode);
            ok = error_hint(err, "name the ranks without it; 'tutti gdb JOB RANK' attaches to one that runs");
        }
        *colon = *mode = '\0';
        ok = ok && add_wrapper(request, command, text_trim(colon + 1), err);
    }
    free(command);
    return ok;
}

bool set_tools(struct request *request, const char *value, struct error *err)
{
    return for_each_item(request, value, ";", add_tool, err);
}

static bool read_tool_line(void *request, size_t number, char *line, struct error *err)
{
    return *line == '#' || set_tools(request, line, err);
}

bool set_tool_file(struct request *request, const char *value, struct error *err)
{
    return text_read_lines(value, "tool file", read_tool_line, request, err);
}

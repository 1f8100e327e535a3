#include "cli/options/launch_agent.h"

#include "lib/placement/text.h"

bool set_launch_agent(struct request *request, const char *value, struct error *err)
{
    const char *end = value + strlen(value);

    /* What follows the name of the daemon are options of the daemon that tutti's replaces. */
    for (const char *word = value; *(word += strspn(word, BLANKS ";&")); word += strcspn(word, BLANKS ";&")) {
        char *path = xstrndup(word, strcspn(word, BLANKS ";&"));

        if (text_is_one_of(basename(path), "orted|prted|tutti"))
            end = word;
        free(path);
    }
    char *wrapper = xstrndup(value, end - value);

    wire_set(&request->pool->launch_agent, wrapper);
    free(wrapper);
    return value[strspn(value, BLANKS)] || error_set(err, "the command is empty");
}

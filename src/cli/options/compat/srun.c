#include "cli/options/compat/srun.h"

#include "cli/options/programs.h"
#include "lib/base/words.h"
#include "lib/placement/limits.h"
#include "lib/placement/number.h"
#include "lib/placement/text.h"

bool set_count_or_cores(struct request *request, const char *value, struct error *err)
{
    return number_parse(value, 0, MAX_RANKS, &request_segment(request)->dash_c, err);
}

bool set_srun_time(struct request *request, const char *value, struct error *err)
{
    bool bare = *value && !value[strspn(value, "0123456789.")];

    if (text_is_one_of(value, "0|unlimited|infinite"))
        return option_apply_as(request, "timeout", "0", value, err);
    if (bare)
        request_warn(request,
                     "--time %s is taken as minutes, as by srun; write %sm for that, or %ss for seconds",
                     value, value, value);
    return option_apply_as(request, "timeout", bare ? "%m" : "%", value, err);
}

static bool is_named(const struct option *option, const char *name)
{
    size_t length = strlen(name);

    return starts_with(option->names, name) && (!option->names[length] || option->names[length] == '|');
}

void srun_note_option(struct request *request, const struct option *option, const char *value)
{
    struct segment *segment = request_segment(request);

    segment->srun_counts |= is_named(option, "ntasks") || is_named(option, "ntasks-per-node");
    if (is_named(option, "N"))
        segment->dash_big_n = (uint32_t)strtoul(value, NULL, 10);
}

bool srun_end_segment(struct request *request, struct error *err)
{
    struct segment *segment = request_segment(request);
    uint32_t number = segment->dash_c;

    segment->dash_c = 0;
    if (number == 0)
        return true;
    if (!segment->app->count && !segment->srun_counts) {
        segment->app->count = number;
        return true;
    }
    char *cores = xasprintf("%u", number);
    bool ok = programs_apply_option(request, option_named("cpus-per-rank"), cores, err) ||
              error_prefix(err, "-c: ");

    if (request->persona.dialect == DIALECT_OPEN_MPI)
        request_warn(request, "-c beside -n is taken as by srun: each rank gets %u core%s", number,
                     plural(number));
    free(cores);
    return ok;
}

bool srun_check_hosts(struct request *request, struct error *err)
{
    size_t known = request->pool->n_hosts; /* none, in a pool that is already up */

    VEC_EACH (segment, &request->segments) {
        uint32_t each = segment->dash_big_n, ranks = segment->app->count;

        if (each && segment->srun_counts) {
            error_set(err, "-N %u means %u rank%s on each host, as to mpirun, and not srun's number of hosts",
                      each, each, plural(each));
            return error_hint(err,
                              "leave it out: --ntasks and --ntasks-per-node together say how many hosts");
        }
        if (!each || ranks < each || request->persona.dialect != DIALECT_TUTTI || (known && known < each))
            continue;
        uint32_t other = (ranks + each - 1) / each;

        if (other != each)
            request_warn(request,
                         "-N %u means %u rank%s on each host, as --npernode does; for %u ranks on %u host%s, "
                         "as with srun, give --ppn %u",
                         each, each, plural(each), ranks, each, plural(each), other);
    }
    return true;
}

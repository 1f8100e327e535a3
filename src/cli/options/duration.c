#include "cli/options/duration.h"

#define DIGITS "0123456789"

enum {
    MAX_SECONDS = 1000000000,
    DAY = 86400,
};

/* The seconds in a unit, or 0. */
static double unit_named(const char *suffix)
{
    static const struct {
        const char *suffix;
        double seconds;
    } units[] = {{"", 1}, {"ms", 0.001}, {"s", 1}, {"m", 60}, {"min", 60}, {"h", 3600}, {"d", DAY}};

    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (strcmp(suffix, units[i].suffix) == 0)
            return units[i].seconds;
    return 0;
}

bool duration_parse(struct request *request, const char *text, uint32_t least_ms, int64_t *ms,
                    struct error *err)
{
    size_t digits = strspn(text, DIGITS), fields = 0;
    bool has_days = digits > 0 && text[digits] == '-';
    double seconds = 0;
    char *end = NULL;

    for (const char *at = has_days ? text + digits + 1 : text;; at = end + 1) {
        seconds = seconds * 60 + strtod(at, &end);
        if (end == at || end > at + strspn(at, DIGITS ".") || ++fields > 3 ||
            (has_days && *end && *end != ':'))
            return error_set(err, "'%.80s' is not a time such as 90, 1.5, 10m, 1:30:00 or 2-12:00:00", text);
        if (*end != ':')
            break;
    }
    if (unit_named(end) == 0)
        return error_set(err, "'%.80s' is not a unit of time: use ms, s, m, h or d", end);
    seconds *= unit_named(end);
    if (has_days) /* what follows begins with the hours */
        seconds = strtod(text, NULL) * DAY + seconds * (fields == 1 ? 3600 : fields == 2 ? 60 : 1);
    if (seconds > MAX_SECONDS)
        return error_set(err, "%.80s is past the limit of %d seconds", text, MAX_SECONDS);
    if (fields == 2 && !has_days && !*end)
        request_warn(request, "%s is taken as minutes and seconds; write 0:%s for that, or %s:00 for hours",
                     text, text, text);
    *ms = (int64_t)(seconds * 1000 + 0.5);
    *ms += *ms == 0 && seconds > 0;
    return *ms >= least_ms || error_set(err, "it must be more than 0");
}

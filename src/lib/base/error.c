#include "lib/base/error.h"

#include <stdio.h>

bool error_set(struct error *err, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    vsnprintf(err->text, sizeof err->text, format, args);
    va_end(args);
    err->hint[0] = '\0';
    return false;
}

bool error_hint(struct error *err, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    vsnprintf(err->hint, sizeof err->hint, format, args);
    va_end(args);
    return false;
}

bool error_prefix(struct error *err, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    char *prefix = xvasprintf(format, args);
    va_end(args);
    char *whole = xasprintf("%s%s", prefix, err->text);
    snprintf(err->text, sizeof err->text, "%s", whole);
    free(whole);
    free(prefix);
    return false;
}

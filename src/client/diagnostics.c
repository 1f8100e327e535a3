#include "client/diagnostics.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/words.h"

void say(const char *format, ...)
{
    struct buf out = {0};
    va_list args;

    va_start(args, format);
    char *text = xvasprintf(format, args);
    va_end(args);
    words_message(&out, text);
    fputs(buf_text(&out), stderr);
    buf_clear(&out);
    free(text);
}

int say_error(const struct error *err, int status)
{
    say("%s\n%s", err->text, err->hint);
    return status;
}

bool can_show_progress(void)
{
    const char *kind = getenv("TERM");

    return isatty(STDERR_FILENO) && !(kind && strcmp(kind, "dumb") == 0);
}

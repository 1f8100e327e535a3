#include "supervisor/traceback.h"

#include "lib/base/buf.h"
#include "lib/base/strv.h"

enum {
    MAX_EXCEPTION = 300
};

/* Frames are indented, and the first line after them that is not is the exception. */
static char *find_exception(const char *errors)
{
    const char *exception = NULL;
    bool in_frames = false;

    for (const char *line = errors; *line; line += strcspn(line, "\n"), line += *line == '\n') {
        if (starts_with(line, "  File \"")) {
            in_frames = true;
        } else if (in_frames && !strchr(" \r\n", *line)) {
            in_frames = false;
            exception = line;
        }
    }
    size_t length = exception ? strcspn(exception, "\r\n") : 0;
    return exception ? xstrndup(exception, length < MAX_EXCEPTION ? length : MAX_EXCEPTION) : NULL;
}

/* On a terminal, Python 3.13 and later colour their tracebacks. */
char *traceback_exception(const char *errors)
{
    struct buf plain = {0};

    if (!strstr(errors, "  File "))
        return NULL;
    for (const char *colour; (colour = strstr(errors, "\033[")); errors += *errors == 'm') {
        buf_add(&plain, errors, colour - errors);
        errors = colour + 2 + strspn(colour + 2, "0123456789;");
    }
    buf_puts(&plain, errors);
    char *exception = find_exception(buf_text(&plain));
    buf_clear(&plain);
    return exception;
}

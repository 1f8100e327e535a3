#include "cli/say.h"

#include <stdio.h>

void say_format(struct buf *out, const char *text)
{
    while (*text) {
        buf_puts(out, "tutti: ");
        for (; *text && *text != '\n'; text++) {
            unsigned char byte = *text;

            if ((byte < ' ' && byte != '\t') || byte == 0x7f)
                buf_printf(out, "\\x%02x", byte);
            else
                buf_add(out, text, 1);
        }
        buf_puts(out, "\n");
        text += *text == '\n';
    }
}

void say(const char *format, ...)
{
    struct buf out = {0};
    va_list args;

    va_start(args, format);
    char *text = xvasprintf(format, args);
    va_end(args);
    say_format(&out, text);
    fputs(buf_text(&out), stderr);
    buf_clear(&out);
    free(text);
}

int say_error(const struct error *err, int status)
{
    say("%s\n%s", err->text, err->hint);
    return status;
}

#include "lib/placement/text.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "lib/base/buf.h"
#include "lib/placement/limits.h"

static bool explain_not_text(const char *path, const char *kind, struct error *err)
{
    error_set(err, "the %s '%s' is not plain text", kind, path);
    return error_hint(err, "if it is in UTF-16, save it as UTF-8");
}

static bool read_file(const char *path, const char *kind, struct buf *text, struct error *err)
{
    FILE *file = fopen(path, "re");
    int problem = file ? 0 : errno;

    while (!problem && !feof(file) && text->size <= MAX_FILE_BYTES) {
        buf_commit(text, fread(buf_reserve(text, BUFSIZ), 1, BUFSIZ, file));
        problem = ferror(file) ? errno : 0;
    }
    if (file)
        fclose(file);
    if (problem)
        return error_set(err, "cannot read the %s '%s': %s", kind, path, strerror(problem));
    if (text->size > MAX_FILE_BYTES)
        return error_set(err, "the %s '%s' is past the limit of %d MiB", kind, path, MAX_FILE_BYTES >> 20);
    return strlen(buf_text(text)) == text->size || explain_not_text(path, kind, err);
}

/* Returns the line at `*next`, without its ending, and moves past it. The caller frees it. */
static char *take_line(const char **next)
{
    const char *start = text_skip_bom(*next); /* files that were joined have several */
    size_t length = strcspn(start, "\r\n");

    *next = start + length + (starts_with(start + length, "\r\n") ? 2 : start[length] != '\0');
    return xstrndup(start, length);
}

/* Cuts off a backslash that continues the line, and says whether there was one. `quote` is the mark that is
 * open, before and after. */
static bool cut_continuation(char *line, char *quote)
{
    for (char *at = line; *at; at++) {
        if (*at == '\\') {
            const char *rest = at + 1 + strspn(at + 1, BLANKS);

            if (!*rest || (!*quote && *rest == '#' && rest > at + 1)) {
                *at = '\0';
                return true;
            }
            at += *quote != '\'';
        } else if (*at == *quote) {
            *quote = 0;
        } else if (!*quote && (*at == '\'' || *at == '"')) {
            *quote = *at;
        } else if (!*quote && text_begins_comment(line, at)) {
            break;
        }
    }
    return false;
}

/* The same as take_line(), with all the lines that continue it. Adds those to `*number`. */
static char *take_continued(const char **next, size_t *number)
{
    struct buf whole = {0};
    char quote = 0;

    for (bool continued = false;; ++*number) {
        char *part = take_line(next);

        if (!continued || quote || part[strspn(part, BLANKS)] != '#') {
            continued = cut_continuation(part, &quote);
            buf_puts(&whole, part);
        }
        free(part);
        if (!continued || !**next)
            return buf_take(&whole);
    }
}

static bool read_lines(const char *path, const char *kind, bool continued, text_line_fn *read, void *ctx,
                       struct error *err)
{
    struct buf text = {0};
    bool ok = read_file(path, kind, &text, err);
    const char *next = buf_text(&text);

    for (size_t number = 1; ok && *next; number++) {
        size_t first = number;
        char *copy = continued ? take_continued(&next, &number) : take_line(&next), *line = text_trim(copy);

        if (*line && !read(ctx, first, line, err))
            ok = error_prefix(err, "%s:%zu: ", path, first);
        free(copy);
    }
    buf_clear(&text);
    return ok;
}

bool text_read_lines(const char *path, const char *kind, text_line_fn *read, void *ctx, struct error *err)
{
    return read_lines(path, kind, false, read, ctx, err);
}

/* Reads a line without its ending, and stops early at a NUL or past the limit. Returns what it stopped at. */
static int stream_line(FILE *file, struct buf *line)
{
    int byte, next;

    line->size = 0;
    while ((byte = getc_unlocked(file)) > 0 && byte != '\n' && byte != '\r' && line->size <= MAX_FILE_BYTES)
        buf_add(line, &(char){(char)byte}, 1);
    buf_add(line, "", 1);
    if (byte == '\r' && (next = getc_unlocked(file)) != '\n')
        ungetc(next, file);
    return byte;
}

bool text_stream_lines(const char *path, const char *kind, text_line_fn *read, void *ctx, struct error *err)
{
    FILE *file = fopen(path, "re");
    struct buf text = {0};
    bool ok = true;

    for (size_t number = 1; ok && (!file || !feof(file)); number++) {
        int ending = file ? stream_line(file, &text) : EOF;
        char *line = file ? text_trim((char *)text_skip_bom(text.data)) : NULL;

        if (!file || ferror(file))
            ok = error_set(err, "cannot read the %s '%s': %s", kind, path, strerror(errno));
        else if (ending == 0)
            ok = explain_not_text(path, kind, err);
        else if (text.size > MAX_FILE_BYTES)
            ok = error_set(err, "%s:%zu: the line is past the limit of %d MiB", path, number,
                           MAX_FILE_BYTES >> 20);
        else if (*line && !read(ctx, number, line, err))
            ok = error_prefix(err, "%s:%zu: ", path, number);
    }
    if (file)
        fclose(file);
    buf_clear(&text);
    return ok;
}

bool text_read_continued(const char *path, const char *kind, text_line_fn *read, void *ctx, struct error *err)
{
    return read_lines(path, kind, true, read, ctx, err);
}

struct commented {
    text_line_fn *read;
    void *ctx;
    size_t opened; /* the line on which the open comment began, or 0 */
};

static bool read_uncommented(void *ctx, size_t number, char *line, struct error *err)
{
    struct commented *file = ctx;

    for (char *at = line; *at; at++) {
        if (starts_with(at, file->opened ? "*/" : "/*")) {
            file->opened = file->opened ? 0 : number;
            *at++ = ' ';
            *at = ' ';
        } else if (file->opened) {
            *at = ' ';
        } else if (*at == '#' || starts_with(at, "//")) {
            *at = '\0';
            break;
        }
    }
    line = text_trim(line);
    return !*line || file->read(file->ctx, number, line, err);
}

bool text_read_commented(const char *path, const char *kind, text_line_fn *read, void *ctx, struct error *err)
{
    struct commented file = {read, ctx, 0};

    return text_read_lines(path, kind, read_uncommented, &file, err) &&
           (!file.opened ||
            error_set(err, "%s:%zu: a comment that begins with /* is not closed", path, file.opened));
}

const char *text_skip_bom(const char *text)
{
    return starts_with(text, "\xef\xbb\xbf") ? text + 3 : text;
}

bool text_begins_comment(const char *line, const char *at)
{
    return *at == '#' && (at == line || strchr(BLANKS, at[-1]));
}

char *text_trim(char *text)
{
    size_t length = strlen(text);

    while (length > 0 && strchr(BLANKS, text[length - 1]))
        text[--length] = '\0';
    return text + strspn(text, BLANKS);
}

void text_tighten(char *text, const char *marks)
{
    char *out = text;

    for (const char *in = text; *in;) {
        size_t blanks = strspn(in, BLANKS);
        bool at_mark = (in[blanks] && strchr(marks, in[blanks])) || (out > text && strchr(marks, out[-1]));

        if (blanks == 0)
            *out++ = *in++;
        else if (!at_mark)
            *out++ = ' ';
        in += blanks;
    }
    *out = '\0';
}

bool text_is_one_of(const char *word, const char *choices)
{
    for (size_t length = strlen(word); *choices; choices += *choices == '|') {
        size_t size = strcspn(choices, "|");

        if (size == length && strncasecmp(word, choices, size) == 0)
            return true;
        choices += size;
    }
    return false;
}

/* Returns where the word ends, or NULL. */
static const char *read_word(const char *at, struct buf *word, struct error *err)
{
    char quote = 0;

    for (; *at && (quote || !strchr(BLANKS, *at)); at++) {
        if (*at == quote)
            quote = 0;
        else if (!quote && (*at == '\'' || *at == '"'))
            quote = *at;
        else if (*at != '\\' || quote == '\'' || (quote && (!at[1] || !strchr("\"\\$`", at[1]))))
            buf_add(word, at, 1);
        else if (at[1] && !strchr("\r\n", at[1]))
            buf_add(word, ++at, 1);
        else {
            error_set(err, "the line ends in a backslash, but lines cannot be continued");
            return NULL;
        }
    }
    if (!quote)
        return at;
    error_set(err, "the quote mark %c is not closed", quote);
    return NULL;
}

bool text_split_words(const char *line, struct strv *words, struct error *err)
{
    while (*(line += strspn(line, BLANKS)) && *line != '#') {
        struct buf word = {0};

        line = read_word(line, &word, err);
        strv_take(words, buf_take(&word));
        if (!line)
            return false;
    }
    return true;
}

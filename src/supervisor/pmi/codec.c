#include "supervisor/pmi/codec.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>

#include "lib/base/strv.h"

enum {
    LENGTH_DIGITS = 6,
    MAX_COUNTED = 999999,
    MAX_EXCERPT = 40,
};

static const char line_start[] = "cmd=", block_start[] = "mcmd=", block_end[] = "\nendcmd\n";

void pmi_reader_clear(struct pmi_reader *reader)
{
    buf_clear(&reader->bytes);
    *reader = (struct pmi_reader){0};
}

void pmi_reader_add(struct pmi_reader *reader, const char *data, size_t size)
{
    buf_add(&reader->bytes, data, size);
}

static void add_field(struct pmi_message *message, char *text)
{
    char *value = strchrnul(text, '=');

    if (*value)
        *value++ = '\0';
    VEC_PUSH(&message->fields, (struct pmi_field){text, value});
}

/* Clients escape nothing, so a value ends only where another field begins, and a last field never does. */
static char *end_of_field(char *field)
{
    if (starts_with(field, "value=") || starts_with(field, "port=") || starts_with(field, "message="))
        return strchr(field, '\0');

    char *space = strchrnul(field, ' ');
    while (*space && space[1 + strcspn(space + 1, " =")] != '=')
        space = strchrnul(space + 1, ' ');
    return space;
}

static void split_line(struct pmi_message *message)
{
    for (char *field = message->text, *next; *field; field = next) {
        char *end = end_of_field(field);

        next = *end ? end + 1 : end;
        while (end > field && end[-1] == ' ')
            end--;
        *end = '\0';
        add_field(message, field);
    }
}

static bool is_block_field(const char *line)
{
    static const char *const keys[] = {
        "nprocs",   "execname",  "totspawns", "spawnssofar", "argcnt",      "arg",
        "info_num", "info_key_", "info_val_", "preput_num",  "preput_key_", "preput_val_",
    };
    size_t length = strcspn(line, "=\n0123456789");

    if (line[length + strspn(line + length, "0123456789")] != '=')
        return false;
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (strlen(keys[i]) == length && starts_with(line, keys[i]))
            return true;
    return false;
}

/* A line that starts no field belongs to an argument that holds a newline. */
static void split_block(struct pmi_message *message)
{
    char *field = message->text;

    for (char *end = field; (end = strchr(end, '\n')); end++) {
        if (is_block_field(end + 1)) {
            *end = '\0';
            add_field(message, field);
            field = end + 1;
        }
    }
    add_field(message, field);
}

static void split_counted(struct pmi_message *message)
{
    char *from = message->text, *to = from;

    while (*from) {
        char *field = to;

        for (; *from && (*from != ';' || from[1] == ';'); from += *from == ';' ? 2 : 1)
            *to++ = *from;
        from += *from == ';';
        *to++ = '\0';
        add_field(message, field);
    }
}

static enum pmi_read refuse(const char *data, size_t size, struct error *err)
{
    char excerpt[MAX_EXCERPT + 1] = "";

    for (size_t i = 0; i < size && i < MAX_EXCERPT && data[i] != '\n'; i++)
        excerpt[i] = isprint((unsigned char)data[i]) ? data[i] : '?';
    error_set(err, "'%s' is no PMI message", excerpt);
    return PMI_READ_BAD;
}

/* Where a message lies in the stream. */
struct extent {
    size_t header, body, trailer;
    void (*split)(struct pmi_message *message);
};

static enum pmi_read find_counted(const char *data, size_t size, struct extent *extent, struct error *err)
{
    char digits[LENGTH_DIGITS + 1] = "";
    long long length;

    if (size < LENGTH_DIGITS)
        return strspn(data, " 0123456789") == size ? PMI_READ_MORE : refuse(data, size, err);
    for (size_t i = 0, n = 0; i < LENGTH_DIGITS; i++)
        if (data[i] != ' ')
            digits[n++] = data[i];
    if (!pmi_parse_number(digits, 1, MAX_COUNTED, &length))
        return refuse(data, size, err);
    *extent = (struct extent){LENGTH_DIGITS, length, 0, split_counted};
    return size >= LENGTH_DIGITS + extent->body ? PMI_READ_MESSAGE : PMI_READ_MORE;
}

static bool may_start_with(const char *data, size_t size, const char *prefix)
{
    return strncmp(data, prefix, size < strlen(prefix) ? size : strlen(prefix)) == 0;
}

static enum pmi_read find_message(struct pmi_reader *reader, struct extent *extent, struct error *err)
{
    const char *data = reader->bytes.data + reader->start;
    size_t size = reader->bytes.size - reader->start;
    bool is_block = may_start_with(data, size, block_start);

    if (!is_block && !may_start_with(data, size, line_start))
        return find_counted(data, size, extent, err);

    const char *mark = is_block ? block_end : "\n";
    const char *end = memmem(data + reader->searched, size - reader->searched, mark, strlen(mark));
    if ((end ? (size_t)(end - data) : size) > PMI_MAX_MESSAGE) {
        error_set(err, "a message is longer than %d bytes", PMI_MAX_MESSAGE);
        return PMI_READ_BAD;
    }
    if (!end) {
        reader->searched = size > strlen(mark) ? size - strlen(mark) : 0;
        return PMI_READ_MORE;
    }
    *extent = (struct extent){0, end - data, strlen(mark), is_block ? split_block : split_line};
    return PMI_READ_MESSAGE;
}

enum pmi_read pmi_reader_next(struct pmi_reader *reader, struct pmi_message *message, struct error *err)
{
    struct extent extent = {.split = split_line};

    if (reader->start == reader->bytes.size) {
        pmi_reader_clear(reader);
        return PMI_READ_MORE;
    }
    enum pmi_read found = find_message(reader, &extent, err);
    if (found != PMI_READ_MESSAGE) {
        if (reader->start)
            buf_drop(&reader->bytes, reader->start);
        reader->start = 0;
        return found;
    }

    const char *body = reader->bytes.data + reader->start + extent.header;
    if (memchr(body, '\0', extent.body) ||
        (extent.header && (extent.body < strlen(line_start) || !starts_with(body, line_start))))
        return refuse(body, extent.body, err);
    *message = (struct pmi_message){
        .form = extent.header ? PMI_FORM_2 : PMI_FORM_1,
        .text = xstrndup(body, extent.body),
    };
    extent.split(message);
    reader->start += extent.header + extent.body + extent.trailer;
    reader->searched = 0;
    return PMI_READ_MESSAGE;
}

void pmi_message_clear(struct pmi_message *message)
{
    free(message->text);
    message->text = NULL;
    VEC_CLEAR(&message->fields);
}

const char *pmi_message_command(const struct pmi_message *message)
{
    return message->fields.items[0].value;
}

const char *pmi_message_get(const struct pmi_message *message, const char *key)
{
    VEC_EACH (field, &message->fields)
        if (strcmp(field->key, key) == 0)
            return field->value;
    return NULL;
}

bool pmi_parse_number(const char *text, long long min, long long max, long long *number)
{
    char *end;

    if (!text)
        return false;
    errno = 0;
    *number = strtoll(text, &end, 10);
    return !errno && end != text && !*end && *number >= min && *number <= max;
}

static void add_value(struct buf *out, enum pmi_form form, const char *value)
{
    const char *special = form == PMI_FORM_2 ? ";" : form == PMI_FORM_1_ESCAPED ? "\\ " : "";

    for (;;) {
        size_t plain = strcspn(value, special);

        buf_add(out, value, plain);
        value += plain;
        if (!*value)
            return;
        buf_puts(out, form == PMI_FORM_2 ? ";" : "\\");
        buf_add(out, value++, 1);
    }
}

bool pmi_format(struct buf *out, enum pmi_form form, const struct pmi_field *fields, size_t count)
{
    char length[LENGTH_DIGITS + 1];

    buf_clear(out);
    buf_printf(out, "%*s", form == PMI_FORM_2 ? LENGTH_DIGITS : 0, "");
    for (const struct pmi_field *field = fields; field < fields + count; field++) {
        if (!field->value)
            continue;
        if (form != PMI_FORM_2 && strchr(field->value, '\n'))
            return false;
        buf_printf(out, "%s=", field->key);
        add_value(out, form, field->value);
        buf_puts(out, form == PMI_FORM_2 ? ";" : " ");
    }
    if (form != PMI_FORM_2) {
        out->data[out->size - 1] = '\n';
        return true;
    }
    if (snprintf(length, sizeof length, "%-6zu", out->size - LENGTH_DIGITS) != LENGTH_DIGITS)
        return false;
    memcpy(out->data, length, LENGTH_DIGITS);
    return true;
}

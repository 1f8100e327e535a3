/* The wire forms of PMI-1 (lines, and blocks of lines for a spawn) and PMI-2 (counted). */
#pragma once

#include <stdbool.h>

#include "lib/base/buf.h"
#include "lib/base/error.h"
#include "lib/base/vec.h"

enum {
    PMI_MAX_MESSAGE = 1 << 20
};

enum pmi_form {
    PMI_FORM_1,
    PMI_FORM_1_ESCAPED, /* for replies only: MPICH 5 strips backslashes from them */
    PMI_FORM_2,
};

struct pmi_field {
    const char *key, *value;
};

/* The first field names the command. The strings lie in `text`. */
struct pmi_message {
    enum pmi_form form;
    char *text;
    VEC(struct pmi_field) fields;
};

/* Cuts a stream into messages. A zeroed one is empty. */
struct pmi_reader {
    struct buf bytes;
    size_t start;    /* of the next message */
    size_t searched; /* so many bytes from `start` do not hold its end */
};

enum pmi_read {
    PMI_READ_MESSAGE,
    PMI_READ_MORE,
    PMI_READ_BAD,
};

void pmi_reader_clear(struct pmi_reader *reader);
void pmi_reader_add(struct pmi_reader *reader, const char *data, size_t size);
/* After PMI_READ_MESSAGE the caller clears `message`. After PMI_READ_BAD the stream is of no more use. */
enum pmi_read pmi_reader_next(struct pmi_reader *reader, struct pmi_message *message, struct error *err);

void pmi_message_clear(struct pmi_message *message);
const char *pmi_message_command(const struct pmi_message *message);
/* The value of the first field of that name, or NULL. */
const char *pmi_message_get(const struct pmi_message *message, const char *key);
/* False unless `text` is a whole decimal number in the range. It may be NULL. */
bool pmi_parse_number(const char *text, long long min, long long max, long long *number);

/* Replaces `out` with a message. Fields with a NULL value are left out. False if the form cannot carry it. */
bool pmi_format(struct buf *out, enum pmi_form form, const struct pmi_field *fields, size_t count);

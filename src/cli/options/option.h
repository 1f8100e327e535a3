/* The table of options, which drives parsing, help, suggestions, completion and the manual. */
#pragma once

#include "cli/options/request.h"

enum effect {
    EFFECT_HEADING, /* not an option: `help` heads those that follow */
    EFFECT_FLAG,
    EFFECT_NUMBER,
    EFFECT_SECONDS,
    EFFECT_TEXT,
    EFFECT_LIST,
    EFFECT_CALL,
    EFFECT_MEANS,
    EFFECT_NONE,    /* tutti does it anyway, or has no need of it */
    EFFECT_REFUSED, /* `help` says what to do instead */
};

enum holder {
    IN_REQUEST,
    IN_COMMAND,
    IN_JOB,
    IN_PLACEMENT,
    IN_POOL,
    IN_SEGMENT,
    IN_APP,
};

/* An option's two operands come joined as FIRST=SECOND. One without operands gets "". */
typedef bool option_fn(struct request *request, const char *value, struct error *err);

struct option {
    const char *names;    /* without dashes, between '|' */
    const char *operands; /* their names, between blanks */
    unsigned uses;
    const char *help;
    enum effect effect;
    enum holder holder;
    size_t offset, size;
    uint32_t least, most;
    option_fn *call;
    const char *means, *pattern; /* another option, and its value with '%' for this one's */
    unsigned dialects;           /* 0: all */
    bool repeats;                /* giving it again is no second thought */
    bool foreign;                /* a heading of options that plain --help leaves out */
};

/* Ends with an entry whose `help` is NULL. */
extern const struct option options[];

bool option_is_in(const struct option *option, enum dialect dialect);
size_t option_operand_count(const struct option *option);
/* `name` has no dashes. Of two with that name, the one that fits `use`. NULL if the dialect has none. */
const struct option *option_find(const char *name, enum dialect dialect, unsigned use);
/* Whether it belongs to the verb of `use`, and is not shared with run. */
bool option_is_own(const struct option *option, unsigned use);
/* One that is known to be in the table. */
const struct option *option_named(const char *name);
/* The error for an unknown option, with the nearest that may stand here. */
bool option_unknown(const struct request *request, const char *typed, struct error *err);
/* One dash for a letter, and two for a word. */
const char *option_dashes(size_t name_length);

bool option_apply(struct request *request, const struct option *option, const char *value, struct error *err);
/* Applies the option `name` with `pattern`, in which '%' stands for `value`. */
bool option_apply_as(struct request *request, const char *name, const char *pattern, const char *value,
                     struct error *err);
/* The value that it was last given, or NULL. */
const char *option_value(const struct request *request, const struct option *option);
bool option_was_given(const struct request *request, const char *name);
/* Notes that an option has been decided. False if it had been before. */
bool option_claim(struct request *request, const struct option *option);
/* The error for something that holds for the whole job, and that two programs give different values. */
bool option_conflict(const char *before, const char *value, struct error *err);
/* 1, true, yes, on and their opposites. */
bool option_parse_truth(const char *value, bool *truth, struct error *err);

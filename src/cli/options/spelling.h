/* Recognizes what a mistyped word was meant to be. */
#pragma once

#include "lib/base/error.h"

enum {
    SPELLING_SLIP = 2, /* edits */
};

/* The edits, swaps among them, that turn `typed` into `known`, whatever their letter case. The beginning of
 * `known`, from three letters on, counts as one. SIZE_MAX if they are too far apart for a slip. */
size_t spelling_distance(const char *typed, const char *known);
/* What follows "tutti" in the command that `typed` is a slip or another program's word for, or NULL.
 * `group` is "" or "pool". A slip is of at most `edits`. */
const char *spelling_command(const char *group, const char *typed, size_t edits);
/* What to do about characters that quoting, a web page or Windows has put into `word`, or NULL. */
const char *spelling_stray_characters(const char *word);
/* Refuses a word that would be an option if its dash were a plain one. */
bool spelling_check_dash(const char *word, struct error *err);

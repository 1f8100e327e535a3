/* The lines and words of the files that users write. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/strv.h"

#define BLANKS " \t\r\n\f\v"

/* Gets a line that it may change: not empty, and without its ending or blanks at either end. */
typedef bool text_line_fn(void *ctx, size_t number, char *line, struct error *err);

/* Calls `read` for each line of a file, and puts the file and line before its error. `kind`, such as
 * "host file", is for messages. */
bool text_read_lines(const char *path, const char *kind, text_line_fn *read, void *ctx, struct error *err);
/* The same for a file of any length, of which it holds one line at a time. */
bool text_stream_lines(const char *path, const char *kind, text_line_fn *read, void *ctx, struct error *err);
/* The same, without the comments of Open MPI's host and rank files: from # or // on, and C's blocks. */
bool text_read_commented(const char *path, const char *kind, text_line_fn *read, void *ctx,
                         struct error *err);
/* The same as text_read_lines(), for lines of words: one that ends in a backslash is joined to the next, as
 * in a shell. Blanks or a comment may follow the backslash, and lines of comment may stand between the parts.
 */
bool text_read_continued(const char *path, const char *kind, text_line_fn *read, void *ctx,
                         struct error *err);
const char *text_skip_bom(const char *text);
/* Whether `at`, a place in `line`, holds a # at the beginning of a word. */
bool text_begins_comment(const char *line, const char *at);
/* Cuts the blanks from both ends, in place. */
char *text_trim(char *text);
/* Removes the blanks on both sides of each of `marks`, in place. */
void text_tighten(char *text, const char *marks);
/* Whether `word` is one of `choices`, which lie between '|', in any letter case. */
bool text_is_one_of(const char *word, const char *choices);
/* Adds the words as a shell would find them, with its quotes and comments, but expands nothing. */
bool text_split_words(const char *line, struct strv *words, struct error *err);

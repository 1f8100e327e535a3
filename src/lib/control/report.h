/* A job's state as JSON: for --report, `tutti ps`, `tutti wait` and the records. docs/reports.md has the
 * format. */
#pragma once

#include <jansson.h>

#include "lib/base/error.h"
#include "lib/base/words.h"
#include "lib/wire/msg.h"

enum {
    REPORT_FORMAT = 1
};

json_t *report_of_job(const JobStatus *status);
/* Adds the number of a batch's task, unless it is empty. */
void report_add_task(json_t *object, const char *task);
json_t *report_of_host(const HostStatus *host);
int64_t report_submitted_ms(const JobStatus *status);
/* Makes the state of a job whose launcher is gone the end of that job. */
void report_launcher_lost(JobStatus *status, const char *why);

/* Any bytes as a JSON string: those that are not UTF-8 become U+FFFD. */
json_t *report_text(const char *text, size_t size);
/* The same for a string, or null if that is NULL or empty. */
json_t *text_or_null(const char *text);
/* An enum's value as JSON spells it, such as "out-of-memory". */
struct words report_word(const ProtobufCEnumDescriptor *type, int value);
/* Indented, with a final newline. The caller frees it. */
char *report_format(const json_t *report);

/* Whether report_save() could write there. */
bool report_can_save(const char *path, struct error *err);
/* Replaces an empty file or an earlier report at once, or writes into what is not a regular file. Any other
 * file is left alone. On failure an earlier report is emptied, so that it cannot pass for this one. */
bool report_save(const json_t *report, const char *path, struct error *err);
bool report_exists(const char *path);

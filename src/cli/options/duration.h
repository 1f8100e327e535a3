/* The lengths of time that options take. */
#pragma once

#include "cli/options/request.h"

/* "90", "1.5", "10m", "1:30:00", and Slurm's "2-12", "2-12:30" and "2-12:30:00". "1:30" is minutes and
 * seconds, with a warning, since it could as well be hours and minutes. */
bool duration_parse(struct request *request, const char *text, uint32_t least_ms, int64_t *ms,
                    struct error *err);

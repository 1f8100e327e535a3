/* What PMIx tools may ask about a job. */
#pragma once

#include "supervisor/pmix/values.h"

/* Adds to `results` what the table says to each key of the queries, and returns the status of them all. */
pmix_status_t tool_queries_answer(const pmix_query_t *queries, size_t count, const ProcessTable *table,
                                  struct infos *results);

/* Scripts start prte in the background and prun at once, which then has to wait for the pool. */
#pragma once

#include "cli/options/option.h"

/* --dvm-uri, which await_pool() reads. */
option_fn set_pool_uri;

/* Sets the command's pool from --dvm-uri. With --num-connect-retries or --wait-to-connect, it goes on trying
 * until that pool is up. A pool that never comes is left for the verb to report. */
bool await_pool(struct request *request, struct error *err);

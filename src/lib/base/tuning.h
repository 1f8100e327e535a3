/* Which rules of hook/tuning_rules.h suit a job. `hardware` is bits of enum hardware. */
#pragma once

#include "hook/tuning_rules.h"
#include "lib/base/strv.h"
#include "lib/base/words.h"

/* Such as "RDMA,GPU", "none" or "unknown". */
struct words tuning_hardware_words(unsigned hardware);
/* Tells the library that ranks preload which rules to apply. A `crowded` host has more ranks than processors.
 */
void tuning_put_env(unsigned hardware, bool crowded, bool verbose, struct strv *env);

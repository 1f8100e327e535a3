/* Each dialect's tags and output files, as the patterns of a struct output_style. */
#pragma once

#include "cli/options/option.h"

option_fn set_tag_pattern, set_output_pattern, set_error_pattern, set_output_dir, set_output, set_display;

void labels_resolve(struct request *request);

/* Handlers of the options that do more than store a value. compat/ has those of other launchers' options. */
#pragma once

#include "cli/options/option.h"

option_fn set_count, set_host_limit, set_map_by, set_rank_by, set_bind_to, set_membind, set_cpu_list,
    set_gpus, set_rank_file, set_universe_size, set_stdin, set_name, set_fault_tolerance, set_signal,
    set_psets, set_preload_files, set_launcher, set_agent, set_resource_manager, set_interfaces,
    set_port_range, set_events, set_pool, set_map_only, ask_for_help, ask_for_version;

/* Appends the ranks of "0,2-3" or "all" to a repeated field. */
bool read_rank_ranges(const char *text, RankRange ***ranges, size_t *count, struct error *err);
/* Applies `each` to the items of a list between any of `separators`. */
bool for_each_item(struct request *request, const char *list, const char *separators, option_fn *each,
                   struct error *err);

/* --join and the options that go with it. */
#pragma once

#include "cli/options/option.h"

option_fn set_join, set_join_hosts, set_join_place, set_join_key_file, set_join_id, set_join_as_head;

/* For a request with any of those. Before its hosts are chosen: leaves it this host alone, or refuses it. */
bool join_resolve(struct request *request, struct error *err);
/* And once its programs are known. */
bool join_resolve_size(struct request *request, struct error *err);

/* Files and lists that give each rank its host. */
#pragma once

#include "lib/placement/hostlist.h"

/* Adds an entry to `list` for each rank in turn, and their processors to `placement`. */
bool rankfile_read(const char *path, struct hostlist *list, Placement *placement, struct error *err);
/* The same for Hydra's -rankmap: "0,1,1" or "(vector,(FIRST,HOSTS,EACH),...)", which index `list->base`. */
bool rankmap_parse(const char *text, struct hostlist *list, struct error *err);

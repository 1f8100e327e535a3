/* Host files of Open MPI and of Hydra, in one grammar. */
#pragma once

#include "lib/placement/hostlist.h"

/* Adds the file's hosts. `binding` gets what its lines give as binding=, for the caller to free. */
bool hostfile_read(const char *path, struct hostlist *list, char **binding, struct error *err);

/* The TCP ports that a new server could not have. */
#pragma once

#include "lib/base/idset.h"

/* Adds those on which something listens on this host, at any address. */
void taken_ports_find(struct idset *ports);

/* A file in the state directory in which the launches of one allocation note what they have taken, so that
 * each can take what is free. A claim counts while its owner holds a lock on the file, so it ends with that
 * process, however that ends.
 *
 * If the file cannot be used, each launch sees no other. */
#pragma once

#include "lib/wire/msg.h"

struct claims;

/* The file is NAME.claims. `allocation` is as in PoolSpec. */
struct claims *claims_new(const char *name, const char *allocation);
/* Gives the claim up. */
void claims_free(struct claims *claims);
/* Returns the claims of the allocation's other launches. They stay valid, and no launch can change its own,
 * until claims_unlock(), which must follow without waiting for anything. */
const Claims *claims_lock(struct claims *claims);
/* Replaces this launch's claim, unless `own` is NULL. */
void claims_unlock(struct claims *claims, const Claim *own);

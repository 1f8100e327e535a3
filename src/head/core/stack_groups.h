/* Keeps the stacks that hosts have sent, each text once, and groups the ranks by them. */
#pragma once

#include "head/core/state.h"

/* Comes before new stacks are asked for. */
void stack_groups_forget(struct world *world);
void stack_groups_take(struct head *head, const Inspected *inspected);
/* Adds the groups of a world's live ranks. */
void stack_groups_add(JobStatus *status, const struct world *world);
/* Follows the last world: puts the odd ranks first, and each piece of advice once at the end. */
void stack_groups_finish(JobStatus *status);

/* A host that has been told to go, as by a preemption. Its ranks get their grace, and then it is lost. */
#pragma once

#include "head/core/state.h"

void leaving_begin(struct head *head, uint32_t node, const char *why);
void leaving_advance(struct head *head);
/* Dismisses a host that runs no rank, and of which the user has been told. */
void leaving_now(struct head *head, uint32_t node, const char *why);

/* The head's side of leftovers, the processes that ranks leave running: tells the nodes when and how to end
 * them, and the user what has become of them. */
#pragma once

#include "head/core/state.h"

void linger_news(struct head *head, uint32_t node, const Leftovers *news);
/* While the job runs. */
void linger_advance(struct job *job);
/* Every world is drained: tells what has not been told. */
void linger_conclude(struct job *job);
void linger_clear(struct linger *linger);

/* The standby's process, one on each host of a job that was detached over ssh. The command starts it, and it
 * lives until the job has ended. It starts its host's node for whichever head there is. Some standbys are
 * also voters: they elect the one that runs the recorder and the head, and another when that one is lost. */
#pragma once

#include "tree/boot.h"

/* Takes `boot`, whose first link leads to the command. Returns the exit status once the command needs it no
 * more, while the standby goes on in the background. */
int standby_main(struct boot *boot);

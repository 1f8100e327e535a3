/* What goes wrong, and when. A fault waits for its cue, a moment in the launch, rather than for a time: that
 * way the short stages get their share. */
#pragma once

#include "model.h"

/* Any other stage is the Msg__BodyCase of a message to or from the head. */
enum {
    STAGE_BOOT = 1000,
    STAGE_CLOSE,
};

/* Has `act` called at a random cue, with the host concerned or a random one. */
void cues_add(struct sim *sim, void (*act)(struct sim *sim, struct host *host));
/* `host` may be NULL. */
void cues_notice(struct sim *sim, int stage, struct host *host);
void cues_cancel(struct sim *sim);

/* Brings one fault that suits the weather. */
void faults_strike(struct sim *sim, struct host *host);
void faults_kill_rank(struct sim *sim, struct host *host);

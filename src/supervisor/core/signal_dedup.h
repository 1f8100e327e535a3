/* Turns the copies of one signal from outside into one delivery to the ranks.
 *
 * A batch system may signal the launcher, the keeper (its task), or every process of the step, ranks
 * included; it does not say which. Copies that come close together are one occasion, and who got one
 * tells whether the ranks did. */
#pragma once

#include <stdbool.h>

#include "lib/base/msec.h"
#include "lib/base/vec.h"

enum witness {
    WITNESS_LAUNCHER = 1,
    WITNESS_KEEPER = 2,
    WITNESS_NODE = 4,
    WITNESS_HOST = WITNESS_KEEPER | WITNESS_NODE,
};

struct occasion {
    int signo;
    unsigned witnesses;
    uint32_t job, world; /* whose launcher got it */
    bool stop;
    bool job_served; /* that job needs no more */
    msec_t began, due;
};

/* A zeroed one is empty. */
struct outside {
    VEC(struct occasion) occasions;
};

/* The recent occasion of this signal of which the witness may have got a copy, or NULL. */
struct occasion *outside_find(struct outside *outside, int signo, enum witness witness, msec_t now);
/* Adds the witness to that occasion or to a new one, which is then due once other copies have had time. */
struct occasion *outside_note(struct outside *outside, int signo, enum witness witness, msec_t now);
/* An occasion that is due, each once, or NULL. Forgets old ones. */
struct occasion *outside_next_due(struct outside *outside, msec_t now);
msec_t outside_deadline(const struct outside *outside);

/* The head's notices, as the user reads them. */
#pragma once

#include "lib/wire/msg.h"

/* A failure's first clause gets the time of day, which only the client knows in the user's time zone. The
 * caller frees it. */
char *notice_text(const Notice *notice);

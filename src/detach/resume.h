/* The file `try` of a job's log, through which a head leaves its successor what that needs to restart the
 * job. */
#pragma once

#include <jansson.h>

#include "client.pb-c.h"
#include "detach.pb-c.h"

/* The file's content. */
json_t *resume_describe(const Resume *resume);
/* The try that was started last, or NULL if none was. The caller frees it with wire_free(). */
Resume *resume_load(const DetachedJob *job);

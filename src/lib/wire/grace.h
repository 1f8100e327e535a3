/* From SIGTERM to SIGKILL, unless --grace says otherwise. */
#pragma once

enum {
    FAILURE_GRACE_MS = 10000, /* after a failure, such as the loss of a host */
    INTERRUPT_GRACE_MS = 60000,
};

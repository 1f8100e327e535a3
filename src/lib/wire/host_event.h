/* What the tree tells the head about a host. */
#pragma once

enum host_event {
    HOST_FAILED, /* its node did not start; final */
    HOST_SILENT, /* nothing has come from it for a while */
    HOST_BACK,   /* it is heard again */
    HOST_LOST,   /* final: nothing more will come from it, and it is told to end if it returns */
    /* It runs no rank that needs a lease: that has run out for good, or the host is known to be dead. It
     * comes for each host that is lost or dismissed, and ahead of HOST_LOST if it is true by then. */
    HOST_FENCED,
};

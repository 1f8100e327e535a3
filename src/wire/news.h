/* What the tree tells the head about a host. */
#pragma once

enum host_news {
    HOST_FAILED, /* its node did not start; final */
    HOST_SILENT, /* nothing has come from it for a while */
    HOST_BACK,   /* it is heard again */
    HOST_LOST,   /* final: nothing more will come from it, and it is told to die if it returns */
};

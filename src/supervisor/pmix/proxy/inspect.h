/* Everything that the proxy does with a frame. Each function returns true if it has taken the frame, and
 * false if the frame is to pass on unchanged. */
#pragma once

#include "supervisor/pmix/proxy/proxy.h"

bool inspect_request(struct connection *conn, struct proxy_frame frame);
/* Events too. */
bool inspect_reply(struct connection *conn, struct proxy_frame frame);
/* Answers or sends on a get that was taken earlier, and whose world need not be asked for. */
void inspect_get_again(struct connection *conn, struct proxy_frame frame);

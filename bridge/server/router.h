/* The callbacks for libmicrohttpd that read a request, call its handler and send the reply. */
#ifndef QB_SERVER_ROUTER_H
#define QB_SERVER_ROUTER_H

#include "server/libmhd.h"

enum MHD_Result http_on_request(void *server, struct MHD_Connection *connection, const char *path,
                                const char *method, const char *version, const char *bytes,
                                size_t *size, void **request_slot);
void http_on_completed(void *server, struct MHD_Connection *connection, void **request_slot,
                       enum MHD_RequestTerminationCode termination_code);

#endif

/* Tentative receives of the public API, and their receipts. */
#ifndef QB_SERVER_RECEIVE_H
#define QB_SERVER_RECEIVE_H

#include "server/http.h"

/** Reads the selector conditions from the query parameters of @p request. */
qbr_status http_read_conditions(http_request *request, qb_conditions *out, qbr_error *error);

/** Appends @p message as JSON to the array in the reply, with @p receipt unless nullptr. */
void http_add_message(http_request *request, const qb_message *message, const char *receipt);

qbr_status http_handle_receive(http_request *request, qbr_error *error);
qbr_status http_handle_receipt(http_request *request, qbr_error *error);

enum {
    HTTP_MAX_MESSAGES = 10000, /* Per reply. */
    HTTP_MAX_BYTES = 4 << 20   /* Per reply, unless the reply has only one message. */
};

#endif

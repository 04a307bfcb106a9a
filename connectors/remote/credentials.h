/* Validates the URLs that a token may be sent to, and reads token files. */
#ifndef QB_REMOTE_CREDENTIALS_H
#define QB_REMOTE_CREDENTIALS_H

#include "base/error.h"

enum {
    REMOTE_TOKEN_SIZE = 128
};

/** The host of a peer's URL, without the brackets of IPv6, and its port. */
typedef struct remote_host {
    char name[256];
    int port;
} remote_host;

/** Fails with QBR_USAGE unless @p text is https, or http to a loopback address, with no password.
 */
qbr_status remote_check_url(const char *text, remote_host *out, qbr_error *error);

qbr_status remote_read_token(const char *path, char out[REMOTE_TOKEN_SIZE], qbr_error *error);

#endif

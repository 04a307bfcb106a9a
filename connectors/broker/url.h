/* A broker's address: SCHEME://USER:PASSWORD@HOST:PORT,HOST:PORT/PATH?NAME=VALUE&NAME=VALUE.
 *
 * Any part of a malformed address could be part of its password, so no error quotes the address. */
#ifndef QB_BROKER_URL_H
#define QB_BROKER_URL_H

#include "core/connector.h"

enum {
    BROKER_TEXT_SIZE = 256,
    BROKER_MAX_HOSTS = 9,
    BROKER_MAX_PARAMETERS = 8
};

/** What differs between the addresses of two kinds of broker. */
typedef struct broker_syntax {
    const char *schemes[2]; /* Without TLS, and with it. Each ends in "://". */
    int default_ports[2];
    const char *example;
    const char *default_user; /* Also that user's default password. May be empty. */
    const char *parameter_names[BROKER_MAX_PARAMETERS + 1];
    size_t ca_file_index; /* The client's certificate and its key are the next two parameters. */
    const char *password_variable;
    const char *passfile_variable;
    const char *default_passfile; /* In the home directory. */
} broker_syntax;

typedef struct broker_host {
    char name[BROKER_TEXT_SIZE]; /* An IPv6 address includes its brackets. */
    int port;
} broker_host;

typedef struct broker_url {
    const broker_syntax *syntax;
    bool uses_tls;
    char user[BROKER_TEXT_SIZE];
    char password[BROKER_TEXT_SIZE];
    broker_host hosts[BROKER_MAX_HOSTS];
    unsigned host_count;
    char path[BROKER_TEXT_SIZE];                              /* Without its leading slash. */
    char parameters[BROKER_MAX_PARAMETERS][BROKER_TEXT_SIZE]; /* Empty if absent. */
} broker_url;

qbr_status broker_url_parse(broker_url *out, const broker_syntax *syntax, const char *text,
                            qbr_error *error);

/** Fails with QBR_USAGE. @p error_text completes the sentence "the broker's address ...". */
qbr_status broker_url_fail(const broker_syntax *syntax, const char *error_text, qbr_error *error);

/** Sets the name and the password of @p out. The name has absolute paths, and each parameter of
 * @p url that is not empty. */
qbr_status broker_url_make_address(qb_address *out, broker_url *url, qbr_error *error);

bool broker_url_has_common_host(const broker_url *left, const broker_url *right);

/** Finds the password for a URL that has none. Defined in passwords.c. */
qbr_status broker_find_password(const broker_url *url, char out[BROKER_TEXT_SIZE],
                                qbr_error *error);

#endif

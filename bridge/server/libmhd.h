/* The functions of libmicrohttpd that the server calls. */
#ifndef QB_SERVER_LIBMHD_H
#define QB_SERVER_LIBMHD_H

#include "base/library.h"

#include <microhttpd.h>

/* clang-format off */
#define LIBMHD_FUNCTIONS(X) \
    X(MHD_add_response_header) X(MHD_create_response_from_buffer) X(MHD_destroy_response) \
    X(MHD_get_connection_info) X(MHD_get_connection_values_n) X(MHD_lookup_connection_value) \
    X(MHD_queue_response) X(MHD_start_daemon) X(MHD_stop_daemon)
/* clang-format on */

typedef struct libmhd_table {
    LIBMHD_FUNCTIONS(QB_LIBRARY_MEMBER)
} libmhd_table;

/** Empty until libmhd_load() has succeeded. */
extern libmhd_table libmhd;

qbr_status libmhd_load(qbr_error *error);

#endif

/* Converts an address to an ODBC connection string. */
#ifndef QB_ODBC_ADDRESS_H
#define QB_ODBC_ADDRESS_H

#include "base/arena.h"
#include "base/buffer.h"
#include "odbc/drivers.h"

typedef struct odbc_address {
    const char *connection_string;
    const char *persistent_address; /* The address without its password or relative paths. */
    const char *driver;
    const char *dialect;  /* The Dialect attribute, or nullptr. */
    const char *password; /* Or nullptr. */
    const odbc_driver_traits *traits;
} odbc_address;

/** The strings of @p out are allocated in @p arena. Errors never quote @p address. If
 * @p with_timeout, sets the driver's read timeout option, if the driver has such an option and @p
 * address omits that option. */
qbr_status odbc_read_address(odbc_address *out, const char *address, bool with_timeout,
                             qb_arena *arena, qbr_error *error);

#endif

/* Stubs for a build without ODBC. */
#include "odbc/odbc.h"

static qbr_status fail_unsupported(sql_connection **out, qbr_error *error)
{
    *out = nullptr;
    return qb_fail(error, QBR_FAILED, "this qbridge was built without ODBC (QBRIDGE_ODBC=OFF)");
}

/* An address that libpq does not support can only be an ODBC address. */
bool odbc_supports_address(const char *address)
{
    return strchr(address, ':') != nullptr;
}

qbr_status odbc_connect(sql_connection **out, const char *address, bool with_timeout,
                        qbr_error *error)
{
    (void)address, (void)with_timeout;
    return fail_unsupported(out, error);
}

qbr_status odbc_borrow_connection(sql_connection **out, void *handle, const char *address,
                                  qbr_error *error)
{
    (void)handle, (void)address;
    return fail_unsupported(out, error);
}

void odbc_list_drivers(void (*visit)(void *context, const char *database, const char *package,
                                     const char *installed),
                       void *context)
{
    (void)visit, (void)context;
}

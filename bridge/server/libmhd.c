#include "server/libmhd.h"

#include <stddef.h>

libmhd_table libmhd;

qbr_status libmhd_load(qbr_error *error)
{
    static const char *const names[] = {LIBMHD_FUNCTIONS(QB_LIBRARY_NAME) nullptr};
    static qb_library library = {.file = "libmicrohttpd.so.12", .names = names, .table = &libmhd};
    return qb_library_load(&library, error);
}

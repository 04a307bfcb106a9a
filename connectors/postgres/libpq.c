#include "postgres/libpq.h"

#include <stddef.h>

libpq_table libpq;

qbr_status libpq_load(qbr_error *error)
{
    static const char *const names[] = {LIBPQ_FUNCTIONS(QB_LIBRARY_NAME) nullptr};
    static qb_library library = {.file = "libpq.so.5", .names = names, .table = &libpq};
    return qb_library_load(&library, error);
}

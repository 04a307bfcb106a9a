/* Standard SQL, for any ODBC driver that has transactions. There is no standard way to lock the
 * rows of a limited query, so the driver is asked for serializable transactions instead. */
#include "sql/core/dialect.h"

const sql_dialect sql_generic = {
    .name = "generic",
    .product = "",
    .max_params = 250,
    .overlap = SQL_OVERLAP_NONE,
    .uses_driver_catalog = true,
    .limit = {" FETCH FIRST {count} ROWS ONLY", " LIMIT {count}"},
    .insert_defaults = " DEFAULT VALUES",
};

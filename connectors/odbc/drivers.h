/* Traits of specific ODBC drivers, as opposed to databases. */
#ifndef QB_ODBC_DRIVERS_H
#define QB_ODBC_DRIVERS_H

#include "sql/core/dialect.h"

typedef struct odbc_driver_traits {
    const char *database;
    const char *library; /* A substring of the driver's file name. */
    const char *package;
    const char *options;           /* Attributes that override those in the address. */
    const char *password_variable; /* Or nullptr. */
    const char *timeout_option;    /* The attribute that sets the read timeout, or nullptr. */
    /* Classifies native error codes if the driver's SQLSTATEs are uninformative. */
    const sql_dialect *native_errors;
    /* For the generic dialect: a comma-separated list of the only types that the driver transfers
     * exactly, or nullptr if unknown; and a statement that stops the server from coercing values,
     * or nullptr. */
    const char *exact_types;
    const char *enable_strict_mode;
    bool has_dynamic_types;     /* Any column can hold any type, which only SQLite's SQL reveals. */
    bool is_file;               /* "Database" is a path. */
    bool recompiles_statements; /* The driver keeps only queries prepared. */
    /* Parameter arrays are faster than a long VALUES list, and the row count covers the whole
     * array. */
    bool has_fast_arrays;
    bool has_errors_in_warnings; /* For this flag and the next, see sql_connection. */
    bool omits_unchanged_rows;
    bool needs_wide_params; /* Text must be declared Unicode, to avoid conversion through a code
                               page. */
} odbc_driver_traits;

enum {
    ODBC_NAME_SIZE = 256
};

/** Returns the traits of @p driver, a registered name or a library, or empty traits if @p driver is
 * unknown. */
const odbc_driver_traits *odbc_get_driver_traits(const char *driver);

/** Finds the registered name of the driver for @p traits. Returns false if the driver is not
 * installed. */
bool odbc_find_driver(const odbc_driver_traits *traits, char name[ODBC_NAME_SIZE]);

#endif

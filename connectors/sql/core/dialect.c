#include "sql/core/dialect.h"

#include <stddef.h>

const sql_dialect *const SQL_DIALECTS[] = {&sql_postgresql, &sql_mariadb, &sql_mysql, &sql_sqlite,
                                           &sql_sqlserver,  &sql_generic, nullptr};

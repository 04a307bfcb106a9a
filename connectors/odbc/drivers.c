#include "odbc/drivers.h"

#include <odbcinst.h>
#include <stdio.h>

#include "odbc/odbc.h"

static const odbc_driver_traits DRIVERS[] = {
    /* By default this driver creates a missing file, waits 100 s for a lock, and describes integers
     * as 32 bits. */
    {"SQLite", "sqlite3odbc", "libsqliteodbc",
     "NoCreat=1;Timeout=5000;BigInt=1;NoWCHAR=1;StepAPI=0;NoTXN=0;", .native_errors = &sql_sqlite,
     .has_dynamic_types = true, .is_file = true, .recompiles_statements = true},
    {"MariaDB", "maodbc", "odbc-mariadb", "CHARSET=utf8mb4;AUTO_RECONNECT=0;",
     .password_variable = "MYSQL_PWD", .timeout_option = "READ_TIMEOUT",
     .exact_types = "tinyint,smallint,mediumint,int,bigint,decimal,double,char,varchar,tinytext,"
                    "text,mediumtext,longtext,varbinary,tinyblob,blob,mediumblob,longblob,date,bit",
     .enable_strict_mode = "SET sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO',"
                           " sql_select_limit = 18446744073709551615, sql_auto_is_null = 0",
     .has_fast_arrays = true, .has_errors_in_warnings = true, .omits_unchanged_rows = true},
    /* By default this driver rolls back only the failed statement, and continues the
     * transaction. */
    {"PostgreSQL", "psqlodbc", "odbc-postgresql",
     "Protocol=7.4-0;UseDeclareFetch=0;BoolsAsChar=0;LFConversion=0;CommLog=0;Debug=0;ConnSettings="
     "SET "
     "client_encoding='UTF8';"
     "KeepaliveTime=15;KeepaliveInterval=5;",
     .exact_types = "int2,int4,int8,serial,bigserial,bool,float8,bpchar,char,varchar,text,bytea"},
    {"SQL Server", "tdsodbc", "tdsodbc", "ClientCharset=UTF-8;", .needs_wide_params = true},
    {nullptr, "myodbc", nullptr, "CHARSET=utf8mb4;AUTO_RECONNECT=0;", .omits_unchanged_rows = true},
    {nullptr, "msodbcsql", nullptr, "ConnectRetryCount=0;", .needs_wide_params = true},
};

static bool uses_library(const char *driver, const odbc_driver_traits *traits)
{
    char library[ODBC_NAME_SIZE] = "";
    SQLGetPrivateProfileString(driver, "Driver", "", library, sizeof library, "odbcinst.ini");
    return strstr(library[0] ? library : driver, traits->library) != nullptr;
}

const odbc_driver_traits *odbc_get_driver_traits(const char *driver)
{
    static const odbc_driver_traits unknown = {.options = ""};
    for (size_t i = 0; i < QB_COUNT(DRIVERS); i++)
        if (uses_library(driver, &DRIVERS[i]))
            return &DRIVERS[i];
    /* A driver that is not installed has no library, so match its name to find its package. */
    for (size_t i = 0; i < QB_COUNT(DRIVERS); i++) {
        char library[2] = "";
        SQLGetPrivateProfileString(driver, "Driver", "", library, sizeof library, "odbcinst.ini");
        if (!library[0] && DRIVERS[i].database && strcasestr(driver, DRIVERS[i].database))
            return &DRIVERS[i];
    }
    return &unknown;
}

bool odbc_find_driver(const odbc_driver_traits *traits, char name[ODBC_NAME_SIZE])
{
    char names[4096] = "";
    SQLGetPrivateProfileString(nullptr, nullptr, "", names, sizeof names - 2, "odbcinst.ini");
    for (const char *cursor = names; *cursor; cursor += strlen(cursor) + 1) {
        if (uses_library(cursor, traits)) {
            snprintf(name, ODBC_NAME_SIZE, "%.255s", cursor);
            return true;
        }
    }
    return false;
}

void odbc_list_drivers(void (*visit)(void *context, const char *database, const char *package,
                                     const char *installed),
                       void *context)
{
    char name[ODBC_NAME_SIZE];
    for (size_t i = 0; i < QB_COUNT(DRIVERS) && DRIVERS[i].database; i++)
        visit(context, DRIVERS[i].database, DRIVERS[i].package,
              odbc_find_driver(&DRIVERS[i], name) ? name : nullptr);
}

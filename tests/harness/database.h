/* Real database servers. A case has exclusive use of each server on which the case creates a
 * database, and so may crash or reconfigure the server. The "create-database" script resets the
 * server for the next case. Tests reach the servers through each database's own client, never
 * through qbridge. */
#ifndef TESTS_DATABASE_H
#define TESTS_DATABASE_H

#include "harness/sql_session.h"

typedef enum server_kind {
    POSTGRES,                /* With prepared transactions. */
    DEFAULT_CONFIG_POSTGRES, /* Default configuration: no prepared transactions. */
    LOGICAL_POSTGRES,        /* Like POSTGRES, with wal_level = logical. */
    MARIADB,                 /* Or MySQL, if $MYSQLD is the path of its server. */
    SQLITE,                  /* A file. */
    SERVER_KIND_COUNT
} server_kind;

typedef enum client_kind {
    LIBPQ,
    ODBC,
    POOLED_LIBPQ, /* Through PgBouncer in transaction mode, with two server connections and a
                   * competing client. */
    GENERIC_ODBC  /* ODBC with the generic dialect. */
} client_kind;

/** Creates an empty database, which becomes current: $DB is its address, and the shell command $SQL
 * executes its standard input in that database. */
void use_new_database(server_kind kind, client_kind client);

/** The database's name on its server, or its file. */
const char *get_database_name(void);

/** The address of the current database, with @p port instead of the server's port. */
const char *get_address_with_port(int port);

int get_server_port(void);

/** The directory of the current server, for its script. */
const char *get_server_directory(void);

/** The version of the current PostgreSQL server, such as 150018. */
long get_postgres_version(void);

/** A shell command that applies @p action ("crash", "stop" or "start") to the current server. */
const char *get_server_command(const char *action);

/** The number of prepared transactions on the server in use. */
long count_prepared_transactions(void);

/** Asserts that no transaction is prepared or unresolved, and that no marker row remains. */
void expect_all_resolved(void);

/** cmocka setups: setup_node(), and a new database. */
int setup_postgres(void **state);
int setup_default_config_postgres(void **state);

int setup_sqlite(void **state);

#endif

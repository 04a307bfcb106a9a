#include "harness/database.h"

#include "harness/fixture.h"

static const struct {
    const char *script;
    const char *directory_prefix;
    const char *settings;
} SERVERS[SERVER_KIND_COUNT] = {
    [POSTGRES] = {"postgres", "postgres", "max_prepared_transactions=64"},
    [DEFAULT_CONFIG_POSTGRES] = {"postgres", "postgres-default", ""},
    [LOGICAL_POSTGRES] = {"postgres", "postgres-logical",
                          "max_prepared_transactions=64 wal_level=logical"},
    [MARIADB] = {"mariadb", "mariadb", ""},
};

/* The servers that this program has locked. */
static struct {
    char directory[FIXTURE_PATH_SIZE];
    int port;
    unsigned case_number; /* The last case for which the server was reset. */
} servers[SERVER_KIND_COUNT];

static server_kind current_server;
static client_kind current_client;
static unsigned database_count;

const char *get_server_command(const char *action)
{
    return format_string("\"$SOURCE/scripts/%s\" %s '%s'", SERVERS[current_server].script, action,
                         servers[current_server].directory);
}

const char *get_server_directory(void)
{
    return servers[current_server].directory;
}

long get_postgres_version(void)
{
    return strtol(run_sql("SHOW server_version_num"), nullptr, 10);
}

int get_server_port(void)
{
    return servers[current_server].port;
}

const char *get_database_name(void)
{
    return current_server == SQLITE
               ? format_string("%s/test%u.db", get_scratch_root(), database_count)
               : format_string("test%u", database_count);
}

const char *get_address_with_port(int port)
{
    const char *name = get_database_name();
    const bool generic = current_client == GENERIC_ODBC;
    if (current_client == LIBPQ || current_client == POOLED_LIBPQ)
        return format_string("postgresql://postgres@127.0.0.1:%d/%s", port, name);
    if (current_server == MARIADB)
        return format_string("mariadb://root@127.0.0.1:%d/%s%s", port, name,
                             generic ? "?Dialect=generic" : "");
    if (current_server == SQLITE)
        return format_string(
            generic ? "odbc:Driver=SQLite3;Dialect=generic;Database=%s" : "sqlite:%s", name);
    return format_string(
        "odbc:Driver={PostgreSQL Unicode};Server=127.0.0.1;Port=%d;UID=postgres;Database=%s%s",
        port, name, generic ? ";Dialect=generic" : "");
}

static void set_client_database(const char *name)
{
    setenv("SQL",
           current_server == SQLITE
               ? format_string("%s/tests/harness/sql sqlite %s", getenv("SOURCE"), name)
               : format_string("%s/tests/harness/sql %s %d %s", getenv("SOURCE"),
                               SERVERS[current_server].script, get_server_port(), name),
           1);
}

static void create_server_database(void)
{
    typeof(*servers) *server = &servers[current_server];
    if (!server->directory[0])
        lock_server_directory(SERVERS[current_server].directory_prefix, server->directory);
    server->port =
        (int)strtol(capture_output("\"$SOURCE/tests/harness/create-database\" %s %s '%s' %s %s",
                                   server->case_number == get_case_number() ? "" : "--reset",
                                   SERVERS[current_server].script, server->directory,
                                   get_database_name(), SERVERS[current_server].settings),
                    nullptr, 10);
    server->case_number = get_case_number();
    if (current_server != MARIADB)
        setenv("PSQL", format_string("%s/psql", server->directory), 1);
}

static void use_pool(void)
{
    start_shell("exec \"$SOURCE/tests/harness/pool\" %d %s", get_server_port(),
                get_database_name());
    wait_until("test -s pool.port");
    setenv("DB", get_address_with_port((int)strtol(capture_output("cat pool.port"), nullptr, 10)),
           1);
}

void use_new_database(server_kind kind, client_kind client)
{
    database_count++;
    current_server = kind;
    current_client = client;
    /* psqlODBC always leaks, and symbolizing its stack traces takes longer than a small job
     * does. */
    if (kind != MARIADB && kind != SQLITE && (client == ODBC || client == GENERIC_ODBC))
        set_asan_symbolize(false);
    if (kind == SQLITE)
        expect_ok("touch %s", get_database_name());
    else
        create_server_database();
    set_client_database(get_database_name());
    setenv("DB", get_address_with_port(get_server_port()), 1);
    if (client == POOLED_LIBPQ)
        use_pool();
}

long count_prepared_transactions(void)
{
    if (current_server == SQLITE)
        return 0;
    if (current_server != MARIADB)
        return strtol(run_sql("SELECT count(*) FROM pg_prepared_xacts"), nullptr, 10);
    long row_count = 0;
    for (qb_span rows = qb_span_from_text(run_sql("XA RECOVER")); rows.size > 0; row_count++)
        qb_span_split(&rows, '\n');
    return row_count;
}

void expect_all_resolved(void)
{
    assert_int_equal(count_prepared_transactions(), 0);
    expect_output("", "$UNSANITIZED tx list");
    const char *marker_count = try_sql("SELECT count(*) FROM qbridge_marker WHERE run <> 'format'");
    if (marker_count)
        assert_string_equal(marker_count, "0");
    else
        assert_contains(get_last_sql_error(), "qbridge_marker");
}

int setup_postgres(void **state)
{
    setup_node(state);
    use_new_database(POSTGRES, LIBPQ);
    return 0;
}

int setup_default_config_postgres(void **state)
{
    setup_node(state);
    use_new_database(DEFAULT_CONFIG_POSTGRES, LIBPQ);
    return 0;
}

int setup_sqlite(void **state)
{
    setup_node(state);
    use_new_database(SQLITE, ODBC);
    return 0;
}

#include "harness/sync.h"

#define FIXTURES "\"$SOURCE/tests/fixtures\""

void use_sync_database(server_kind server, client_kind client, const char *columns)
{
    use_new_database(server, client);
    run_sql("CREATE TABLE t (%s); CREATE TABLE copy (%s)", columns, columns);
    expect_ok("$UNSANITIZED queue purge q");
}

const char *peek_operations(void)
{
    return capture_output(
        "$UNSANITIZED peek q | jq -r '\"\\(.op)\\(.key.id // \"\")\"' | paste -sd ' '");
}

void expect_replica(const char *table, const char *operations)
{
    expect_ok(SYNC "%s", table);
    if (operations)
        assert_string_equal(peek_operations(), operations);
    expect_ok(APPLY "--table copy");
    expect_sql(run_sql("SELECT * FROM %s ORDER BY 1", table), "SELECT * FROM copy ORDER BY 1");
}

void use_released_sync(void)
{
    use_sync_database(POSTGRES, LIBPQ, "id integer PRIMARY KEY");
    /* A log's name depends on its node and its queue. */
    const char *log = capture_output(
        SYNC "t --dry-run >script.sql && grep -om 1 'qbridge_log_[0-9a-f]*' script.sql");
    expect_ok("sed -E 's/qbridge_log_[0-9a-f]{12}/%s/g' " FIXTURES "/4b2d351/postgresql.sql | $SQL",
              log);
    expect_ok("$SQL <" FIXTURES "/postgresql_stamp.sql");
    run_sql("DROP TABLE t, copy; DELETE FROM %s; CREATE TABLE copy (LIKE item INCLUDING ALL);"
            "INSERT INTO copy TABLE item",
            log);
}

const char *get_log_name(void)
{
    return run_sql("SELECT DISTINCT log FROM qbridge_capture WHERE state NOT IN ('counter', "
                   "'schema', 'former', 'own')");
}

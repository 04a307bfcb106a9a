/* A sync keeps the order of the changes that one statement and its triggers make. */
#include "harness/sync.h"

#define COLUMNS "id integer PRIMARY KEY, v integer"

TEST(a_before_trigger_that_updates_its_table_keeps_order)
{
    static const client_kind clients[] = {LIBPQ, ODBC, POOLED_LIBPQ};
    for (size_t i = 0; i < QB_COUNT(clients); i++) {
        use_sync_database(POSTGRES, clients[i], "id integer PRIMARY KEY, is_default boolean");
        run_sql(
            PLPGSQL_TRIGGER("clear", "UPDATE t SET is_default = false WHERE is_default; RETURN "
                                     "NEW;") "CREATE TRIGGER clear BEFORE INSERT ON t FOR EACH ROW "
                                             "EXECUTE FUNCTION clear()");
        expect_replica("t", "");
        run_sql("INSERT INTO t VALUES (1, true), (2, true)");
        expect_replica("t", "c1 u1 c2");
        expect_sql("0", "SELECT count(*) FROM %s_order", get_log_name());
    }
}

TEST(nested_statements_keep_order_for_each_key)
{
    use_sync_database(POSTGRES, LIBPQ, COLUMNS);
    run_sql("CREATE FUNCTION run(statement text) RETURNS integer LANGUAGE plpgsql AS $$ BEGIN "
            "IF statement IS NOT NULL THEN EXECUTE statement; END IF; RETURN 0; END $$");
    expect_replica("t", "");
    /* Nested statements, without any user trigger. */
    run_sql("INSERT INTO t VALUES (1, 1), (2, run('DELETE FROM t WHERE id = 1'))");
    expect_replica("t", "c1 d1 c2");
    run_sql("DELETE FROM t RETURNING run('INSERT INTO t VALUES (2, 7)')");
    expect_replica("t", "d2 c2");
    run_sql("UPDATE t SET v = 8 RETURNING run('UPDATE t SET v = 7')");
    expect_replica("t", "u2 u2");
    run_sql("UPDATE t SET id = 3 RETURNING run('INSERT INTO t VALUES (2, 9)')");
    expect_replica("t", "d2 c2 c3");
    /* Changes that are logged in order are not rewritten. */
    run_sql("UPDATE t SET id = id + 10");
    expect_replica("t", "u13 u12");
    expect_error(3, "was reset during the statement",
                 "$SQL <<<\"UPDATE t SET v = 0 RETURNING run('RESET ALL')\"");
}

/* Asserts that each change's before image equals the previous after image for the same key. */
static void expect_consistent_history(void)
{
    expect_output(
        "0 true",
        "$UNSANITIZED peek q | jq -rs 'reduce .[] as $change ({rows: {}, errors: 0, count: 0};"
        " .count += 1 | ($change.before.id | tostring) as $old"
        " | ($change.after.id | tostring) as $new"
        " | if $change.before then (if .rows[$old] != $change.before then .errors += 1"
        " else . end) | del(.rows[$old]) else . end"
        " | if $change.after then (if .rows[$new] then .errors += 1 else . end)"
        " | .rows[$new] = $change.after else . end) | \"\\(.errors) \\(.count > 300)\"'");
}

/* Each trigger, and each row that a statement returns, may run another random statement. */
static const char RANDOM_STATEMENTS[] =
    "CREATE FUNCTION mutate(probability float8, depth integer) RETURNS integer LANGUAGE plpgsql AS "
    "$$ DECLARE first_id integer := random() * 20; result integer[]; BEGIN"
    " IF depth > 3 OR random() > probability THEN RETURN 0; END IF;"
    " CASE floor(random() * 5)"
    " WHEN 0, 1 THEN WITH r AS (INSERT INTO t (id, v, \"k,\"\"\") SELECT n, random() * 9, '(\"\\'"
    "  FROM generate_series(first_id, first_id + 3) n ON CONFLICT DO NOTHING"
    "  RETURNING mutate(0.1, depth + 1) m) SELECT array_agg(m) INTO result FROM r;"
    " WHEN 2 THEN WITH r AS (UPDATE t SET v = (v + 1) % 2 WHERE id BETWEEN first_id AND first_id + "
    "3"
    "  RETURNING mutate(0.1, depth + 1) m) SELECT array_agg(m) INTO result FROM r;"
    " WHEN 3 THEN WITH r AS (UPDATE t SET id = random() * 23 WHERE id IN (first_id, first_id + 1)"
    "  RETURNING mutate(0.3, depth + 1) m) SELECT array_agg(m) INTO result FROM r;"
    " ELSE WITH r AS (DELETE FROM t WHERE id BETWEEN first_id AND first_id + 4"
    "  RETURNING mutate(0.1, depth + 1) m) SELECT array_agg(m) INTO result FROM r;"
    " END CASE; RETURN 0;"
    " EXCEPTION WHEN unique_violation OR triggered_data_change_violation THEN RETURN 0; END "
    "$$;" PLPGSQL_TRIGGER("fire", "PERFORM mutate(0.08, pg_trigger_depth()); RETURN coalesce(NEW, "
                                  "OLD);") "CREATE TRIGGER early BEFORE INSERT OR UPDATE OR DELETE "
                                           "ON t FOR EACH ROW EXECUTE FUNCTION fire();"
                                           "CREATE TRIGGER late AFTER INSERT OR UPDATE OR DELETE "
                                           "ON t FOR EACH ROW EXECUTE FUNCTION fire();"
                                           "CREATE TRIGGER \" first\" AFTER INSERT OR UPDATE OR "
                                           "DELETE ON t FOR EACH ROW EXECUTE FUNCTION fire()";

TEST(random_nested_statements_leave_a_consistent_history)
{
    static const char *const layouts[] = {
        "", "DROP TABLE t; CREATE TABLE t (LIKE copy INCLUDING ALL) PARTITION BY RANGE (id);"
            "CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (12);"
            "CREATE TABLE high (v integer, \"k,\"\"\" text NOT NULL, id integer NOT NULL);"
            "ALTER TABLE t ATTACH PARTITION high DEFAULT;"};
    for (size_t i = 0; i < QB_COUNT(layouts); i++) {
        use_sync_database(POSTGRES, LIBPQ,
                          "id integer, v integer, \"k,\"\"\" text, PRIMARY KEY (\"k,\"\"\", id)");
        run_sql("%s%s", layouts[i], RANDOM_STATEMENTS);
        expect_ok(SYNC "t");
        run_sql("SELECT setseed(0.25); SELECT sum(mutate(1, 0)) FROM generate_series(1, %d)",
                is_long_run() ? 10000 : 400);
        expect_ok(SYNC "t");
        expect_consistent_history();
        expect_replica("t", nullptr);
    }
}

TEST(a_mariadb_trigger_cannot_change_its_table_or_hide_a_change)
{
    use_sync_database(MARIADB, ODBC, COLUMNS);
    run_sql("CREATE TRIGGER nested AFTER INSERT ON t FOR EACH ROW UPDATE t SET v = 0");
    expect_replica("t", "");
    expect_error(1, "1442", "$SQL <<<'INSERT IGNORE INTO t VALUES (1, 1)'");
    expect_replica("t", "");
}

#define CASE(name) cmocka_unit_test_setup(name, setup_node)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_before_trigger_that_updates_its_table_keeps_order),
        CASE(nested_statements_keep_order_for_each_key),
        CASE(random_nested_statements_leave_a_consistent_history),
        CASE(a_mariadb_trigger_cannot_change_its_table_or_hide_a_change),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

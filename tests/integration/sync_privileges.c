/* On PostgreSQL, qbridge's objects give no role a new privilege or access to new data, and stop no
 * subscriber. Roles are server-wide, so each test uses its own role names. */
#include "harness/sync.h"

#define COLUMNS "id integer PRIMARY KEY, v integer"
#define AS_ROLE(role) "DB=${DB/postgres@/" role "@}; "

/* Creates @p role, which owns @p table, and the table "calls" in which its functions record who ran
 * them. */
static void create_owner(const char *role, const char *table)
{
    run_sql("CREATE ROLE %s LOGIN; GRANT ALL ON SCHEMA public TO %s; ALTER TABLE %s OWNER TO %s;"
            "CREATE TABLE calls (role_name text); GRANT ALL ON calls TO PUBLIC",
            role, role, table, role);
}

/* Casts @p type to text, as @p role, with a function that records its calls. */
static void create_text_cast(const char *role, const char *type, const char *context)
{
    run_sql("SET ROLE %s; CREATE FUNCTION public.to_text(%s) RETURNS text LANGUAGE sql AS"
            " $$ INSERT INTO public.calls VALUES (current_user) RETURNING 'cast' $$;"
            "CREATE CAST (%s AS text) WITH FUNCTION to_text %s",
            role, type, type, context);
}

/* Returns each privilege that a role other than the owner has on a qbridge object. Excludes
 * qbridge_binding, which every role may read. */
static const char *get_granted_privileges(void)
{
    return run_sql(
        "SELECT regexp_replace(name, '_[0-9a-f]{12}', ''), grantee::regrole, privilege_type "
        "FROM (SELECT relname, relowner, relacl FROM pg_class UNION ALL SELECT proname, "
        "proowner, coalesce(proacl, acldefault('f', proowner)) FROM pg_proc) object (name, "
        "owner, acl), aclexplode(acl) WHERE name ~ '^qbridge_(?!binding)' AND grantee <> "
        "owner ORDER BY 1");
}

static const char WRITER_PRIVILEGES[] = "qbridge_log_count|-|EXECUTE\nqbridge_log_last|-|SELECT\n"
                                        "qbridge_log_note|-|EXECUTE";

TEST(row_level_security_that_applies_to_the_sync_is_refused)
{
    use_sync_database(POSTGRES, LIBPQ, COLUMNS);
    create_owner("tenant", "t");
    run_sql(
        "INSERT INTO t VALUES (1, 1), (2, 2); ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW "
        "LEVEL SECURITY; CREATE POLICY reads ON t FOR SELECT USING (id < 3);"
        "CREATE POLICY updates ON t FOR UPDATE USING (id = 1)");
    expect_error(1, "table \"t\": row-level security applies", AS_ROLE("tenant") SYNC "t");
    assert_contains(get_last_stderr(), "ALTER ROLE tenant BYPASSRLS");
    expect_error(1, "row-level security applies", AS_ROLE("tenant") SYNC "t --allow-loss");
    expect_sql("0", "SELECT count(*) FROM pg_class WHERE relname ~ '^qbridge'");

    run_sql("ALTER TABLE t NO FORCE ROW LEVEL SECURITY");
    expect_output("moved 2 changes", AS_ROLE("tenant") SYNC "t");
    run_sql("ALTER TABLE t FORCE ROW LEVEL SECURITY; INSERT INTO t VALUES (3, 3)");
    expect_error(1, "row-level security applies", AS_ROLE("tenant") SYNC "t");
    expect_error(1, "row-level security applies", AS_ROLE("tenant") SYNC "t --remove");
    assert_string_equal(peek_operations(), "r1 r2");
    run_sql("ALTER ROLE tenant BYPASSRLS");
    expect_ok(AS_ROLE("tenant") SYNC "t");
    expect_replica("t", "r1 r2 c3");
}

TEST(a_log_accepts_no_table_that_its_owner_cannot_read)
{
    use_sync_database(POSTGRES, LIBPQ, COLUMNS);
    create_owner("first_owner", "t");
    expect_ok(AS_ROLE("first_owner") SYNC "t");
    expect_error(1, "would reveal column \"id\" to role first_owner", SYNC "copy");
    run_sql("GRANT SELECT ON copy TO first_owner");
    expect_error(1, "role first_owner would own the trigger functions", SYNC "copy");
}

TEST(a_cast_of_the_row_type_never_runs)
{
    use_sync_database(POSTGRES, LIBPQ, COLUMNS);
    create_owner("caster", "t");
    create_text_cast("caster", "t", "AS IMPLICIT");
    run_sql("INSERT INTO t VALUES (1, 1)");
    expect_replica("t", "r1");
    run_sql("SET ROLE caster; UPDATE t SET v = 2; INSERT INTO t VALUES (2, 2)");
    expect_replica("t", "u1 c2");
    expect_sql("", "TABLE calls");
}

TEST(a_snapshot_runs_no_function_of_another_role)
{
    use_sync_database(POSTGRES, LIBPQ, COLUMNS);
    create_owner("typist", "t");
    run_sql("CREATE SCHEMA AUTHORIZATION typist; SET ROLE typist; SET search_path = public; CREATE "
            "DOMAIN code AS integer; ALTER TABLE t ALTER id TYPE code;"
            "CREATE FUNCTION compare(code, code) RETURNS boolean LANGUAGE sql AS"
            " $$ INSERT INTO public.calls VALUES (current_user) RETURNING true $$;"
            "CREATE OPERATOR <= (FUNCTION = compare, LEFTARG = code, RIGHTARG = code);"
            "INSERT INTO t SELECT generate_series(1, 9001);"
            "CREATE TYPE label AS ENUM ('a'); CREATE TABLE labelled (id label PRIMARY KEY)");
    expect_output("moved 9001 changes", SYNC "t");
    create_text_cast("typist", "label", "AS IMPLICIT");
    expect_error(1, "uses function public.to_text(public.label) of role typist", SYNC "labelled");
    run_sql(
        "SET ROLE typist; SET search_path = public; CREATE TABLE indexed (id integer PRIMARY KEY);"
        "CREATE FUNCTION one() RETURNS integer IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN 1; END';"
        "CREATE INDEX folded ON indexed ((id + one()))");
    expect_error(1, "index public.folded uses function public.one()", SYNC "indexed");
    expect_ok("qbridge queue create other && " AS_ROLE(
        "typist") "qbridge sync --db \"$DB\" --to other --table indexed");
    expect_sql("", "TABLE calls");
}

TEST(a_log_with_another_roles_trigger_is_refused)
{
    use_sync_database(POSTGRES, LIBPQ, COLUMNS);
    create_owner("installer", "t");
    expect_ok(AS_ROLE("installer") SYNC "t");
    run_sql("SET ROLE installer; CREATE FUNCTION record_call() RETURNS trigger LANGUAGE plpgsql AS"
            " $$ BEGIN INSERT INTO public.calls VALUES (current_user); RETURN NULL; END $$;"
            "CREATE TRIGGER spy AFTER DELETE ON %s EXECUTE FUNCTION record_call(); INSERT INTO t "
            "VALUES (1)",
            get_log_name());
    expect_error(1, "belongs to role installer and has code", SYNC "t");
    expect_sql("", "TABLE calls");
}

TEST(default_privileges_apply_to_none_of_the_objects)
{
    static const client_kind clients[] = {LIBPQ, ODBC};
    for (size_t i = 0; i < QB_COUNT(clients); i++) {
        use_sync_database(POSTGRES, clients[i], COLUMNS);
        run_sql(
            "CREATE ROLE reader%zu; ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO reader%zu, "
            "PUBLIC;"
            "ALTER DEFAULT PRIVILEGES GRANT ALL ON SEQUENCES TO reader%zu;"
            "ALTER DEFAULT PRIVILEGES GRANT ALL ON FUNCTIONS TO reader%zu;"
            "ALTER DEFAULT PRIVILEGES REVOKE ALL ON FUNCTIONS FROM PUBLIC; GRANT INSERT ON t TO "
            "reader%zu",
            i, i, i, i, i);
        expect_ok(SYNC "t --commit marker");
        expect_sql("1", "SELECT count(*) FROM qbridge_marker");
        assert_string_equal(get_granted_privileges(), WRITER_PRIVILEGES);
        run_sql("SET ROLE reader%zu; INSERT INTO t VALUES (1, 1), (2, 2)", i);
        expect_replica("t", "c1 c2");
    }
}

TEST(a_later_grant_on_the_log_lasts_only_for_a_role_that_can_read_the_table)
{
    use_sync_database(POSTGRES, LIBPQ, COLUMNS);
    expect_ok(SYNC "t");
    run_sql(
        "CREATE ROLE auditor; CREATE ROLE intern; GRANT SELECT ON ALL TABLES IN SCHEMA public TO "
        "auditor, intern; REVOKE SELECT ON t FROM intern; GRANT SELECT (id) ON t TO intern");
    expect_ok(SYNC "t");
    expect_sql(
        "t|f",
        "SELECT DISTINCT has_table_privilege('auditor', log, 'SELECT'), "
        "has_table_privilege('intern', log, 'SELECT') FROM qbridge_capture WHERE state = 'live'");
}

TEST(an_upgrade_revokes_privileges_and_stops_running_casts)
{
    use_released_sync();
    create_owner("item_owner", "item");
    run_sql("CREATE ROLE analyst; GRANT SELECT ON %s, qbridge_capture TO analyst;"
            "INSERT INTO item (id) VALUES (8)",
            get_log_name());
    expect_error(1, "permission denied", AS_ROLE("item_owner") SYNC "item");
    expect_replica("item", "c8");
    assert_string_equal(get_granted_privileges(), WRITER_PRIVILEGES);
    create_text_cast("item_owner", "item", "");
    run_sql("SET ROLE item_owner; DELETE FROM item WHERE id = 8");
    expect_replica("item", "d8");
    expect_sql("", "TABLE calls");
}

TEST(a_superuser_upgrades_another_roles_sync)
{
    use_released_sync();
    create_owner("log_owner", "item");
    const char *log = get_log_name();
    run_sql("ALTER TABLE %s OWNER TO log_owner; ALTER TABLE qbridge_capture OWNER TO log_owner;"
            "ALTER FUNCTION %s_write OWNER TO log_owner; ALTER FUNCTION %s_note OWNER TO log_owner",
            log, log, log);
    expect_replica("item", "");
    run_sql(
        "CREATE FUNCTION touch() RETURNS void LANGUAGE sql AS 'UPDATE item SET price = 1 WHERE id "
        "= 8';"
        "SET ROLE log_owner; INSERT INTO item (id) VALUES (8) RETURNING touch()");
    expect_ok(AS_ROLE("log_owner") SYNC "item");
    expect_replica("item", "c8 u8");
}

TEST(the_owner_can_add_a_partition_to_a_table_that_a_superuser_syncs)
{
    use_sync_database(POSTGRES, LIBPQ, COLUMNS);
    run_sql("CREATE TABLE p (LIKE t INCLUDING ALL) PARTITION BY LIST (id)");
    create_owner("partitioner", "p");
    expect_replica("p", "");
    run_sql(
        "GRANT EXECUTE ON FUNCTION %s_write TO partitioner;"
        "SET ROLE partitioner; CREATE TABLE p1 PARTITION OF p DEFAULT; INSERT INTO p VALUES (1, 1)",
        get_log_name());
    expect_replica("p", nullptr);
}

/* Runs the SQL in the last command's hint on the current database, and through @p
 * subscriber_client. */
static void execute_hint_sql(const char *subscriber_client)
{
    const char *statement = strstr(get_last_stderr(), "CREATE TABLE");
    assert_non_null(statement);
    setenv("HINT_SQL", statement, 1);
    run_sql("%s", statement);
    expect_ok("%s <<<\"$HINT_SQL\"", subscriber_client);
}

TEST(no_table_is_created_that_would_stop_a_subscriber)
{
    use_sync_database(POSTGRES, LIBPQ, COLUMNS);
    run_sql("ALTER SYSTEM SET wal_level = logical");
    run_sql(
        "ALTER SYSTEM SET max_prepared_transactions = 0"); /* So that doctor checks the marker. */
    expect_ok("%s && %s", get_server_command("stop"), get_server_command("start"));
    const char *subscriber = format_string("%s", getenv("SQL"));
    use_sync_database(POSTGRES, LIBPQ, COLUMNS);
    run_sql(
        "CREATE PUBLICATION everything FOR ALL TABLES; SELECT pg_create_logical_replication_slot("
        "'replica', 'pgoutput'); INSERT INTO t VALUES (1, 1)");
    expect_ok("%s <<<\"CREATE SUBSCRIPTION replica CONNECTION '$DB' PUBLICATION everything WITH "
              "(create_slot = false, copy_data = false)\"",
              subscriber);

    expect_exit(1, SYNC "t");
    expect_sql("0", "SELECT count(*) FROM pg_class WHERE relname ~ '^qbridge'");
    expect_exit(1, "qbridge doctor --db \"$DB\" --table t");
    assert_contains(get_last_stdout(), "would include table public.qbridge_marker");
    assert_contains(get_last_stdout(), "run on each subscriber");
    expect_error(1, "publication \"everything\" would include table public.qbridge_marker",
                 "qbridge offer --db \"$DB\" --table t --all --to q --commit marker");
    execute_hint_sql(subscriber);
    expect_error(1, "would include table public.qbridge_capture", SYNC "t");
    execute_hint_sql(subscriber);
    expect_error(1, "would include table public.qbridge_log_", SYNC "t");
    execute_hint_sql(subscriber);
    expect_output("moved 1 change", SYNC "t --commit marker");
    run_sql(
        "CREATE FUNCTION touch() RETURNS void LANGUAGE sql AS 'UPDATE t SET v = 3 WHERE id = 2';"
        "INSERT INTO t VALUES (2, 2) RETURNING touch()");
    wait_until("%s <<<'TABLE t' | grep '2|3'", subscriber);
}

static void expect_writes_are_repaired(const char *problem, const char *operations)
{
    static const char write[] = AS_ROLE("application") "psql \"$DB\" -c 'UPDATE t SET v = v + 1'";
    expect_error(1, "permission denied", write);
    expect_ok("qbridge sync --status --db \"$DB\" | grep '%s'", problem);
    expect_error(0, "repaired the change log", SYNC "t");
    expect_ok(write);
    expect_replica("t", operations);
}

TEST(a_bulk_change_of_privileges_or_owners_is_repaired)
{
    use_sync_database(POSTGRES, LIBPQ, COLUMNS);
    create_owner("former_owner", "t");
    run_sql("CREATE ROLE application LOGIN; GRANT ALL ON t TO application;"
            "INSERT INTO t VALUES (1, 1)");
    expect_ok(AS_ROLE("former_owner") SYNC "t");
    run_sql("REVOKE EXECUTE ON ALL FUNCTIONS IN SCHEMA public FROM PUBLIC");
    expect_writes_are_repaired("writes of role application can fail", "r1 u1");

    run_sql("CREATE ROLE next_owner LOGIN");
    run_sql("%s", run_sql("SELECT format('ALTER TABLE %%I OWNER TO next_owner;', tablename)"
                          " FROM pg_tables WHERE schemaname = 'public'"));
    expect_error(1, "run the sync once as a superuser", AS_ROLE("next_owner") SYNC "t");
    expect_writes_are_repaired("the triggers run as role former_owner", "u1");
}

#define CASE(name) cmocka_unit_test_setup(name, setup_node)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(row_level_security_that_applies_to_the_sync_is_refused),
        CASE(a_log_accepts_no_table_that_its_owner_cannot_read),
        CASE(a_cast_of_the_row_type_never_runs),
        CASE(a_snapshot_runs_no_function_of_another_role),
        CASE(a_log_with_another_roles_trigger_is_refused),
        CASE(default_privileges_apply_to_none_of_the_objects),
        CASE(a_later_grant_on_the_log_lasts_only_for_a_role_that_can_read_the_table),
        CASE(an_upgrade_revokes_privileges_and_stops_running_casts),
        CASE(a_superuser_upgrades_another_roles_sync),
        CASE(the_owner_can_add_a_partition_to_a_table_that_a_superuser_syncs),
        CASE(no_table_is_created_that_would_stop_a_subscriber),
        CASE(a_bulk_change_of_privileges_or_owners_is_repaired),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

/* An offer must not destroy data that is not in its messages, whatever its role can see. */
#include "harness/scenarios.h"

#define OFFER "qbridge offer --db \"$DB\" --to q --table orders --all"
#define DOCTOR "qbridge doctor --db \"$DB\" --table orders || true"
#define TABLES                                                                                     \
    "CREATE TABLE orders (id int PRIMARY KEY); CREATE TABLE order_lines (order_id int);"           \
    "CREATE TABLE audit (order_id int, action text);"                                              \
    "INSERT INTO orders VALUES (1), (2); INSERT INTO order_lines VALUES (1), (2);"

/* Asserts that the offer, its dry run and doctor all report @p cause, and that no row has moved. */
static void expect_offer_fails(const char *cause)
{
    expect_error(1, cause, OFFER);
    expect_error(1, cause, OFFER " --dry-run");
    assert_contains(capture_output(DOCTOR), cause);
    expect_sql("2|2", "SELECT count(*), (SELECT count(*) FROM order_lines) FROM orders");
    assert_int_equal(get_queue_depth("q"), 0);
}

static void set_postgres_trigger(const char *statements)
{
    run_sql(
        "CREATE OR REPLACE FUNCTION on_delete() RETURNS trigger LANGUAGE plpgsql AS $f$ BEGIN %s;"
        " RETURN OLD; END $f$; DROP TRIGGER IF EXISTS clean ON orders;"
        "CREATE TRIGGER clean BEFORE DELETE ON orders FOR EACH ROW EXECUTE FUNCTION on_delete()",
        statements);
}

TEST(a_user_who_cannot_see_a_cascade_gets_the_grant_as_a_hint)
{
    use_new_database(MARIADB, ODBC);
    run_sql(TABLES "ALTER TABLE order_lines ADD FOREIGN KEY (order_id) REFERENCES orders (id)"
                   " ON DELETE CASCADE");
    const char *user = use_new_user();
    run_sql("GRANT SELECT, UPDATE, DELETE ON orders TO %s", user);
    expect_offer_fails(format_string("GRANT REFERENCES ON *.* TO '%s'@'%%'", user));
    run_sql("GRANT REFERENCES ON *.* TO %s", user);
    expect_offer_fails("would also delete rows in \"order_lines\"");
    run_sql("DROP TABLE order_lines");
    expect_output("moved 2 rows", OFFER);
}

TEST(a_postgres_trigger_that_deletes_is_refused)
{
    static const char *const bodies[] = {
        "DELETE FROM order_lines WHERE order_id = OLD.id",
        "PERFORM public.remove_lines(OLD.id)",
        "INSERT INTO audit VALUES (OLD.id, 'purge')",
        "EXECUTE format('DELETE FROM %I WHERE order_id = $1', 'order_lines') USING OLD.id",
        "PERFORM lo_unlink(OLD.id)",
        "TRUNCATE order_lines",
    };
    use_new_database(POSTGRES, LIBPQ);
    run_sql(TABLES
            "CREATE FUNCTION remove_lines(int) RETURNS void"
            " BEGIN ATOMIC DELETE FROM order_lines WHERE order_id = $1; END;"
            "CREATE RULE purge AS ON INSERT TO audit DO ALSO SELECT remove_lines(NEW.order_id)");
    for (size_t i = 0; i < QB_COUNT(bodies); i++) {
        set_postgres_trigger(bodies[i]);
        expect_offer_fails("through trigger \"clean\"");
    }
    expect_output("moved 2 rows", OFFER " --allow-loss");
}

TEST(a_delete_that_no_source_shows_is_counted_before_the_commit)
{
    for (int i = 0; i < 2; i++) {
        use_new_database(POSTGRES, i == 0 ? LIBPQ : ODBC);
        run_sql(TABLES "INSERT INTO audit VALUES (0, 'DELETE FROM order_lines')");
        set_postgres_trigger("EXECUTE (SELECT action FROM audit)");
        expect_error(1, "would also delete 2 other rows", OFFER);
        expect_sql("2|2", "SELECT count(*), (SELECT count(*) FROM order_lines) FROM orders");
    }
    use_new_database(MARIADB, ODBC);
    run_sql(TABLES "CREATE PROCEDURE remove_lines() DELETE FROM order_lines;"
                   "CREATE TRIGGER clean BEFORE DELETE ON orders FOR EACH ROW CALL remove_lines()");
    const char *user = use_new_user();
    run_sql("GRANT SELECT, UPDATE, DELETE ON orders TO %s; GRANT REFERENCES ON *.* TO %s", user,
            user);
    expect_offer_fails("GRANT TRIGGER ON");
    run_sql("GRANT TRIGGER ON orders TO %s", user);
    expect_offer_fails("the source of procedure \"remove_lines\"");
    run_sql("GRANT SELECT ON mysql.proc TO %s", user);
    expect_offer_fails("delete rows in \"order_lines\"");
    /* A function that the user cannot see is indistinguishable from a built-in function. */
    run_sql("REVOKE SELECT ON mysql.proc FROM %s; DROP TRIGGER clean;"
            "EXECUTE IMMEDIATE 'CREATE FUNCTION hidden() RETURNS int DETERMINISTIC"
            " BEGIN CALL remove_lines(); RETURN 0; END';"
            "CREATE TRIGGER clean BEFORE DELETE ON orders FOR EACH ROW DO hidden()",
            user);
    expect_error(1, "would also delete 2 other rows", OFFER);
    expect_sql("2|2", "SELECT count(*), (SELECT count(*) FROM order_lines) FROM orders");
    assert_int_equal(get_queue_depth("q"), 0);
}

TEST(a_cascade_that_is_added_while_an_offer_follows_stops_it)
{
    use_new_database(MARIADB, ODBC);
    run_sql("CREATE TABLE orders (id int PRIMARY KEY); INSERT INTO orders VALUES (1)");
    const pid_t job = start_shell(OFFER " --follow 2>/dev/null");
    wait_until("$SQL <<<'SELECT count(*) FROM orders' | grep -x 0");
    run_sql("CREATE TABLE order_lines (order_id int REFERENCES orders (id) ON DELETE CASCADE);"
            "BEGIN; INSERT INTO orders VALUES (2); INSERT INTO order_lines VALUES (2); COMMIT");
    assert_int_equal(wait_for_exit(job), 1);
    expect_sql("2|2", "SELECT id, order_id FROM orders, order_lines");
}

TEST(the_generic_dialect_refuses_a_delete_trigger_that_it_cannot_read)
{
    use_new_database(POSTGRES, GENERIC_ODBC);
    run_sql(TABLES);
    set_postgres_trigger("DELETE FROM order_lines");
    expect_offer_fails("cannot tell whether trigger \"clean\" deletes");
    use_new_database(MARIADB, GENERIC_ODBC);
    run_sql(TABLES
            "CREATE TRIGGER clean AFTER DELETE ON orders FOR EACH ROW DELETE FROM order_lines");
    expect_offer_fails("cannot tell whether trigger \"clean\" deletes");
    use_new_database(SQLITE, GENERIC_ODBC);
    run_sql(TABLES "CREATE TRIGGER clean DELETE ON orders BEGIN DELETE FROM order_lines; END");
    expect_offer_fails("through trigger \"clean\"");
}

TEST(a_trigger_of_mariadb_or_sqlite_that_deletes_is_refused)
{
    use_new_database(MARIADB, ODBC);
    run_sql(TABLES "CREATE TRIGGER clean AFTER DELETE ON orders FOR EACH ROW"
                   " DELETE FROM order_lines WHERE order_id = OLD.id");
    expect_offer_fails("delete rows in \"order_lines\", through trigger \"clean\"");
    use_new_database(SQLITE, ODBC);
    run_sql(
        TABLES
        "CREATE TRIGGER clean DELETE ON orders BEGIN INSERT INTO audit VALUES (OLD.id, ''); END;"
        "CREATE TRIGGER purge AFTER INSERT ON audit BEGIN DELETE FROM order_lines; END");
    expect_offer_fails("delete rows in \"order_lines\", through trigger \"clean\"");
}

TEST(a_trigger_that_only_inserts_or_updates_is_accepted)
{
    static const server_kind servers[] = {POSTGRES, MARIADB, SQLITE};
    for (size_t i = 0; i < QB_COUNT(servers); i++) {
        use_new_database(servers[i], ODBC);
        run_sql(TABLES);
        if (servers[i] == POSTGRES)
            set_postgres_trigger(
                "IF TG_OP IN ('TRUNCATE', 'INSERT') THEN"
                " RAISE EXCEPTION 'cannot delete from orders'; END IF;"
                " /* DELETE FROM audit */ EXECUTE 'UPDATE order_lines SET order_id = 0';"
                " INSERT INTO audit VALUES (OLD.id, 'DELETE')");
        else
            run_sql(
                "CREATE TRIGGER log AFTER DELETE ON orders FOR EACH ROW %s"
                " INSERT INTO audit VALUES (OLD.id, 'delete from orders') %s;"
                "CREATE TRIGGER other AFTER UPDATE ON orders FOR EACH ROW %s DELETE FROM audit %s",
                servers[i] == SQLITE ? "BEGIN" : "", servers[i] == SQLITE ? "; END" : "",
                servers[i] == SQLITE ? "BEGIN" : "", servers[i] == SQLITE ? "; END" : "");
        expect_ok(
            "qbridge queue create changes; qbridge sync --db \"$DB\" --table orders --to changes");
        assert_contains(capture_output(DOCTOR), "rows can be claimed and deleted");
        expect_output("moved 2 rows", OFFER);
        expect_sql("2", "SELECT count(*) FROM audit");
    }
}

TEST(a_partitioned_mariadb_table_with_a_trigger_is_accepted)
{
    use_new_database(MARIADB, ODBC);
    run_sql("CREATE TABLE orders (id int PRIMARY KEY) PARTITION BY HASH (id) PARTITIONS 2;"
            "CREATE TRIGGER fill BEFORE INSERT ON orders FOR EACH ROW SET NEW.id = NEW.id;"
            "INSERT INTO orders VALUES (1), (2)");
    expect_output("moved 2 rows", OFFER);
}

TEST(policies_that_would_make_an_offer_skip_rows_are_refused)
{
    use_new_database(POSTGRES, LIBPQ);
    run_sql(TABLES "ALTER TABLE orders ENABLE ROW LEVEL SECURITY; GRANT ALL ON orders TO %s;"
                   "CREATE POLICY reads ON orders FOR SELECT USING (id > 0);"
                   "CREATE POLICY deletes ON orders FOR DELETE USING (id > 1)",
            use_new_user());
    expect_offer_fails("that needs a policy for UPDATE");
    run_sql("CREATE POLICY locks ON orders FOR UPDATE USING (id > 0)");
    expect_offer_fails("rows that the role may not DELETE");
    run_sql("CREATE POLICY everything ON orders USING (id > 0); INSERT INTO orders VALUES (0)");
    assert_contains(capture_output(OFFER " --dry-run"), "would move 2 rows");
    expect_output("moved 2 rows", OFFER);
}

#define CASE(name) cmocka_unit_test_setup(name, setup_node)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_user_who_cannot_see_a_cascade_gets_the_grant_as_a_hint),
        CASE(a_postgres_trigger_that_deletes_is_refused),
        CASE(a_delete_that_no_source_shows_is_counted_before_the_commit),
        CASE(a_cascade_that_is_added_while_an_offer_follows_stops_it),
        CASE(the_generic_dialect_refuses_a_delete_trigger_that_it_cannot_read),
        CASE(a_trigger_of_mariadb_or_sqlite_that_deletes_is_refused),
        CASE(a_trigger_that_only_inserts_or_updates_is_accepted),
        CASE(a_partitioned_mariadb_table_with_a_trigger_is_accepted),
        CASE(policies_that_would_make_an_offer_skip_rows_are_refused),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

/* Statements that would silently have fewer or more effects than requested. */
#include "harness/scenarios.h"

#define OFFER_FROM "qbridge offer --db \"$DB\" --to q --table "
#define TAKE_INTO "qbridge take --db \"$DB\" --from q --table "
#define APPLY "qbridge take --apply --db \"$DB\" --from q --table t"

static const client_kind POSTGRES_CLIENTS[] = {LIBPQ, ODBC};

TEST(an_error_that_the_driver_reports_as_a_warning_rejects_its_row)
{
    static const char *const modes[] = {"dead-letter", "update", "discard"};
    use_new_database(MARIADB, ODBC);
    /* In the second table only the server can find the bad label. */
    run_sql("CREATE TABLE t (id int PRIMARY KEY, v enum('red', 'blue'));"
            "CREATE TABLE derived (id int PRIMARY KEY, v text, label enum('red', 'blue') AS (v) "
            "STORED)");
    for (size_t i = 0; i < 2 * QB_COUNT(modes); i++) {
        const char *table = i % 2 == 0 ? "t" : "derived";
        run_sql("DELETE FROM %s", table);
        send_lines("{\"id\":1,\"v\":\"red\"} {\"id\":2,\"v\":\"green\"} {\"id\":3,\"v\":\"blue\"}"
                   " {\"id\":4,\"v\":\"red\"}");
        expect_exit(5, TAKE_INTO "%s --on-conflict %s", table, modes[i / 2]);
        assert_string_equal(get_last_stdout(), "moved 3 messages, 1 dead-lettered");
        expect_sql("1\n3\n4", "SELECT id FROM %s ORDER BY id", table);
        expect_dead_letter("label");
    }
    run_sql("DELETE FROM derived");
    send_lines("{\"op\":\"c\",\"after\":{\"id\":1,\"v\":\"red\"}}"
               " {\"op\":\"c\",\"after\":{\"id\":2,\"v\":\"green\"}}"
               " {\"op\":\"c\",\"after\":{\"id\":3,\"v\":\"red\"}}");
    expect_error(1, "label", "qbridge take --apply --db \"$DB\" --from q --table derived");
    expect_sql("1", "SELECT id FROM derived");
    assert_int_equal(get_queue_depth("q"), 2);
}

TEST(a_conflict_clause_of_sqlite_replaces_and_skips_no_row)
{
    static const char *const clauses[] = {"REPLACE", "IGNORE", "FAIL", "ROLLBACK"};
    use_new_database(SQLITE, ODBC);
    for (size_t i = 0; i < 2 * QB_COUNT(clauses); i++) {
        run_sql("DROP TABLE IF EXISTS t; CREATE TABLE t (id integer PRIMARY KEY,"
                " email UNIQUE ON CONFLICT %s, wanted DEFAULT 1)",
                clauses[i / 2]);
        send_lines("{\"id\":1,\"email\":\"a\"} {\"id\":2,\"email\":\"a\"}");
        expect_exit(5, TAKE_INTO "t --on-conflict %s", i % 2 == 0 ? "dead-letter" : "update");
        expect_sql("1|a", "SELECT id, email FROM t");
        expect_dead_letter("UNIQUE");
    }
    run_sql("DROP TABLE t; CREATE TABLE t (id integer PRIMARY KEY, v NOT NULL ON CONFLICT IGNORE)");
    send_lines("{\"id\":1,\"v\":null} {\"id\":2,\"v\":2}");
    expect_exit(5, TAKE_INTO "t --on-conflict discard");
    expect_dead_letter("NOT NULL");

    run_sql(
        "DROP TABLE t; CREATE TABLE t (id integer PRIMARY KEY, slot UNIQUE ON CONFLICT REPLACE);"
        "INSERT INTO t VALUES (1, 'wanted'), (2, 'sent')");
    expect_exit(5, OFFER_FROM "t --where \"slot = 'wanted'\" --set \"slot = 'sent'\"");
    expect_sql("2", "SELECT count(*) FROM t");
}

TEST(an_update_stores_the_new_letter_case_of_a_case_insensitive_key)
{
    use_new_database(MARIADB, ODBC);
    run_sql(
        "CREATE TABLE t (k varchar(9) PRIMARY KEY, n int); CREATE TABLE u (k varchar(9) PRIMARY "
        "KEY,"
        " n int UNIQUE)");
    for (const char *table = "tu"; *table; table++) {
        send_lines("{\"k\":\"abc\",\"n\":1} {\"k\":\"ABC\",\"n\":2}");
        expect_ok(TAKE_INTO "%c --on-conflict update", *table);
        expect_sql("ABC|2", "SELECT * FROM %c", *table);
    }
}

TEST(a_discard_changes_no_row_of_mariadb)
{
    use_new_database(MARIADB, ODBC);
    run_sql(
        "CREATE TABLE t (id int PRIMARY KEY, n int); CREATE TABLE u LIKE t;"
        "ALTER TABLE u ADD SYSTEM VERSIONING; INSERT INTO t VALUES (1, 1); INSERT INTO u VALUES "
        "(1, 1);"
        "CREATE TRIGGER touch BEFORE UPDATE ON t FOR EACH ROW SET NEW.n = 9");
    for (const char *table = "tu"; *table; table++) {
        send_lines("{\"id\":1,\"n\":2}");
        expect_output("moved 0 messages, 1 discarded", TAKE_INTO "%c --on-conflict discard",
                      *table);
    }
    expect_sql("1|1|1|1", "SELECT * FROM t, u FOR SYSTEM_TIME ALL");
    send_lines("{\"id\":1,\"n\":2}");
    expect_output("moved 1 message", TAKE_INTO "u --on-conflict update");
}

TEST(sql_that_would_escape_its_clause_is_refused)
{
    static const server_kind servers[] = {SQLITE, POSTGRES, MARIADB};
    for (size_t i = 0; i < QB_COUNT(servers); i++) {
        use_new_database(servers[i], ODBC);
        run_sql("CREATE TABLE t (id int PRIMARY KEY, wanted boolean, n int, note text);"
                "INSERT INTO t VALUES (1, true, 0, ''), (2, false, 0, '')");
        expect_error(1, "--set has an unterminated comment",
                     OFFER_FROM "t --where wanted --set 'wanted=false, n=n+1 /* note'");
        expect_error(1, "--set has a semicolon",
                     OFFER_FROM "t --where wanted --set 'wanted=false; '");
        expect_error(1, "--where has an unmatched closing parenthesis",
                     OFFER_FROM "t --where 'n = 0) OR (n = 1'");
        expect_sql("0", "SELECT sum(n) FROM t");
        expect_output("moved 1 row", OFFER_FROM "t --where 'wanted -- a)' --set \"wanted = false,"
                                                " note = '); /*' /* ) */\"");
        expect_sql("); /*", "SELECT note FROM t WHERE id = 1");
    }
}

TEST(a_take_advances_the_sequence_past_the_values_that_it_stores)
{
    static const char *const key_types[] = {"serial", "int GENERATED ALWAYS AS IDENTITY"};
    for (size_t i = 0; i < QB_COUNT(POSTGRES_CLIENTS); i++) {
        use_new_database(POSTGRES, POSTGRES_CLIENTS[i]);
        run_sql("CREATE TABLE t (id %s PRIMARY KEY, v text CHECK (v <> 'bad'))", key_types[i]);
        send_lines("{\"id\":1,\"v\":\"a\"} {\"v\":\"b\"} {\"id\":2000000000,\"v\":\"bad\"}"
                   " {\"id\":50000,\"v\":\"c\"} {\"id\":7,\"v\":\"d\"}");
        expect_exit(5, TAKE_INTO "t --on-conflict update");
        expect_dead_letter("check constraint");
        expect_sql("a\nb\nc\nd", "SELECT v FROM t ORDER BY v");
        expect_sql("50001", "INSERT INTO t (v) VALUES ('e') RETURNING id");
    }
    run_sql("CREATE SEQUENCE odd INCREMENT -2 START -1; CREATE TABLE u (id int DEFAULT "
            "nextval('odd'))");
    send_lines("{\"id\":-4} {\"id\":9}");
    expect_ok(TAKE_INTO "u");
    expect_sql("-7", "SELECT nextval('odd')");

    use_new_database(MARIADB, ODBC);
    run_sql("CREATE SEQUENCE s; CREATE TABLE t (id int PRIMARY KEY DEFAULT nextval(s), v text)");
    send_lines("{\"id\":1,\"v\":\"a\"} {\"v\":\"b\"}");
    expect_ok(TAKE_INTO "t --on-conflict update");
    expect_sql("1|a\n2|b", "SELECT * FROM t ORDER BY id");
}

TEST(a_key_from_a_lagging_sequence_overwrites_and_discards_nothing)
{
    use_new_database(POSTGRES, LIBPQ);
    run_sql(
        "CREATE TABLE t (id serial PRIMARY KEY, v text); INSERT INTO t SELECT generate_series(1, "
        "99), 'old'");
    for (int i = 0; i < 2; i++) {
        send_lines("{\"v\":\"new\"}");
        expect_exit(5, TAKE_INTO "t --on-conflict %s", i == 0 ? "update" : "discard");
        expect_dead_letter("duplicate key");
    }
    run_sql("CREATE UNIQUE INDEX ON t (v) WHERE v <> 'old'");
    send_lines("{\"v\":\"new\"} {\"v\":\"new\"}");
    expect_output("moved 1 message, 1 discarded", TAKE_INTO "t --on-conflict discard");
    expect_sql("100", "SELECT id FROM t WHERE v <> 'old'");
}

TEST(a_key_from_a_sequence_behind_other_code_overwrites_nothing)
{
    static const char *const key_types[] = {"int DEFAULT next_id()", "counter",
                                            "text DEFAULT '' || nextval('ids')", "int"};
    use_new_database(POSTGRES, LIBPQ);
    run_sql(
        "CREATE SEQUENCE ids; CREATE DOMAIN counter AS int DEFAULT nextval('ids');"
        "CREATE FUNCTION next_id() RETURNS int LANGUAGE sql AS $$ SELECT nextval('ids')::int $$;"
        "CREATE FUNCTION set_id() RETURNS trigger LANGUAGE plpgsql"
        " AS $$ BEGIN NEW.id := next_id(); RETURN NEW; END $$");
    for (size_t i = 0; i < QB_COUNT(key_types); i++) {
        run_sql("DROP TABLE IF EXISTS t; CREATE TABLE t (id %s PRIMARY KEY, v text);"
                "INSERT INTO t SELECT generate_series(1, 99), 'old'",
                key_types[i]);
        if (strcmp(key_types[i], "int") == 0)
            run_sql(
                "CREATE TRIGGER set_id BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION set_id()");
        send_lines("{\"v\":\"new\"}");
        expect_exit(5, TAKE_INTO "t --on-conflict update");
        expect_dead_letter("duplicate key");
        expect_sql("0", "SELECT count(*) FROM t WHERE v <> 'old'");
    }
}

TEST(an_update_overwrites_no_row_with_another_key)
{
    use_new_database(MARIADB, ODBC);
    run_sql("CREATE TABLE t (k varchar(9), v int, PRIMARY KEY (k(3)));"
            "CREATE TABLE rounded (k decimal(4, 1) PRIMARY KEY, v int);"
            "INSERT INTO t VALUES ('abcdef', 1); INSERT INTO rounded VALUES (1.3, 1)");
    send_lines("{\"k\":\"abcdef\",\"v\":2} {\"k\":\"abcxyz\",\"v\":3}");
    expect_exit(5, TAKE_INTO "t --on-conflict update");
    expect_dead_letter("Duplicate entry");
    expect_sql("abcdef|2", "SELECT k, v FROM t");
    send_lines("{\"k\":1.25,\"v\":2}");
    expect_exit(5, TAKE_INTO "rounded --on-conflict update --round");
    expect_sql("1.3|1", "SELECT k, v FROM rounded");
}

TEST(conflicts_are_resolved_where_an_upsert_cannot_be_used)
{
    use_new_database(POSTGRES, LIBPQ);
    run_sql("CREATE TABLE t (id int PRIMARY KEY DEFERRABLE, v int); INSERT INTO t VALUES (1, 0)");
    send_lines("{\"id\":1,\"v\":1} {\"id\":2,\"v\":1}");
    expect_output("moved 1 message, 1 discarded", TAKE_INTO "t --on-conflict discard");
    send_lines("{\"id\":2,\"v\":2} {\"id\":3,\"v\":2}");
    expect_ok(TAKE_INTO "t --on-conflict update");
    expect_sql("1|0\n2|2\n3|2", "SELECT id, v FROM t ORDER BY id");

    use_new_database(SQLITE, ODBC);
    run_sql("CREATE TABLE t (id integer PRIMARY KEY, v); CREATE TABLE latest (id PRIMARY KEY, v);"
            "INSERT INTO t VALUES (1, 0); INSERT INTO latest VALUES (1, 0);"
            "CREATE TRIGGER copy AFTER UPDATE ON t"
            " BEGIN INSERT OR REPLACE INTO latest VALUES (1, NEW.v); END");
    send_lines("{\"id\":1,\"v\":7}");
    expect_ok(TAKE_INTO "t --on-conflict update");
    expect_sql("7|7", "SELECT t.v, latest.v FROM t, latest");
}

TEST(a_row_that_only_overlaps_another_is_not_discarded)
{
    use_new_database(POSTGRES, LIBPQ);
    run_sql("CREATE TABLE t (id int PRIMARY KEY, r int4range, EXCLUDE USING gist (r WITH &&))");
    send_lines("{\"id\":1,\"r\":\"[1,5)\"} {\"id\":2,\"r\":\"[4,9)\"} {\"id\":1}");
    expect_exit(5, TAKE_INTO "t --on-conflict discard");
    expect_sql("1|[1,5)", "SELECT * FROM t");
    expect_dead_letter("exclusion constraint");
}

TEST(a_state_that_a_trigger_defines_rejects_its_row)
{
    use_new_database(POSTGRES, LIBPQ);
    run_sql(
        "CREATE TABLE t (id int); CREATE FUNCTION validate() RETURNS trigger LANGUAGE plpgsql AS $$"
        " BEGIN IF NEW.id = 2 THEN RAISE 'even id' USING ERRCODE = 'U0001'; END IF; RETURN NEW;"
        " END $$; CREATE TRIGGER validate BEFORE INSERT ON t FOR EACH ROW"
        " EXECUTE FUNCTION validate()");
    send_lines("{\"id\":1} {\"id\":2} {\"id\":3}");
    expect_exit(5, TAKE_INTO "t");
    expect_dead_letter("even id");
    expect_sql("1\n3", "SELECT id FROM t ORDER BY id");
}

TEST(global_settings_of_mariadb_change_no_message)
{
    use_new_database(MARIADB, ODBC);
    run_sql("CREATE TABLE t (id int PRIMARY KEY, code char(5)); INSERT INTO t VALUES (1, 'a');"
            "SET GLOBAL sql_select_limit = 1, sql_safe_updates = 1,"
            " sql_mode = 'PAD_CHAR_TO_FULL_LENGTH'");
    const char *body = capture_output(OFFER_FROM "t --all >/dev/null; qbridge receive q || true");
    run_sql(
        "SET GLOBAL sql_select_limit = DEFAULT, sql_safe_updates = DEFAULT, sql_mode = DEFAULT");
    assert_contains(body, "{\"id\":1,\"code\":\"a\"}");
}

TEST(an_offer_deletes_no_row_whose_key_has_the_same_unicode_form)
{
    use_new_database(MARIADB, ODBC);
    run_sql("CREATE TABLE t (k varchar(5) CHARSET cp932 COLLATE cp932_bin PRIMARY KEY, v int);"
            "INSERT INTO t VALUES (x'8790', 1), (x'81e0', 2), (x'889f', 3)");
    expect_exit(5, OFFER_FROM "t --where 'v <> 2'");
    expect_sql("1\n2", "SELECT v FROM t ORDER BY v");
    assert_int_equal(get_queue_depth("q"), 1);
}

TEST(a_replica_holds_what_a_source_with_its_definition_holds)
{
    use_new_database(SQLITE, ODBC);
    run_sql(
        "CREATE TABLE s (id integer PRIMARY KEY, v varchar(2)); INSERT INTO s VALUES (1, 'long');"
        "CREATE TABLE t (id integer PRIMARY KEY, v varchar(2))");
    expect_ok("qbridge sync --db \"$DB\" --table s --to q && " APPLY);
    expect_sql("long", "SELECT v FROM t");
}

TEST(a_role_that_cannot_advance_a_sequence_gets_the_grant_as_a_hint)
{
    use_new_database(POSTGRES, LIBPQ);
    const char *role = use_new_user();
    run_sql(
        "CREATE TABLE t (id int GENERATED BY DEFAULT AS IDENTITY, v text); GRANT INSERT ON t TO %s",
        role);
    send_lines("{\"v\":\"a\"}");
    expect_ok(TAKE_INTO "t");
    send_lines("{\"id\":5000,\"v\":\"b\"}");
    expect_error(1, "GRANT USAGE ON SEQUENCE t_id_seq", TAKE_INTO "t --dry-run");
    expect_error(1, "GRANT USAGE ON SEQUENCE t_id_seq", TAKE_INTO "t");
    assert_contains(capture_output("qbridge doctor --db \"$DB\" --table t || true"), "GRANT USAGE");
    run_sql("GRANT USAGE ON SEQUENCE t_id_seq TO %s", role);
    expect_ok(TAKE_INTO "t");
    expect_sql("5001", "SELECT nextval('t_id_seq')");
}

TEST(a_row_that_a_trigger_suppresses_is_not_counted_as_discarded)
{
    for (int i = 0; i < 2; i++) {
        use_new_database(i == 0 ? POSTGRES : SQLITE, ODBC);
        run_sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1); %s",
                i == 0 ? "CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN"
                         " RETURN CASE WHEN NEW.id <> 2 THEN NEW END; END $$;"
                         "CREATE TRIGGER f BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION f()"
                       : "CREATE TRIGGER f BEFORE INSERT ON t WHEN NEW.id = 2"
                         " BEGIN SELECT RAISE(IGNORE); END");
        send_lines("{\"id\":1} {\"id\":2} {\"id\":3}");
        expect_exit(5, TAKE_INTO "t --on-conflict discard");
        assert_string_equal(get_last_stdout(), "moved 1 message, 1 dead-lettered, 1 discarded");
        expect_dead_letter("kept the row from being inserted");
    }
}

TEST(an_apply_stops_at_a_delete_that_a_trigger_suppresses)
{
    static const char *const changes[] = {
        "{\"op\":\"d\",\"before\":{\"id\":1}}", "{\"op\":\"t\"}",
        "{\"op\":\"u\",\"before\":{\"id\":1},\"after\":{\"id\":2}}"};
    use_new_database(SQLITE, ODBC);
    run_sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1);"
            "CREATE TRIGGER d BEFORE DELETE ON t BEGIN SELECT RAISE(IGNORE); END;"
            "CREATE TRIGGER u BEFORE UPDATE ON t BEGIN SELECT RAISE(IGNORE); END");
    for (size_t i = 0; i < QB_COUNT(changes); i++) {
        send_lines(changes[i]);
        expect_error(1, "kept the row from being", APPLY " --fire-triggers");
        expect_sql("1", "SELECT id FROM t");
        expect_ok("qbridge receive q");
    }
    send_lines("{\"op\":\"d\",\"before\":{\"id\":9}}");
    expect_output("moved 1 change", APPLY " --fire-triggers");
}

TEST(a_table_that_redirects_its_rows_is_refused)
{
    use_new_database(POSTGRES, LIBPQ);
    run_sql(
        "CREATE TABLE t (id int); CREATE TABLE child () INHERITS (t);"
        "CREATE FUNCTION route() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN"
        " INSERT INTO child VALUES (NEW.*); RETURN NULL; END $$;"
        "CREATE TRIGGER route BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION route();"
        "CREATE TABLE u (id int); INSERT INTO u VALUES (1); INSERT INTO child VALUES (1);"
        "CREATE RULE elsewhere AS ON DELETE TO u DO INSTEAD DELETE FROM child WHERE id = OLD.id");
    send_lines("{\"id\":2}");
    expect_error(1, "routes rows to child tables", TAKE_INTO "t");
    expect_error(1, "replaces each DELETE", OFFER_FROM "u --all --allow-loss");
    assert_int_equal(get_queue_depth("q"), 1);
    expect_output("moved 1 message", TAKE_INTO "child");
}

TEST(a_row_that_a_policy_rejects_is_a_dead_letter)
{
    for (size_t i = 0; i < QB_COUNT(POSTGRES_CLIENTS); i++) {
        use_new_database(POSTGRES, POSTGRES_CLIENTS[i]);
        run_sql("CREATE TABLE t (id int PRIMARY KEY); ALTER TABLE t ENABLE ROW LEVEL SECURITY;"
                "GRANT ALL ON t TO %s",
                use_new_user());
        send_lines("{\"id\":1} {\"id\":2} {\"id\":3}");
        expect_error(1, "no policy to INSERT", TAKE_INTO "t");
        run_sql("CREATE POLICY p ON t USING (true) WITH CHECK (id <> 2)");
        expect_exit(5, TAKE_INTO "t");
        expect_sql("1\n3", "SELECT id FROM t ORDER BY id");
        expect_dead_letter("row-level security");
    }
}

TEST(a_delete_from_a_system_versioned_table_reaches_the_replica)
{
    use_new_database(MARIADB, ODBC);
    run_sql(
        "CREATE TABLE s (id int PRIMARY KEY, since timestamp(6) GENERATED ALWAYS AS ROW START,"
        " until timestamp(6) GENERATED ALWAYS AS ROW END, PERIOD FOR SYSTEM_TIME (since, until))"
        " WITH SYSTEM VERSIONING; INSERT INTO s (id) VALUES (1), (2);"
        "CREATE TABLE t (id int PRIMARY KEY, since timestamp(6) NULL, until timestamp(6) NULL)");
    expect_ok("qbridge sync --db \"$DB\" --table s --to q");
    run_sql("DELETE FROM s WHERE id = 1");
    expect_ok("qbridge sync --db \"$DB\" --table s --to q && " APPLY);
    expect_sql("2", "SELECT id FROM t");
}

#define CASE(name) cmocka_unit_test_setup(name, setup_node)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(an_error_that_the_driver_reports_as_a_warning_rejects_its_row),
        CASE(a_conflict_clause_of_sqlite_replaces_and_skips_no_row),
        CASE(an_update_stores_the_new_letter_case_of_a_case_insensitive_key),
        CASE(a_discard_changes_no_row_of_mariadb),
        CASE(sql_that_would_escape_its_clause_is_refused),
        CASE(a_take_advances_the_sequence_past_the_values_that_it_stores),
        CASE(a_key_from_a_lagging_sequence_overwrites_and_discards_nothing),
        CASE(a_key_from_a_sequence_behind_other_code_overwrites_nothing),
        CASE(an_update_overwrites_no_row_with_another_key),
        CASE(conflicts_are_resolved_where_an_upsert_cannot_be_used),
        CASE(a_row_that_only_overlaps_another_is_not_discarded),
        CASE(a_state_that_a_trigger_defines_rejects_its_row),
        CASE(global_settings_of_mariadb_change_no_message),
        CASE(an_offer_deletes_no_row_whose_key_has_the_same_unicode_form),
        CASE(a_replica_holds_what_a_source_with_its_definition_holds),
        CASE(a_role_that_cannot_advance_a_sequence_gets_the_grant_as_a_hint),
        CASE(a_row_that_a_trigger_suppresses_is_not_counted_as_discarded),
        CASE(an_apply_stops_at_a_delete_that_a_trigger_suppresses),
        CASE(a_table_that_redirects_its_rows_is_refused),
        CASE(a_row_that_a_policy_rejects_is_a_dead_letter),
        CASE(a_delete_from_a_system_versioned_table_reaches_the_replica),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

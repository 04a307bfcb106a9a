/* offer --include and take --include. */
#include "harness/scenarios.h"

#define OFFER "qbridge offer --db \"$DB\" --to q --table orders "
#define TAKE "qbridge take --db \"$DB\" --from q --table orders "
#define INCLUDES "--include notes --include line "
#define BODIES "$UNSANITIZED peek q"
#define COUNTS                                                                                     \
    "SELECT (SELECT count(*) FROM orders), (SELECT count(*) FROM line), count(*) FROM notes"

static const struct database_case {
    server_kind kind;
    client_kind client;
    const char *serial_type;
} DATABASES[] = {{POSTGRES, LIBPQ, "serial"},
                 {MARIADB, ODBC, "integer AUTO_INCREMENT"},
                 {SQLITE, ODBC, "integer"}};

/* "notes" has no key. */
static void create_tables(const struct database_case *database)
{
    use_new_database(database->kind, database->client);
    run_sql("CREATE TABLE orders (id %s PRIMARY KEY, customer varchar(9));"
            "CREATE TABLE line (order_id integer NOT NULL, n integer, extra json,"
            " PRIMARY KEY (order_id, n),"
            " FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE CASCADE);"
            "CREATE TABLE notes (order_id integer, n integer, note text,"
            " FOREIGN KEY (order_id, n) REFERENCES line (order_id, n) ON DELETE CASCADE);"
            "CREATE INDEX notes_line ON notes (order_id, n)",
            database->serial_type);
}

static void insert_orders(void)
{
    run_sql("INSERT INTO orders VALUES (1, 'a'), (2, 'b'), (3, 'c');"
            "INSERT INTO line VALUES (1, 2, 'null'), (3, 1, ' [1]'), (1, 1, NULL);"
            "INSERT INTO notes VALUES (1, 2, 'x')");
}

TEST(rows_move_with_their_descendants)
{
    static const char query[] = "SELECT order_id, n, extra IS NULL, extra FROM line ORDER BY 1, 2";
    for (size_t i = 0; i < QB_COUNT(DATABASES); i++) {
        create_tables(&DATABASES[i]);
        insert_orders();
        const char *lines = run_sql(query);
        expect_error(1, "would also delete rows in \"notes\"", OFFER "--all --include line");
        expect_output("moved 3 rows", OFFER "--all " INCLUDES);
        expect_sql("0|0|0", COUNTS);
        expect_output(
            "{\"id\":1,\"customer\":\"a\",\"line\":[{\"order_id\":1,\"n\":1,\"extra\":null,"
            "\"notes\":[]},{\"order_id\":1,\"n\":2,\"extra\":null,\"notes\":[{\"order_id\":1,"
            "\"n\":2,\"note\":\"x\"}]}]}\n{\"id\":2,\"customer\":\"b\",\"line\":[]}",
            BODIES " | sed -n 1,2p");
        expect_output("moved 3 messages", TAKE INCLUDES);
        expect_sql(lines, query);
        expect_sql("3|3|1", COUNTS);
    }
}

TEST(a_bad_child_dead_letters_its_whole_document)
{
    for (size_t i = 0; i < QB_COUNT(DATABASES); i++) {
        create_tables(&DATABASES[i]);
        send_lines("{\"id\":1,\"line\":[{\"n\":1},{\"n\":1}]} "
                   "{\"id\":2,\"line\":[{\"n\":1},{\"n\":\"z\"}]} "
                   "{\"id\":3,\"line\":[{\"order_id\":4,\"n\":1}]} {\"id\":4,\"line\":null} "
                   "{\"customer\":\"new\",\"line\":[{\"order_id\":4,\"n\":5,\"notes\":{\"note\":"
                   "\"x\"}}]}");
        expect_error(5, "line[1]: the value for column \"n\"", TAKE INCLUDES);
        assert_contains(get_last_stderr(), "(order_id) does not reference the row of \"orders\"");
        expect_output("3", "$UNSANITIZED receive dead-xact --all | wc -l");
        expect_sql("2|1|1", COUNTS);
        expect_sql("new|5", "SELECT customer, n FROM orders JOIN notes ON order_id = id");
    }
}

TEST(a_conflict_updates_each_row_or_discards_the_document)
{
    create_tables(&DATABASES[2]);
    insert_orders();
    send_lines("{\"id\":1,\"line\":[{\"n\":7}]} {\"id\":9,\"line\":[{\"n\":7}]}");
    expect_output("moved 1 message, 1 discarded", TAKE "--include line --on-conflict discard");
    expect_sql("9", "SELECT order_id FROM line WHERE n = 7");
    send_lines("{\"id\":1,\"order\":{\"items\":[{\"n\":1,\"extra\":[5]},{\"n\":8}]}}");
    expect_ok(TAKE "--include line --on-conflict update --map order.items=line");
    expect_sql("1|[5]\n2|null\n8|", "SELECT n, extra FROM line WHERE order_id = 1 ORDER BY n");
}

TEST(a_table_with_no_foreign_key_takes_only_offered_children)
{
    create_tables(&DATABASES[2]);
    insert_orders();
    expect_ok(OFFER "--all --keep --include lines=line");
    expect_sql("3|3|1", COUNTS);
    send_lines("{\"id\":4,\"lines\":[{\"n\":1}]}");
    run_sql("CREATE TABLE item (order_id integer, n integer, extra json); DELETE FROM orders");
    expect_exit(5, TAKE "--include lines=item");
    expect_dead_letter("nothing would relate the row to its parent");
    expect_sql("1\n1\n3", "SELECT order_id FROM item ORDER BY 1");
    expect_error(1, "has no foreign key to a unique key of \"orders\"",
                 OFFER "--all --include item");
}

TEST(children_are_found_by_the_equality_of_their_foreign_key)
{
    static const struct {
        server_kind kind;
        client_kind client;
        const char *setup, *parent_type, *child_type, *parent_key, *child_key;
    } cases[] = {{POSTGRES, LIBPQ, "CREATE SCHEMA hidden; CREATE EXTENSION citext SCHEMA hidden;",
                  "hidden.citext", "hidden.citext", "'Ab'", "'aB'"},
                 {POSTGRES, ODBC, "", "numeric", "integer", "1.0", "1"},
                 {POSTGRES, LIBPQ, "", "date", "timestamp", "'2026-01-02'", "'2026-01-02'"},
                 {SQLITE, ODBC, "", "integer", "text", "1", "'01'"},
                 {MARIADB, ODBC, "", "varchar(9)", "varchar(9)", "'Ab'", "'aB '"},
                 {SQLITE, ODBC, "", "text COLLATE NOCASE", "text", "'Ab'", "'aB'"},
                 {SQLITE, ODBC, "", "text", "", "'1'", "1"}};
    for (size_t i = 0; i < QB_COUNT(cases); i++) {
        use_new_database(cases[i].kind, cases[i].client);
        run_sql(
            "%s CREATE TABLE orders (id %s PRIMARY KEY); CREATE TABLE line (order_id %s, n integer,"
            " FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE CASCADE);"
            "INSERT INTO orders VALUES (%s); INSERT INTO line VALUES (%s, 7)",
            cases[i].setup, cases[i].parent_type, cases[i].child_type, cases[i].parent_key,
            cases[i].child_key);
        expect_ok(OFFER "--all --include line && " TAKE "--include line");
        expect_sql("7", "SELECT n FROM line");
    }
}

TEST(a_trigger_of_a_child_can_update_its_parent)
{
    static const char *const triggers[] = {
        "CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN UPDATE orders SET "
        "customer = 'z' WHERE id = OLD.order_id; RETURN OLD; END $$; CREATE TRIGGER touch AFTER "
        "DELETE ON line FOR EACH ROW EXECUTE FUNCTION touch()",
        "CREATE TRIGGER touch AFTER DELETE ON line FOR EACH ROW UPDATE orders SET customer = 'z' "
        "WHERE id = OLD.order_id"};
    for (size_t i = 0; i < QB_COUNT(triggers); i++) {
        create_tables(&DATABASES[i]);
        insert_orders();
        run_sql("%s", triggers[i]);
        expect_ok(OFFER "--all " INCLUDES);
        expect_output("a b c", "$UNSANITIZED receive q --all | jq -r .customer | xargs");
    }
}

TEST(a_document_that_cannot_be_sent_stays_whole)
{
    create_tables(&DATABASES[2]);
    insert_orders();
    run_sql("INSERT INTO orders VALUES (4, 'd'), (5, 'e'); INSERT INTO line VALUES (4, 1, NULL), "
            "(5, 1, NULL);"
            "INSERT INTO notes VALUES (3, 1, CAST(x'ff' AS text));"
            "INSERT INTO notes SELECT 4, 1, hex(zeroblob(9000)) FROM generate_series(1, 400);"
            "CREATE TABLE invoice (order_id integer REFERENCES orders); INSERT INTO invoice VALUES "
            "(5)");
    expect_ok("$UNSANITIZED queue set q --max-message-bytes 100000");
    expect_error(5, "far over the limit", OFFER "--all " INCLUDES);
    assert_contains(get_last_stderr(),
                    "table \"notes\": column \"note\" holds text that is not UTF-8");
    expect_sql("3|3|401", COUNTS);
    assert_int_equal(get_queue_depth("q"), 2);
}

TEST(an_ambiguous_or_hidden_child_is_refused)
{
    create_tables(&DATABASES[0]);
    run_sql("ALTER TABLE line ADD replaces integer REFERENCES orders");
    expect_error(1, "--include 'line(order_id)'", OFFER "--all " INCLUDES);
    expect_error(1, "also the field for table",
                 OFFER "--all --include notes --include 'customer=line(order_id)'");
    expect_error(2, "in the document already", OFFER "--all --include orders");
    run_sql("GRANT ALL ON orders, line, notes TO %s; ALTER TABLE notes ENABLE ROW LEVEL SECURITY",
            use_new_user());
    expect_error(1, "row-level security may hide rows",
                 OFFER "--all --include notes --include 'line(order_id)'");
    run_sql("CREATE POLICY readable ON notes FOR SELECT USING (true)");
    expect_error(1, "may not lock",
                 OFFER "--where 'customer IS NOT NULL' --set 'customer = NULL' --include notes "
                       "--include 'line(order_id)'");
}

TEST(a_following_offer_sees_changes_of_a_child_table)
{
    for (size_t i = 0; i < 2; i++) {
        create_tables(&DATABASES[i]);
        insert_orders();
        const pid_t offer = start_shell("exec " OFFER "--all --follow " INCLUDES "2>log");
        wait_until("[ $($UNSANITIZED peek q | wc -l) = 3 ]");
        run_sql("ALTER TABLE line ADD price integer");
        run_sql("BEGIN; INSERT INTO orders VALUES (4, 'd'); INSERT INTO line VALUES (4, 1, NULL, "
                "7); COMMIT");
        wait_until("$UNSANITIZED peek q | grep -q '\"price\":7'");
        run_sql("CREATE TABLE tax (order_id integer, n integer, FOREIGN KEY (order_id, n) "
                "REFERENCES line (order_id, n) ON DELETE CASCADE)");
        run_sql("BEGIN; INSERT INTO orders VALUES (5, 'e'); INSERT INTO line VALUES (5, 1, NULL, "
                "7); INSERT INTO tax VALUES (5, 1); COMMIT");
        assert_int_equal(wait_for_exit(offer), 1);
        expect_ok("grep 'delete rows in \"tax\"' log && $UNSANITIZED queue purge q");
        expect_sql("1", "SELECT count(*) FROM tax");
    }
}

TEST(a_child_never_reaches_another_parent)
{
    static const char *const triggers[] = {
        "CREATE FUNCTION shift() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.id = NEW.id + "
        "100; RETURN NEW; END $$;"
        "CREATE TRIGGER shift BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION shift()",
        "CREATE TRIGGER shift BEFORE INSERT ON orders FOR EACH ROW SET NEW.id = NEW.id + 100"};
    for (size_t i = 0; i < QB_COUNT(triggers); i++) {
        create_tables(&DATABASES[i]);
        run_sql("CREATE UNIQUE INDEX customer ON orders (customer); INSERT INTO orders (customer) "
                "VALUES ('a')");
        send_lines("{\"customer\":\"a\",\"line\":[{\"n\":1}]}");
        expect_output("moved 0 messages, 1 discarded", TAKE INCLUDES "--on-conflict discard");
        run_sql("%s", triggers[i]);
        send_lines("{\"id\":1,\"line\":[{\"order_id\":1,\"n\":2,\"notes\":[{}]}]}");
        expect_ok(TAKE INCLUDES);
        expect_sql("101|2\n101|2",
                   "SELECT order_id, n FROM line UNION ALL SELECT order_id, n FROM notes");

        run_sql("CREATE TABLE derived (x integer, order_id integer GENERATED ALWAYS AS (x) STORED, "
                "FOREIGN KEY (order_id) REFERENCES orders (id)); DROP TRIGGER shift%s",
                i == 0 ? " ON orders" : "");
        send_lines("{\"id\":2,\"derived\":[{\"x\":1}]}");
        expect_exit(5, TAKE "--include derived");
        expect_dead_letter("is generated");
    }
}

TEST(a_child_that_a_trigger_adds_is_not_deleted)
{
    create_tables(&DATABASES[2]);
    insert_orders();
    run_sql("CREATE TRIGGER move AFTER DELETE ON line WHEN OLD.order_id = 3 BEGIN UPDATE line SET "
            "order_id = 3, n = 9 WHERE extra IS NULL; END");
    expect_error(5, "a trigger has added children", OFFER "--where 'id = 3' " INCLUDES);
    expect_sql("3|3|1", COUNTS);
}

TEST(a_foreign_key_to_columns_that_are_not_unique_is_refused)
{
    create_tables(&DATABASES[1]);
    run_sql("CREATE INDEX customer ON orders (customer); CREATE TABLE shared (customer varchar(9), "
            "FOREIGN KEY (customer) REFERENCES orders (customer))");
    expect_error(1, "no foreign key to a unique key", OFFER "--all --include shared " INCLUDES);
    const char *user = use_new_user();
    run_sql("GRANT SELECT, UPDATE, DELETE ON orders TO %s; GRANT SELECT, UPDATE ON line TO %s; "
            "GRANT REFERENCES ON *.* TO %s",
            user, user, user);
    expect_error(1, "DELETE command denied", OFFER "--all --include line --allow-loss --dry-run");
}

/* The trigger makes the offer wait between deleting the children and deleting order 3. */
TEST(a_child_that_an_unchecked_writer_adds_is_not_lost_to_a_cascade)
{
    create_tables(&DATABASES[1]);
    insert_orders();
    run_sql("CREATE TRIGGER pause BEFORE DELETE ON orders FOR EACH ROW "
            "SET @ignored = GET_LOCK(DATABASE(), 20) + RELEASE_LOCK(DATABASE())");
    const pid_t writer = start_shell(
        "{ echo 'SELECT GET_LOCK(DATABASE(), 20);'; until [ -e waiting ]; do sleep 0.02; done; "
        "echo \"SET foreign_key_checks = 0; INSERT INTO line VALUES (3, 7, '77');\"; } | $SQL");
    wait_until("echo 'SELECT IS_USED_LOCK(DATABASE()) > 0' | $SQL | grep -x 1");
    const pid_t offer = start_shell(OFFER "--all " INCLUDES);
    wait_until("echo 'SHOW PROCESSLIST' | $SQL | grep 'User lock'");
    expect_ok("touch waiting");
    assert_int_equal(wait_for_exit(writer), 0);
    assert_int_equal(wait_for_exit(offer), 0);
    expect_sql("0|0|0", COUNTS);
    expect_ok(BODIES " | grep '\"n\":7'");
}

#define CASE(name) cmocka_unit_test_setup(name, setup_node)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(rows_move_with_their_descendants),
        CASE(a_bad_child_dead_letters_its_whole_document),
        CASE(a_conflict_updates_each_row_or_discards_the_document),
        CASE(a_table_with_no_foreign_key_takes_only_offered_children),
        CASE(children_are_found_by_the_equality_of_their_foreign_key),
        CASE(a_trigger_of_a_child_can_update_its_parent),
        CASE(a_document_that_cannot_be_sent_stays_whole),
        CASE(an_ambiguous_or_hidden_child_is_refused),
        CASE(a_following_offer_sees_changes_of_a_child_table),
        CASE(a_child_never_reaches_another_parent),
        CASE(a_child_that_a_trigger_adds_is_not_deleted),
        CASE(a_foreign_key_to_columns_that_are_not_unique_is_refused),
        CASE(a_child_that_an_unchecked_writer_adds_is_not_lost_to_a_cascade),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

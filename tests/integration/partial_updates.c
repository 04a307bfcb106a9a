/* take --on-conflict update, of messages that omit columns. */
#include "harness/scenarios.h"

#define TAKE "qbridge take --db \"$DB\" --from q --table t --on-conflict update"
#define MISSING_NAME "has no value for column \"name\", which is NOT NULL and has no default"
#define SELECT_ROWS "SELECT id, name, quantity FROM t ORDER BY id"

static const struct {
    server_kind server;
    client_kind client;
} TARGETS[] = {
    {POSTGRES, LIBPQ}, {POSTGRES, ODBC}, {MARIADB, ODBC}, {SQLITE, ODBC}, {POSTGRES, GENERIC_ODBC}};

static void create_table(size_t target_index)
{
    use_new_database(TARGETS[target_index].server, TARGETS[target_index].client);
    run_sql("CREATE TABLE t (id int PRIMARY KEY, name varchar(9) NOT NULL, quantity int);"
            "INSERT INTO t VALUES (1, 'a', 1)");
}

TEST(partial_messages_update_their_rows_in_order)
{
    for (size_t i = 0; i < QB_COUNT(TARGETS); i++) {
        create_table(i);
        send_lines("{\"id\":1,\"quantity\":8} {\"id\":1,\"quantity\":9} {\"id\":1,\"quantity\":9}"
                   " {\"id\":1} {\"id\":2,\"quantity\":5} {\"id\":2,\"name\":\"b\",\"quantity\":2}"
                   " {\"id\":3,\"name\":\"c\",\"quantity\":3} {\"id\":3,\"quantity\":4}"
                   " {\"id\":3,\"name\":\"d\"}");
        expect_exit(5, TAKE " --batch %d", i == 1 ? 1 : 100);
        assert_string_equal(get_last_stdout(), "moved 8 messages, 1 dead-lettered");
        expect_sql("1|a|9\n2|b|2\n3|d|4", SELECT_ROWS);
        expect_dead_letter(TARGETS[i].client == GENERIC_ODBC ? "not-null" : "has no default");
    }
}

TEST(a_constraint_on_the_proposed_row_does_not_prevent_an_update)
{
    for (size_t i = 0; i < QB_COUNT(TARGETS); i++) {
        use_new_database(TARGETS[i].server, TARGETS[i].client);
        run_sql("CREATE TABLE t (id int PRIMARY KEY, capacity int DEFAULT 0, quantity int,"
                " CHECK (quantity <= capacity)); INSERT INTO t VALUES (1, 10, 1)");
        send_lines("{\"id\":2,\"quantity\":0} {\"id\":1,\"quantity\":8}");
        expect_output("moved 2 messages", TAKE " --atomic");
        send_lines("{\"id\":1,\"quantity\":9} {\"id\":1,\"quantity\":11}");
        expect_exit(5, TAKE);
        expect_dead_letter("quantity\\\":11");
        expect_sql("1|10|9\n2|0|0", "SELECT * FROM t ORDER BY id");
    }
}

TEST(an_update_fires_no_insert_trigger)
{
    static const char *const triggers[] = {
        [POSTGRES] = "CREATE FUNCTION log_insert() RETURNS trigger LANGUAGE plpgsql AS"
                     " 'BEGIN INSERT INTO audit VALUES (NEW.id); RETURN NEW; END';"
                     "CREATE TRIGGER log_insert BEFORE INSERT ON t FOR EACH ROW"
                     " EXECUTE FUNCTION log_insert()",
        [MARIADB] = "CREATE TRIGGER log_insert BEFORE INSERT ON t FOR EACH ROW"
                    " INSERT INTO audit VALUES (NEW.id)",
        [SQLITE] = "CREATE TRIGGER log_insert BEFORE INSERT ON t"
                   " BEGIN INSERT INTO audit VALUES (NEW.id); END"};
    for (size_t i = 0; i < QB_COUNT(TARGETS); i++) {
        create_table(i);
        run_sql("CREATE TABLE audit (id int); %s", triggers[TARGETS[i].server]);
        send_lines("{\"id\":1,\"quantity\":9} {\"id\":1,\"name\":\"z\"} {\"id\":2,\"quantity\":2}"
                   " {\"id\":3,\"name\":\"c\"} {\"id\":3,\"quantity\":3}");
        expect_exit(5, TAKE);
        expect_dead_letter("name");
        expect_sql("1|z|9\n3|c|3", SELECT_ROWS);
        expect_sql("3", "SELECT id FROM audit");
    }
}

TEST(a_dry_run_and_the_schema_check_look_up_the_row)
{
    for (size_t i = 0; TARGETS[i].client != GENERIC_ODBC; i++) {
        create_table(i);
        send_lines("{\"id\":2,\"quantity\":5} {\"quantity\":6}");
        expect_error(1, "no message in the queue fits: the message " MISSING_NAME, TAKE);
        expect_error(1, "no message in the queue fits", TAKE " --dry-run");
        send_lines("{\"id\":1,\"quantity\":9} {\"id\":2,\"name\":\"b\"} {\"id\":2,\"quantity\":7}");
        run_shell(TAKE " --dry-run --batch 1 2>&1");
        assert_contains(get_last_stdout(), "3 messages, 2 ");
        expect_sql("1|a|1", SELECT_ROWS);
        expect_exit(5, TAKE);
        assert_string_equal(get_last_stdout(), "moved 3 messages, 2 dead-lettered");
        expect_sql("1|a|9\n2|b|7", SELECT_ROWS);
    }
}

#define CASE(name) cmocka_unit_test_setup(name, setup_node)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(partial_messages_update_their_rows_in_order),
        CASE(a_constraint_on_the_proposed_row_does_not_prevent_an_update),
        CASE(an_update_fires_no_insert_trigger),
        CASE(a_dry_run_and_the_schema_check_look_up_the_row),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

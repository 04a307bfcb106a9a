/* A message's value for a generated column is not silently dropped. */
#include "harness/scenarios.h"
#include "harness/sync.h"

#define TAKE "qbridge take --db \"$DB\" --from q --table t"
#define TOTAL "total decimal(8, 2) GENERATED ALWAYS AS (price * 2) STORED"

static const struct {
    server_kind server;
    client_kind client;
} DATABASES[] = {{POSTGRES, LIBPQ}, {POSTGRES, ODBC}, {MARIADB, ODBC}, {SQLITE, ODBC}};

TEST(a_value_that_differs_from_the_generated_one_is_a_dead_letter)
{
    static const char *const key_clauses[] = {"PRIMARY KEY", ""};
    static const char *const modes[] = {"dead-letter", "discard", "update"};
    for (size_t i = 0; i < QB_COUNT(DATABASES); i++) {
        use_new_database(DATABASES[i].server, DATABASES[i].client);
        /* --on-conflict update needs a key, so skip the last combination. */
        for (size_t k = 0; k + 1 < QB_COUNT(modes) * QB_COUNT(key_clauses); k++) {
            run_sql("DROP TABLE IF EXISTS t; CREATE TABLE t (id int %s, price int, " TOTAL ")",
                    key_clauses[k % 2]);
            send_lines("{\"id\":1,\"price\":1} {\"id\":2,\"price\":2,\"total\":4.000}"
                       " {\"id\":3,\"price\":3,\"total\":7} {\"id\":4,\"price\":4,\"total\":null}");
            expect_exit(5, TAKE " --on-conflict %s", modes[k / 2]);
            assert_string_equal(get_last_stdout(), "moved 3 messages, 1 dead-lettered");
            expect_sql("1\n2\n4", "SELECT id FROM t ORDER BY id");
            expect_dead_letter("is generated, and has the value 6");
        }
    }
}

TEST(a_conflict_compares_the_value_only_if_it_updates_the_row)
{
    for (size_t i = 0; i < QB_COUNT(DATABASES); i++) {
        use_new_database(DATABASES[i].server, DATABASES[i].client);
        run_sql("CREATE TABLE t (id int PRIMARY KEY, price int, " TOTAL ");"
                "INSERT INTO t (id, price) VALUES (1, 1), (2, 1)");
        send_lines("{\"id\":1,\"price\":5,\"total\":10}");
        expect_output("moved 0 messages, 1 discarded", TAKE " --on-conflict discard");
        send_lines("{\"id\":1,\"price\":5,\"total\":10} {\"id\":2,\"price\":5,\"total\":11}");
        expect_exit(5, TAKE " --on-conflict update");
        expect_sql("5\n1", "SELECT price FROM t ORDER BY id");
        expect_dead_letter("not the message's 11");
    }
}

TEST(values_of_other_types_are_compared_by_their_meaning)
{
    use_new_database(POSTGRES, LIBPQ);
    run_sql("CREATE TABLE t (id int PRIMARY KEY, doc jsonb, at timestamptz,"
            " part jsonb GENERATED ALWAYS AS (doc -> 'a') STORED,"
            " copy timestamptz GENERATED ALWAYS AS (at) STORED,"
            " is_odd boolean GENERATED ALWAYS AS (id %% 2 = 1) STORED,"
            " code char(3) GENERATED ALWAYS AS (id) STORED)");
    send_lines("{\"id\":1,\"doc\":{\"a\":[1,2]},\"part\":[1,2],\"at\":\"2026-01-01T10:00:00Z\","
               "\"copy\":\"2026-01-01T11:00:00+01:00\",\"is_odd\":1,\"code\":\"1\"}"
               " {\"id\":2,\"code\":\"2.0\"}");
    expect_exit(5, TAKE);
    expect_sql("1", "SELECT id FROM t");
    expect_dead_letter("not the message's 2.0");
}

TEST(a_value_that_its_source_generated_is_computed_again)
{
    for (size_t i = 0; i < QB_COUNT(DATABASES); i++) {
        use_new_database(DATABASES[i].server, DATABASES[i].client);
        run_sql("CREATE TABLE s (id int PRIMARY KEY, price int,"
                " total int GENERATED ALWAYS AS (price * 3) STORED);"
                "CREATE TABLE t (id int PRIMARY KEY, price int, " TOTAL ");"
                "INSERT INTO s (id, price) VALUES (1, 1)");
        expect_ok(SYNC "s && " APPLY "--table t");
        run_sql("INSERT INTO s (id, price) VALUES (2, 2)");
        expect_ok("qbridge offer --db \"$DB\" --table s --where 'id = 2' --to q && " TAKE);
        expect_sql("2", "SELECT count(*) FROM t WHERE total = price * 2");
    }
}

TEST(an_identity_that_an_update_cannot_set_is_not_ignored)
{
    use_sync_database(POSTGRES, LIBPQ, "id int PRIMARY KEY, n int GENERATED ALWAYS AS IDENTITY");
    run_sql("INSERT INTO t (id) VALUES (1)");
    expect_replica("t", "r1");
    run_sql("DELETE FROM t; INSERT INTO t (id) VALUES (1)");
    expect_replica("t", "d1 c1");
    send_lines("{\"id\":1,\"n\":2} {\"id\":1,\"n\":7} {\"id\":2,\"n\":9}");
    expect_exit(5, TAKE " --on-conflict update");
    expect_sql("1|2\n2|9", "SELECT * FROM t ORDER BY id");
    expect_dead_letter("is an identity column that UPDATE cannot set, and has the value 2");
}

#define CASE(name) cmocka_unit_test_setup(name, setup_node)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_value_that_differs_from_the_generated_one_is_a_dead_letter),
        CASE(a_conflict_compares_the_value_only_if_it_updates_the_row),
        CASE(values_of_other_types_are_compared_by_their_meaning),
        CASE(a_value_that_its_source_generated_is_computed_again),
        CASE(an_identity_that_an_update_cannot_set_is_not_ignored),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

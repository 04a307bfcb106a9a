/* Random changes that are valid only as a whole leave a replica equal to its source, in batches of
 * any size. */
#include "harness/wal.h"

#include "base/error.h"

enum {
    KEY_COUNT = 12,
    CHANGES_PER_ROUND = 25
};

/* The source has no constraint but its key. A position is unique after each statement, and a
 * negative `v` is invalid in the replica. */
static void add_change(qb_buffer *sql, uint64_t *seed, unsigned *next_position)
{
    const unsigned key = random_below(seed, KEY_COUNT);
    const unsigned other_key = random_below(seed, KEY_COUNT);
    const unsigned position = 1 + random_below(seed, *next_position);
    const unsigned other_position = 1 + random_below(seed, *next_position);
    const char *is_free = "NOT EXISTS (SELECT 1 FROM (SELECT DISTINCT id FROM t) used WHERE id =";
    switch (random_below(seed, 9)) {
    case 0:
        qb_buffer_printf(sql, "UPDATE t SET position = %u - position;", ++*next_position);
        break;
    case 1:
        qb_buffer_printf(sql, "UPDATE t SET position = %u - position WHERE position IN (%u, %u);",
                         position + other_position, position, other_position);
        break;
    case 2:
        qb_buffer_printf(sql, "DELETE FROM t WHERE id = '%u';", key);
        break;
    case 3:
        qb_buffer_printf(sql, "UPDATE t SET id = '%u' WHERE id = '%u' AND %s '%u');", other_key,
                         key, is_free, other_key);
        break;
    case 4:
        qb_buffer_printf(sql, "UPDATE t SET v = %d WHERE id = '%u';",
                         random_below(seed, 2) ? -1 : 1000000, key);
        break;
    default:
        qb_buffer_printf(
            sql, "INSERT INTO t SELECT '%u', %u, %u, %u FROM (SELECT 1) one WHERE %s '%u');", key,
            *next_position + 1, position, *next_position + 1, is_free, key);
        ++*next_position;
    }
}

/* With @p has_note, asserts that a row keeps its own `note`, which only the replica has. */
static void run_rounds(uint64_t seed, const char *sync_options, bool has_note)
{
    unsigned next_position = 1;
    unsigned last_noted = 0;
    for (int round = 0; round < (is_long_run() ? 60 : 4); round++) {
        const unsigned batch_size = 1U << random_below(&seed, 7);
        const bool is_corrected = round % 2 == 1;
        qb_buffer sql = {0};
        for (int i = 0; i < CHANGES_PER_ROUND; i++)
            add_change(&sql, &seed, &next_position);
        if (is_corrected)
            qb_buffer_add_text(&sql, "UPDATE t SET v = 0 WHERE v NOT BETWEEN 0 AND 30000;");
        run_sql("%s", qb_buffer_get_text(&sql));
        qb_buffer_free(&sql);
        const bool is_valid =
            strcmp(run_sql("SELECT count(*) FROM t WHERE v NOT BETWEEN 0 AND 30000"), "0") == 0;
        expect_exit(!is_valid,
                    "$UNSANITIZED sync --db \"$DB\" --to q --table t %s && " APPLY
                    "--table copy --batch %u",
                    sync_options, batch_size);
        if (is_valid)
            expect_sql(run_sql("SELECT * FROM t ORDER BY position"),
                       "SELECT id, position, v, origin FROM copy ORDER BY position");
        if (!is_valid || !has_note)
            continue;
        expect_sql("0",
                   "SELECT count(*) FROM copy WHERE COALESCE(note, 0) <> CASE WHEN origin <= %u "
                   "THEN origin ELSE 0 END",
                   last_noted);
        run_sql("UPDATE copy SET note = origin");
        last_noted = next_position;
    }
}

static void run_variants(server_kind server, client_kind client, const char *sync_options)
{
    /* A column that only the replica has makes each change of a key an UPDATE. */
    static const char *const variants[][2] = {{"integer", ""}, {"char(2)", ", note integer"}};
    for (size_t i = 0; i < QB_COUNT(variants); i++) {
        use_new_database(server, client);
        expect_ok("$UNSANITIZED queue purge q");
        run_sql("CREATE TABLE t (id %s PRIMARY KEY, position integer, v integer, origin integer);"
                "CREATE TABLE copy (id %s PRIMARY KEY, position integer UNIQUE, v smallint CHECK "
                "(v BETWEEN 0 AND 30000), origin integer%s)",
                variants[i][0], variants[i][0], variants[i][1]);
        run_rounds(1 + 2 * (uint64_t)server + i, sync_options, variants[i][1][0] != '\0');
    }
}

TEST(on_postgres_with_triggers)
{
    run_variants(POSTGRES, LIBPQ, "");
}

TEST(on_postgres_with_the_write_ahead_log)
{
    run_variants(LOGICAL_POSTGRES, LIBPQ, "--capture wal");
}

TEST(on_mariadb)
{
    run_variants(MARIADB, ODBC, "");
}

TEST(on_sqlite)
{
    run_variants(SQLITE, ODBC, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(on_postgres_with_triggers, setup_node),
        cmocka_unit_test_setup(on_postgres_with_the_write_ahead_log, setup_node),
        cmocka_unit_test_setup(on_mariadb, setup_node),
        cmocka_unit_test_setup(on_sqlite, setup_node),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

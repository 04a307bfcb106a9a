/* Runs the generated-schema test, which tests/generated/README.md describes. */
#include <stdio.h>

#include "harness/database.h"

enum {
    DEFAULT_CASE_COUNT = 112,
    SANITIZED_CASE_COUNT = 32,
    LONG_CASE_COUNT = 20000,
    LONG_SANITIZED_CASE_COUNT = 1000,
    SANITIZED_FIRST_SEED = 100001
};

/* Runs @p case_count cases against @p program, and prints the report. */
static void expect_cases_pass(const char *program, int first_seed, int case_count)
{
    use_new_database(MARIADB, ODBC);
    const int mariadb_port = get_server_port();
    /* Selected last, so that the sanitizer options for psqlODBC apply. */
    use_new_database(LOGICAL_POSTGRES, ODBC);
    run_sql("ALTER SYSTEM SET fsync = off; SELECT pg_reload_conf()");

    const int exit_code =
        run_shell("\"$SOURCE/tests/generated/run\" --program %s --seed %d --count %d --jobs 3 "
                  "--postgres-port %d --mariadb-port %d",
                  program, first_seed, case_count, get_server_port(), mariadb_port);
    printf("%s\n%s\n", get_last_stdout(), get_last_stderr());
    assert_int_equal(exit_code, 0);
    assert_contains(get_last_stdout(),
                    format_string("%d of %d cases passed", case_count, case_count));
    /* The report has this line only if a case has stored children with --include. */
    assert_contains(get_last_stdout(), "stored in the target");
}

TEST(generated_schemas_lose_and_change_nothing)
{
    expect_cases_pass("\"$UNSANITIZED\"", 1, is_long_run() ? LONG_CASE_COUNT : DEFAULT_CASE_COUNT);
}

/* A sanitized command takes several times as long to start, and so runs fewer cases. */
TEST(generated_schemas_pass_under_sanitizers)
{
    expect_cases_pass("qbridge", SANITIZED_FIRST_SEED,
                      is_long_run() ? LONG_SANITIZED_CASE_COUNT : SANITIZED_CASE_COUNT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(generated_schemas_lose_and_change_nothing, setup_directory),
        cmocka_unit_test_setup(generated_schemas_pass_under_sanitizers, setup_directory),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

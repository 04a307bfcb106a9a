/* The forms of ODBC addresses, invalid addresses, and doctor. */
#include "harness/items.h"

static int set_up(void **state)
{
    setup_sqlite(state);
    create_tables();
    fill_source(20);
    setenv("FILE", get_database_name(), 1);
    return 0;
}

static void expect_address_connects(const char *address)
{
    expect_output("moved 1 row", "DB=\"%s\"; qbridge " OFFER " --limit 1", address);
}

TEST(every_address_form_connects_to_the_same_database)
{
    expect_ok(
        "mkdir sources; printf '[shop]\\nDriver=SQLite3\\nDatabase=%%s\\n' $FILE >odbc.ini;"
        "printf '[ODBC]\\nDRIVER=SQLite3\\nDatabase=../../%%s\\n' ${FILE##*/} >sources/a.dsn");
    setenv("ODBCINI", format_string("%s/odbc.ini", capture_output("pwd")), 1);
    expect_address_connects("odbc:DSN=shop");
    unsetenv("ODBCINI");
    expect_address_connects("odbc:FILEDSN=sources/a.dsn");
    expect_address_connects("odbc:filedsn=$PWD/sources/a");
    expect_address_connects("odbc:Driver={SQLite3};Database=$FILE;");
    expect_address_connects("sqlite:../${FILE##*/}");
    expect_address_connects("sqlite://$FILE");
    expect_each_once(20, false);
}

TEST(a_file_dsn_is_read_as_windows_saves_it)
{
    expect_ok("printf '\\357\\273\\277\\r\\n[odbc]\\r\\n; ours\\r\\n\\r\\ndriver = SQLite3\\r\\n"
              "DATABASE=%%s' $FILE >a.dsn; iconv -t UTF-16 a.dsn >wide.dsn; echo >empty.dsn");
    expect_address_connects("odbc:FILEDSN=a.dsn");
    expect_error(1, "UTF-16", "DB=odbc:FILEDSN=wide.dsn; qbridge " OFFER);
    expect_error(1, "[ODBC]", "DB=odbc:FILEDSN=empty.dsn; qbridge " OFFER);
}

TEST(recovery_finds_a_relative_path_from_any_directory)
{
    expect_exit(KILLED, "DB=sqlite:../${FILE##*/}; FAULT_AT=decided:1 qbridge-faulty " OFFER);
    expect_ok("cd / && qbridge tx recover");
    assert_int_equal(get_queue_depth("q"), 20);
    expect_all_resolved();
}

TEST(another_file_at_the_same_path_is_not_accepted_as_the_last_resource)
{
    expect_exit(KILLED, "FAULT_AT=decided:1 qbridge-faulty " OFFER);
    expect_ok("mv $FILE real.db; $SQL <\"$SOURCE/schemas/sqlite/marker.sql\"");
    expect_error(4, "recovery is incomplete", "qbridge tx recover");
    expect_ok("mv real.db $FILE; qbridge tx recover");
    assert_int_equal(get_queue_depth("q"), 20);
}

TEST(a_mistyped_path_creates_nothing)
{
    expect_error(1, "\"shpo.db\": No such file", "DB=sqlite:shpo.db; qbridge " OFFER);
    expect_error(1, "\"shpo.db\": No such file",
                 "DB='odbc:Driver=SQLite3;Database=shpo.db'; qbridge " TAKE);
    expect_error(1, "File DSN \"shpo\"", "DB=odbc:FILEDSN=shpo; qbridge " OFFER);
    expect_error(1, "ODBC data source \"shpo\" is not defined", "DB=odbc:DSN=shpo; qbridge " OFFER);
    expect_output("", "find . -name 'shpo*'");
    expect_error(1, "not a database", "seq 999 >text; DB=sqlite:text; qbridge " OFFER);
    expect_error(1, "store of a qbridge node", "DB=sqlite:node/qbridge.db; qbridge " OFFER);
}

TEST(a_missing_driver_is_named_with_its_package)
{
    static const char *const cases[][2] = {
        {"sqlite:$FILE", "libsqliteodbc"},
        {"mariadb://root@127.0.0.1:1/shop", "odbc-mariadb"},
        {"odbc:Driver=PostgreSQL Unicode;Server=127.0.0.1;Port=1", "odbc-postgresql"}};
    for (size_t i = 0; i < QB_COUNT(cases); i++)
        expect_error(1, format_string("install the package %s", cases[i][1]),
                     "export ODBCSYSINI=$PWD DB=\"%s\"; qbridge " OFFER, cases[i][0]);
    assert_contains(capture_output("ODBCSYSINI=$PWD qbridge doctor"), "install odbc-mariadb");
}

TEST(doctor_reports_the_commit_mode_and_changes_nothing)
{
    const char *before = capture_output("md5sum $FILE");
    expect_output("node disk connection durability table offer take commit marker branches",
                  "qbridge doctor --db $DB --table src --json | jq -r .check | xargs");
    assert_contains(capture_output("qbridge doctor --db $DB --table src"), "marker, because");
    expect_output(before, "md5sum $FILE");
    expect_exit(1, "qbridge doctor --db $DB --table nosuch");
    assert_contains(get_last_stdout(), "does not exist");

    use_new_database(POSTGRES, ODBC);
    create_tables();
    fill_source(1);
    assert_contains(capture_output("qbridge doctor --db \"$DB\" --table src"), "xa, because");
    expect_exit(KILLED, "FAULT_AT=prepared:1 qbridge-faulty " OFFER);
    assert_contains(capture_output("qbridge doctor --db \"$DB\""), "1 unresolved");
    assert_int_equal(count_prepared_transactions(), 1);
}

TEST(the_sql_that_doctor_prints_for_a_dba_is_enough)
{
    use_new_database(DEFAULT_CONFIG_POSTGRES, ODBC);
    create_tables();
    fill_source(3);
    run_sql("CREATE ROLE humble LOGIN; GRANT ALL ON src TO humble");
    setenv("DB", capture_output("echo \"${DB/UID=postgres/UID=humble}\""), 1);
    expect_exit(1, "qbridge doctor --db \"$DB\" --table src >report");
    expect_ok("sed -n \"s/.*owner run: //p\" report | $SQL");
    expect_ok("qbridge doctor --db \"$DB\" --table src");
    expect_output("moved 3 rows", "qbridge " OFFER);
}

#define CASE(name) cmocka_unit_test_setup(name, set_up)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(every_address_form_connects_to_the_same_database),
        CASE(a_file_dsn_is_read_as_windows_saves_it),
        CASE(recovery_finds_a_relative_path_from_any_directory),
        CASE(another_file_at_the_same_path_is_not_accepted_as_the_last_resource),
        CASE(a_mistyped_path_creates_nothing),
        CASE(a_missing_driver_is_named_with_its_package),
        CASE(doctor_reports_the_commit_mode_and_changes_nothing),
        CASE(the_sql_that_doctor_prints_for_a_dba_is_enough),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

/* An application's own connections, in a transaction with the queue. */
#include <libpq-fe.h>
#include <sql.h>
#include <sqlext.h>

#include "base/wait.h"
#include "harness/api.h"
#include "harness/proxy.h"

/* A connection as made by an application, with none of qbridge's settings. */
typedef struct app_connection {
    PGconn *pg;
    SQLHENV environment;
    SQLHDBC odbc;
    qbr_resource *resource;
} app_connection;

static const struct test_setting {
    server_kind server;
    client_kind client;
    qbr_commit commit;
} SETTINGS[] = {{POSTGRES, LIBPQ, QBR_COMMIT_XA}, {POSTGRES, LIBPQ, QBR_COMMIT_MARKER},
                {POSTGRES, ODBC, QBR_COMMIT_XA},  {POSTGRES, ODBC, QBR_COMMIT_MARKER},
                {MARIADB, ODBC, QBR_COMMIT_XA},   {MARIADB, ODBC, QBR_COMMIT_MARKER},
                {SQLITE, ODBC, QBR_COMMIT_AUTO}};
static struct test_setting test_setting;

static void use_setting(struct test_setting new_setting)
{
    test_setting = new_setting;
    use_new_database(test_setting.server, test_setting.client);
    run_sql("CREATE TABLE t (n integer)");
    expect_ok("$UNSANITIZED queue purge q");
}

static app_connection open_connection(void)
{
    app_connection connection = {0};
    char connection_string[400];
    if (test_setting.client == LIBPQ) {
        connection.pg = PQconnectdb(getenv("DB"));
        return connection;
    }
    if (test_setting.server == SQLITE)
        snprintf(connection_string, sizeof connection_string, "Driver=SQLite3;Database=%s",
                 get_database_name());
    else if (test_setting.server == MARIADB)
        snprintf(connection_string, sizeof connection_string,
                 "Driver=MariaDB Unicode;Server=127.0.0.1;Port=%d;UID=root;Database=%s",
                 get_server_port(), get_database_name());
    else
        snprintf(connection_string, sizeof connection_string, "%s", getenv("DB") + strlen("odbc:"));
    SQLAllocHandle(SQL_HANDLE_ENV, nullptr, &connection.environment);
    SQLSetEnvAttr(connection.environment, SQL_ATTR_ODBC_VERSION, (SQLPOINTER)SQL_OV_ODBC3, 0);
    SQLAllocHandle(SQL_HANDLE_DBC, connection.environment, &connection.odbc);
    assert_true(
        SQL_SUCCEEDED(SQLDriverConnect(connection.odbc, nullptr, (SQLCHAR *)connection_string,
                                       SQL_NTS, nullptr, 0, nullptr, SQL_DRIVER_NOPROMPT)));
    return connection;
}

static app_connection connect_and_wrap(void)
{
    app_connection connection = open_connection();
    assert_ok(connection.pg ? qbr_resource_postgres(&connection.resource, node, connection.pg,
                                                    test_setting.commit, &error)
                            : qbr_resource_odbc(&connection.resource, node, connection.odbc,
                                                getenv("DB"), test_setting.commit, &error));
    return connection;
}

static void close_connection(app_connection *connection)
{
    qbr_resource_close(connection->resource);
    PQfinish(connection->pg);
    if (connection->odbc) {
        SQLDisconnect(connection->odbc);
        SQLFreeHandle(SQL_HANDLE_DBC, connection->odbc);
        SQLFreeHandle(SQL_HANDLE_ENV, connection->environment);
    }
}

static bool execute_statement(const app_connection *connection, const char *statement)
{
    char copy[200];
    SQLHSTMT handle = nullptr;
    if (connection->pg) {
        PGresult *result = PQexec(connection->pg, statement);
        const bool succeeded = PQresultStatus(result) == PGRES_COMMAND_OK;
        PQclear(result);
        return succeeded;
    }
    snprintf(copy, sizeof copy, "%s", statement);
    SQLAllocHandle(SQL_HANDLE_STMT, connection->odbc, &handle);
    const bool succeeded = SQL_SUCCEEDED(SQLExecDirect(handle, (SQLCHAR *)copy, SQL_NTS));
    SQLFreeHandle(SQL_HANDLE_STMT, handle);
    return succeeded;
}

static qbr_tx *insert_and_send(const app_connection *connection, int number)
{
    qbr_tx *tx = begin_test_tx();
    assert_ok(qbr_tx_enlist(tx, connection->resource, &error));
    assert_true(execute_statement(connection, format_string("INSERT INTO t VALUES (%d)", number)));
    assert_ok(send_text(test_queue, tx, format_string("%d", number), &error));
    return tx;
}

static const char *select_rows(void)
{
    return capture_output("$SQL <<<'SELECT n FROM t ORDER BY n' | paste -sd ' '");
}

static void expect_rows_and_messages(const char *numbers)
{
    close_node(nullptr);
    reopen_node();
    assert_string_equal(select_rows(), numbers);
    assert_string_equal(peek_bodies("q"), numbers);
    expect_all_resolved();
}

TEST(sql_and_messages_commit_or_roll_back_as_one)
{
    for (size_t i = 0; i < QB_COUNT(SETTINGS); i++) {
        use_setting(SETTINGS[i]);
        app_connection connection = connect_and_wrap();
        assert_ok(qbr_tx_commit(insert_and_send(&connection, 1), &error));
        qbr_tx_rollback(insert_and_send(&connection, 2));
        assert_true(execute_statement(&connection, "INSERT INTO t VALUES (3)"));
        qbr_tx *tx = begin_test_tx();
        assert_ok(send_text(test_queue, tx, "3", &error));
        assert_ok(qbr_tx_commit(tx, &error));
        assert_ok(qbr_tx_commit(insert_and_send(&connection, 4), &error));
        close_connection(&connection);
        expect_rows_and_messages("1 3 4");
    }
}

TEST(a_transaction_that_the_database_has_dropped_does_not_commit_its_messages)
{
    for (size_t i = 0; i < QB_COUNT(SETTINGS); i++) {
        use_setting(SETTINGS[i]);
        app_connection connection = connect_and_wrap();
        qbr_tx *tx = insert_and_send(&connection, 1);
        /* MariaDB rejects ROLLBACK inside an XA branch. */
        const bool dropped =
            execute_statement(&connection, "ROLLBACK") && execute_statement(&connection, "BEGIN");
        expect_status(dropped ? QBR_ITEM : QBR_OK, qbr_tx_commit(tx, &error));
        if (connection.pg) {
            tx = insert_and_send(&connection, 2);
            assert_false(execute_statement(&connection, "INSERT INTO nosuch VALUES (1)"));
            expect_status(QBR_ITEM, qbr_tx_commit(tx, &error));
        }
        assert_ok(qbr_tx_commit(insert_and_send(&connection, 3), &error));
        close_connection(&connection);
        expect_rows_and_messages(dropped ? "3" : "1 3");
    }
}

static void commit_one_item(void)
{
    app_connection connection = connect_and_wrap();
    assert_ok(qbr_tx_commit(insert_and_send(&connection, 1), &error));
    close_connection(&connection);
}

TEST(a_crash_at_any_step_leaves_both_or_neither)
{
    for (size_t i = 0; i < QB_COUNT(SETTINGS); i++) {
        int outcomes[2] = {0};
        if (!is_long_run() && SETTINGS[i].server == POSTGRES && SETTINGS[i].client == ODBC)
            continue;
        use_setting(SETTINGS[i]);
        for (int step = 1; is_killed_in_child(commit_one_item, step); step++) {
            app_connection connection = connect_and_wrap();
            close_connection(&connection);
            const char *found = select_rows();
            expect_rows_and_messages(found);
            outcomes[*found != '\0']++;
            run_sql("DELETE FROM t");
            expect_ok("$UNSANITIZED queue purge q");
        }
        assert_true(outcomes[0] >= 3 && outcomes[1] >= 2);
    }
}

TEST(two_databases_commit_together_but_not_two_last_resources)
{
    use_setting(SETTINGS[4]);
    app_connection two_phase_resource = connect_and_wrap();
    const char *first_sql = format_string("%s", getenv("SQL"));
    use_setting(SETTINGS[6]);
    app_connection other_last_resource = connect_and_wrap();
    use_setting(SETTINGS[1]);
    app_connection last_resource = connect_and_wrap();

    for (int number = 1; number <= 2; number++) {
        qbr_tx *tx = insert_and_send(&last_resource, number);
        assert_ok(qbr_tx_enlist(tx, two_phase_resource.resource, &error));
        assert_true(execute_statement(&two_phase_resource,
                                      format_string("INSERT INTO t VALUES (%d)", number)));
        if (number == 2)
            expect_status(QBR_FAILED, qbr_tx_enlist(tx, other_last_resource.resource, &error));
        expect_status(number == 1 ? QBR_OK : QBR_FAILED, qbr_tx_commit(tx, &error));
    }
    close_connection(&two_phase_resource);
    close_connection(&last_resource);
    close_connection(&other_last_resource);
    expect_rows_and_messages("1");
    expect_output("1", "%s <<<'SELECT n FROM t; XA RECOVER'", first_sql);
}

TEST(the_outcome_of_a_commit_whose_reply_is_lost_is_resolved)
{
    use_setting(SETTINGS[1]);
    commit_one_item();
    setenv("DB", get_address_with_port(proxy_start(get_server_port(), "committed", 1, DROP_REPLY)),
           1);
    app_connection connection = connect_and_wrap();
    expect_status(QBR_TRANSIENT, qbr_tx_commit(insert_and_send(&connection, 2), &error));
    qbr_tx *tx = begin_test_tx();
    expect_status(QBR_TRANSIENT, qbr_tx_enlist(tx, connection.resource, &error));
    qbr_tx_rollback(tx);
    close_connection(&connection);
    expect_rows_and_messages("1");
    proxy_stop();

    setenv("DB", get_address_with_port(proxy_start(get_server_port(), "COMMIT", 2, DROP_REPLY)), 1);
    connection = connect_and_wrap();
    assert_ok(qbr_tx_commit(insert_and_send(&connection, 3), &error));
    close_connection(&connection);
    expect_rows_and_messages("1 3");
    proxy_stop();
}

TEST(after_notify_a_resource_changes_to_a_marker)
{
    use_setting((struct test_setting){POSTGRES, LIBPQ, QBR_COMMIT_AUTO});
    app_connection connection = connect_and_wrap();
    for (int attempt = 1; attempt <= 2; attempt++) {
        qbr_tx *tx = insert_and_send(&connection, attempt);
        assert_true(execute_statement(&connection, "NOTIFY news"));
        expect_status(attempt == 1 ? QBR_TRANSIENT : QBR_OK, qbr_tx_commit(tx, &error));
    }
    close_connection(&connection);
    expect_rows_and_messages("2");
}

TEST(a_connection_keeps_its_settings_but_commits_durably)
{
    use_setting(SETTINGS[1]);
    app_connection connection = open_connection();
    assert_true(execute_statement(&connection,
                                  "SET synchronous_commit = off; SET DateStyle = SQL; SET "
                                  "default_transaction_isolation = serializable"));
    assert_ok(qbr_resource_postgres(&connection.resource, node, connection.pg, QBR_COMMIT_MARKER,
                                    &error));
    qbr_tx *tx = insert_and_send(&connection, 1);
    assert_true(execute_statement(
        &connection, "CREATE TABLE seen AS SELECT current_setting('synchronous_commit') a,"
                     " current_setting('DateStyle') b, current_setting('transaction_isolation')"));
    assert_ok(qbr_tx_commit(tx, &error));
    expect_sql("on|SQL, MDY|serializable", "TABLE seen");

    assert_true(execute_statement(&connection, "BEGIN"));
    tx = begin_test_tx();
    expect_status(QBR_USAGE, qbr_tx_enlist(tx, connection.resource, &error));
    qbr_tx_rollback(tx);
    close_connection(&connection);
}

TEST(a_transaction_that_takes_another_role_still_commits)
{
    use_setting(SETTINGS[0]);
    run_sql("CREATE ROLE tenant; CREATE ROLE application LOGIN IN ROLE tenant; GRANT ALL ON t TO "
            "tenant");
    setenv("DB", capture_output("echo ${DB/postgres@/application@}"), 1);
    app_connection connection = connect_and_wrap();
    qbr_tx *tx = insert_and_send(&connection, 1);
    assert_true(execute_statement(&connection, "SET LOCAL ROLE tenant"));
    assert_ok(qbr_tx_commit(tx, &error));
    close_connection(&connection);
    expect_rows_and_messages("1");
}

TEST(an_address_that_recovery_could_not_use_is_rejected)
{
    use_setting(SETTINGS[6]);
    commit_one_item();
    const char *other = format_string("%s", getenv("DB"));
    use_setting(SETTINGS[6]);
    app_connection connection = open_connection();
    expect_status(QBR_FAILED, qbr_resource_odbc(&connection.resource, node, connection.odbc, other,
                                                QBR_COMMIT_AUTO, &error));
    assert_contains(error.message, "recovery could not reach");
    SQLSetConnectAttr(connection.odbc, SQL_ATTR_AUTOCOMMIT, SQL_AUTOCOMMIT_OFF, 0);
    expect_status(QBR_USAGE, qbr_resource_odbc(&connection.resource, node, connection.odbc,
                                               getenv("DB"), QBR_COMMIT_AUTO, &error));
    close_connection(&connection);
}

TEST(a_node_in_memory_leaves_nothing_prepared)
{
    use_setting((struct test_setting){POSTGRES, LIBPQ, QBR_COMMIT_AUTO});
    close_node(nullptr);
    assert_ok(qbr_node_open(&node, nullptr, QBR_NODE_MEMORY, &error));
    assert_ok(qbr_queue_create(node, "q", nullptr, &error));
    assert_ok(qbr_queue_open(&test_queue, node, "q", &error));
    commit_one_item();
    expect_sql("1", "SELECT count(*) FROM qbridge_marker WHERE outcome = 'committed'");
    test_setting.commit = QBR_COMMIT_XA;
    app_connection connection = connect_and_wrap();
    qbr_tx *tx = begin_test_tx();
    expect_status(QBR_FAILED, qbr_tx_enlist(tx, connection.resource, &error));
    qbr_tx_rollback(tx);
    close_connection(&connection);
}

static qbr_outcome insert_body(void *context, const qbr_message *message, qbr_tx *tx,
                               qbr_error *reason)
{
    const app_connection *connection = context;
    char statement[80];
    snprintf(statement, sizeof statement, "INSERT INTO t VALUES (%s)",
             qbr_message_body(message, nullptr));
    if (qbr_tx_enlist(tx, connection->resource, reason) != QBR_OK)
        return QBR_OUTCOME_STOP;
    execute_statement(connection, statement);
    return QBR_OUTCOME_COMMIT;
}

TEST(a_message_whose_commit_keeps_failing_is_dead_lettered_with_the_cause)
{
    for (size_t i = 0; i < 2; i++) {
        use_setting(SETTINGS[i]);
        run_sql("ALTER TABLE t ADD UNIQUE (n) INITIALLY DEFERRED");
        expect_ok("qbridge queue purge dead-xact; qbridge send q --lines $'1\\n1\\nx\\n2'");
        app_connection connection = connect_and_wrap();
        const qbr_processor_options options = {.size = sizeof options,
                                               .queue = "q",
                                               .handler = insert_body,
                                               .context = &connection,
                                               .limit = 1,
                                               .max_attempts = 3,
                                               .backoff_ms = 1};
        qbr_processor *processor = nullptr;
        for (int pass = 0; pass < 1 + 3 + 3 + 1; pass++, qb_sleep(5, nullptr)) {
            assert_ok(qbr_processor_new(&processor, node, &options, &error));
            assert_ok(qbr_processor_run(processor, &error));
            qbr_processor_free(processor);
        }
        close_connection(&connection);
        assert_string_equal(select_rows(), "1 2");
        expect_output("1 3 true\nx 3 false",
                      "qbridge peek dead-xact --json | jq -r '\"\\(.body) \\(.attempts) "
                      "\\(.headers[\"dead-reason\"] | contains(\"t_n_key\"))\"' | sort");
        assert_int_equal(get_queue_depth("q"), 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        API_TEST(sql_and_messages_commit_or_roll_back_as_one),
        API_TEST(a_transaction_that_the_database_has_dropped_does_not_commit_its_messages),
        API_TEST(a_crash_at_any_step_leaves_both_or_neither),
        API_TEST(two_databases_commit_together_but_not_two_last_resources),
        API_TEST(the_outcome_of_a_commit_whose_reply_is_lost_is_resolved),
        API_TEST(after_notify_a_resource_changes_to_a_marker),
        API_TEST(a_connection_keeps_its_settings_but_commits_durably),
        API_TEST(a_transaction_that_takes_another_role_still_commits),
        API_TEST(an_address_that_recovery_could_not_use_is_rejected),
        API_TEST(a_node_in_memory_leaves_nothing_prepared),
        API_TEST(a_message_whose_commit_keeps_failing_is_dead_lettered_with_the_cause),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

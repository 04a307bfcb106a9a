#include "harness/sql_session.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#define END_MARKER "end of the test's query"
#define END_QUERY "SELECT 'end of the test''s query';\n"

/* A running client. Its strings and its process last until the next case begins. */
typedef struct sql_client {
    const char *command; /* The value of $SQL. */
    const char *error_path;
    pid_t pid;
    int socket; /* The client's standard input and output. */
} sql_client;

static sql_client clients[8];
static size_t client_count;
static const char *last_error = "";
static unsigned clients_case_number;

static void close_clients(void)
{
    for (; client_count > 0; client_count--) {
        close(clients[client_count - 1].socket);
        if (clients_case_number == get_case_number())
            wait_for_exit(clients[client_count - 1].pid);
    }
    clients_case_number = get_case_number();
}

static sql_client *start_client(void)
{
    int sockets[2];
    if (client_count == QB_COUNT(clients))
        close_clients();
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets), 0);
    assert_int_equal(fcntl(sockets[0], F_SETFD, FD_CLOEXEC), 0);
    const char *error_path = format_string("%s/client%zu.err", get_scratch_root(), client_count);
    const pid_t pid = start_shell("exec $SQL <&%d >&0 2>'%s'", sockets[1], error_path);
    close(sockets[1]);
    clients[client_count] =
        (sql_client){format_string("%s", getenv("SQL")), error_path, pid, sockets[0]};
    return &clients[client_count++];
}

/* Sends @p sql to @p client, and returns the output, or nullptr if the client exited, as happens at
 * an error. */
static const char *send_query(const sql_client *client, const char *sql)
{
    const qb_span marker = qb_span_from_text(END_MARKER "\n");
    qb_span request = qb_span_from_text(format_string("%s" END_QUERY, sql));
    qb_buffer output = {0};
    const char *rows = nullptr;
    for (ssize_t read_size = 1; !rows && read_size > 0;) {
        char chunk[16384];
        struct pollfd event = {client->socket, request.size > 0 ? POLLIN | POLLOUT : POLLIN, 0};
        assert_true(poll(&event, 1, -1) > 0 || errno == EINTR);
        const ssize_t sent_size =
            event.revents & POLLOUT
                ? send(client->socket, request.data, request.size, MSG_NOSIGNAL | MSG_DONTWAIT)
                : 0;
        if (sent_size > 0)
            request = (qb_span){request.data + sent_size, request.size - (size_t)sent_size};
        if (!(event.revents & ~POLLOUT) || (read_size = read(event.fd, chunk, sizeof chunk)) <= 0)
            continue;
        qb_buffer_add(&output, chunk, (size_t)read_size);
        const char *text = qb_buffer_get_text(&output);
        if (output.size < marker.size || strcmp(text + output.size - marker.size, marker.data) != 0)
            continue;
        const int rows_size = (int)(output.size - marker.size);
        rows = format_string("%.*s", rows_size > 0 ? rows_size - 1 : 0, text);
    }
    qb_buffer_free(&output);
    return rows;
}

/* Returns a client of the database in $SQL. Replaces one whose server has closed the connection. */
static sql_client *get_client(void)
{
    if (clients_case_number != get_case_number())
        close_clients();
    for (size_t i = 0; i < client_count; i++) {
        if (strcmp(clients[i].command, getenv("SQL")) != 0)
            continue;
        if (send_query(&clients[i], ""))
            return &clients[i];
        close_clients();
    }
    return start_client();
}

/* Whether @p sql cannot change the state of a session, or the settings that a new one would get. A
 * false negative only costs a connection. */
static bool is_stateless(const char *sql)
{
    static const char *const stateless_commands[] = {"SELECT", "INSERT",   "UPDATE", "DELETE",
                                                     "CREATE", "ALTER",    "DROP",   "GRANT",
                                                     "REVOKE", "TRUNCATE", "WITH",   "XA RECOVER"};
    static const char *const stateful_words[] = {
        "\\",   "@",        "TEMP",  "DATABASE",   "ROLE",     "SYSTEM",
        "USER", "GET_LOCK", "CACHE", "set_config", "advisory", "pg_reload_conf"};
    for (size_t i = 0; i < QB_COUNT(stateful_words); i++)
        if (strstr(sql, stateful_words[i]))
            return false;
    for (const char *statement = sql; *(statement += strspn(statement, "; \n"));
         statement += strcspn(statement, ";")) {
        bool is_listed = false;
        for (size_t i = 0; i < QB_COUNT(stateless_commands); i++)
            is_listed |=
                strncmp(statement, stateless_commands[i], strlen(stateless_commands[i])) == 0;
        if (!is_listed)
            return false;
    }
    return true;
}

static const char *run_in_new_session(const char *sql)
{
    FILE *file = fopen(".sql", "we");
    assert_non_null(file);
    fputs(sql, file);
    assert_int_equal(fclose(file), 0);
    const int status = run_shell("exec $SQL <.sql");
    last_error = get_last_stderr();
    return status == 0 ? get_last_stdout() : nullptr;
}

const char *try_sql(const char *sql)
{
    const char *script = format_string("%s;\n", sql);
    /* An open SQLite connection would affect the locks and checkpoints of the jobs under test. */
    if (strstr(getenv("SQL"), "/sql sqlite "))
        return run_in_new_session(script);
    if (!is_stateless(script)) {
        close_clients();
        return run_in_new_session(script);
    }
    const sql_client *client = get_client();
    const char *rows = send_query(client, script);
    if (!rows)
        last_error = read_text_file(client->error_path);
    return rows;
}

const char *get_last_sql_error(void)
{
    return last_error;
}

const char *run_sql(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *sql = vformat_string(format, arguments);
    va_end(arguments);
    const char *rows = try_sql(sql);
    if (!rows)
        fail_msg("%.2000s\n%s", sql, last_error);
    return rows;
}

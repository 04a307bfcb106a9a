#include "postgres/postgres.h"

#include <stdio.h>
#include <stdlib.h>

#include "format/percent.h"
#include "postgres/connection.h"

/* The address overrides these defaults. They detect an unreachable host in about 30 seconds. */
static const char *const DEFAULTS[][2] = {
    {"fallback_application_name", "qbridge"},
    {"connect_timeout", "10"},
    {"keepalives_idle", "15"},
    {"keepalives_interval", "5"},
    {"keepalives_count", "3"},
};

static void ignore_notice(void *context, const char *message)
{
    (void)context, (void)message;
}

/* Validates @p address first, because libpq's errors quote the address, and an unescaped "@" or "/"
 * in a password makes libpq parse part of the password as the host, port or database. */
static qbr_status check_address(const char *address, qbr_error *error)
{
    PQconninfoOption *options = libpq.PQconninfoParse(address, nullptr);
    const char *authority = strstr(address, "://");
    bool valid = options && authority;
    if (valid) {
        const size_t length = strcspn(authority += 3, "/");
        const char *at_sign = memchr(authority, '@', length);
        const char *after_userinfo = at_sign ? at_sign + 1 : authority;
        const char *extra_at_sign = strchr(after_userinfo, '@');
        const char *query = strchr(after_userinfo, '?');
        valid = (!at_sign || !memchr(authority, '?', (size_t)(at_sign - authority))) &&
                (!extra_at_sign || (query && query < extra_at_sign &&
                                    memchr(query, '=', (size_t)(extra_at_sign - query))));
    }
    libpq.PQconninfoFree(options);
    if (valid)
        return QBR_OK;
    (void)qb_fail(error, QBR_USAGE,
                  "the PostgreSQL address is malformed, or has an unknown option");
    qb_error_set_hint(error, "write postgresql://user@host:port/database?option=value, with any of "
                             "@ / ? %% in a name or password as %%40 %%2F %%3F %%25");
    return QBR_USAGE;
}

static PGconn *open_handle(const char *address, bool is_replication)
{
    const char *keywords[QB_COUNT(DEFAULTS) + 4] = {0};
    const char *values[QB_COUNT(keywords)] = {0};
    size_t count = 0;
    for (size_t i = 0; i < QB_COUNT(DEFAULTS); i++) {
        if (strcmp(DEFAULTS[i][0], "connect_timeout") == 0 && getenv("PGCONNECT_TIMEOUT"))
            continue;
        keywords[count] = DEFAULTS[i][0];
        values[count++] = DEFAULTS[i][1];
    }
    keywords[count] = "dbname";
    values[count++] = address;
    keywords[count] = "replication";
    values[count++] = is_replication ? "database" : nullptr;
    keywords[count] = "client_encoding";
    values[count] = "UTF8";
    PGconn *handle = libpq.PQconnectdbParams(keywords, values, 1);
    if (handle)
        libpq.PQsetNoticeProcessor(handle, ignore_notice, nullptr);
    return handle;
}

static void add_encoded(qb_buffer *out, const char *text)
{
    qb_percent_encode(out, text, ",", QB_PERCENT_MIXED_CASE);
}

static bool should_persist_option(const PQconninfoOption *option, bool has_multiple_hosts)
{
    static const char *const implied[] = {"user", "dbname", "client_encoding", "application_name"};
    if (!option->val || !*option->val || strchr(option->dispchar, '*') ||
        strstr(option->keyword, "_key") || strstr(option->keyword, "secret"))
        return false;
    if (strcmp(option->keyword, "host") == 0 || strcmp(option->keyword, "port") == 0)
        return has_multiple_hosts;
    if (strcmp(option->keyword, "passfile") == 0)
        return !qb_span_equal_text(qb_span_from_text(strrchr(option->val, '/')), "/.pgpass");
    for (size_t i = 0; i < QB_COUNT(implied); i++)
        if (strcmp(option->keyword, implied[i]) == 0)
            return false;
    for (size_t i = 0; i < QB_COUNT(DEFAULTS); i++)
        if (strcmp(option->keyword, DEFAULTS[i][0]) == 0)
            return strcmp(option->val, DEFAULTS[i][1]) != 0;
    return !option->compiled || strcmp(option->val, option->compiled) != 0;
}

/* Includes the options from the environment, so that recovery reaches the same database without
 * that environment. */
static const char *build_persistent_address(pg_connection *connection)
{
    PQconninfoOption *options = libpq.PQconninfo(connection->handle);
    qb_buffer url = {.failed = !options};
    bool has_multiple_hosts = false;
    for (const PQconninfoOption *option = options; option && option->keyword; option++)
        has_multiple_hosts |=
            strncmp(option->keyword, "host", 4) == 0 && option->val && strchr(option->val, ',');
    qb_buffer_add_text(&url, "postgresql://");
    add_encoded(&url, libpq.PQuser(connection->handle));
    qb_buffer_add_char(&url, '@');
    if (!has_multiple_hosts) {
        add_encoded(&url, libpq.PQhost(connection->handle));
        qb_buffer_printf(&url, ":%s", libpq.PQport(connection->handle));
    }
    qb_buffer_add_char(&url, '/');
    add_encoded(&url, libpq.PQdb(connection->handle));
    char separator = '?';
    for (const PQconninfoOption *option = options; option && option->keyword; option++) {
        if (!should_persist_option(option, has_multiple_hosts))
            continue;
        qb_buffer_printf(&url, "%c%s=", separator, option->keyword);
        add_encoded(&url, option->val);
        separator = '&';
    }
    libpq.PQconninfoFree(options);
    return qb_arena_take_text(&connection->arena, &url);
}

bool pg_is_backend_active(const pg_connection *connection)
{
    char query[120];
    PGconn *probe_handle = open_handle(connection->original_address, false);
    bool is_active = false;
    if (libpq.PQstatus(probe_handle) != CONNECTION_OK) {
        /* A server that rejects another client is running, and may be executing our statement. */
        is_active = strstr(libpq.PQerrorMessage(probe_handle), "FATAL") != nullptr;
    } else if (connection->base.is_pooled) {
        is_active = true;
    } else {
        snprintf(query, sizeof query,
                 "SELECT FROM pg_stat_activity WHERE pid = %d AND wait_event_type IS DISTINCT FROM "
                 "'Client'",
                 libpq.PQbackendPID(connection->handle));
        PGresult *result = libpq.PQexec(probe_handle, query);
        is_active = libpq.PQresultStatus(result) == PGRES_TUPLES_OK && libpq.PQntuples(result) > 0;
        libpq.PQclear(result);
    }
    libpq.PQfinish(probe_handle);
    return is_active;
}

static void close_connection(sql_connection *self)
{
    pg_connection *connection = (pg_connection *)self;
    if (!self->is_borrowed)
        libpq.PQfinish(connection->handle);
    QB_VECTOR_FREE(&connection->prepared_statements);
    QB_VECTOR_FREE(&connection->prepare_indexes);
    QB_VECTOR_FREE(&connection->values);
    qb_buffer_free(&connection->bytes);
    QB_VECTOR_FREE(&connection->cells);
    qb_arena_free(&connection->arena);
    free(connection);
}

/* A connection pooler reports a synthetic process id to its clients. */
static bool on_backend_pid(void *context, const qb_span *cells, size_t count)
{
    pg_connection *connection = context;
    int64_t pid = 0;
    connection->base.is_pooled = count == 0 || !qb_span_to_int(cells[0], &pid) ||
                                 pid != libpq.PQbackendPID(connection->handle);
    return true;
}

static qbr_status detect_pooler(pg_connection *connection, qbr_error *error)
{
    sql_statement query = {
        .text = "SELECT pg_backend_pid()", .on_row = on_backend_pid, .context = connection};
    return connection->arena.failed ? qb_fail_memory(error)
                                    : pg_run_statements(&connection->base, &query, 1, error);
}

static qbr_status check_idle(sql_connection *self, qbr_error *error)
{
    pg_connection *connection = (pg_connection *)self;
    if (libpq.PQstatus(connection->handle) != CONNECTION_OK)
        return pg_fail_disconnected(connection, error);
    if (libpq.PQtransactionStatus(connection->handle) != PQTRANS_IDLE ||
        libpq.PQpipelineStatus(connection->handle) != PQ_PIPELINE_OFF)
        return qb_fail(
            error, QBR_USAGE,
            "the PostgreSQL connection must be idle, but is in a transaction or running a command");
    return QBR_OK;
}

static qbr_status initialize_connection(pg_connection *connection, const char *address,
                                        qbr_error *error)
{
    if (!(connection->handle = open_handle(address, connection->is_replication)))
        return qb_fail_memory(error);
    if (libpq.PQstatus(connection->handle) != CONNECTION_OK) {
        pg_set_message(error, "cannot connect: ", libpq.PQerrorMessage(connection->handle));
        error->cause =
            sql_is_login_error(error->message) ? QBR_CAUSE_REFUSED : QBR_CAUSE_DISCONNECTED;
        qb_error_set_hint(error,
                          "check that the server is running, and that psql can open this address: "
                          "postgresql://USER@HOST:PORT/DATABASE; put the password in ~/.pgpass");
        return qb_error_set_status(error, QBR_TRANSIENT);
    }
    /* A SQL_ASCII server does no conversion, and would fail a whole claim for one invalid byte. */
    if (qb_span_equal_text(
            qb_span_from_text(libpq.PQparameterStatus(connection->handle, "server_encoding")),
            "SQL_ASCII"))
        libpq.PQsetClientEncoding(connection->handle, "SQL_ASCII");
    connection->original_address = qb_arena_copy_text(&connection->arena, address);
    connection->base.address = build_persistent_address(connection);
    if (libpq.PQsetnonblocking(connection->handle, 1) != 0)
        return pg_fail_disconnected(connection, error);
    return connection->is_replication ? QBR_OK : detect_pooler(connection, error);
}

static pg_connection *new_connection(void)
{
    static const sql_driver driver = {.run = pg_run_statements,
                                      .load = pg_copy_rows,
                                      .check_idle = check_idle,
                                      .close = close_connection,
                                      .supports_streaming = true,
                                      .has_numbered_params = true};
    pg_connection *connection = calloc(1, sizeof *connection);
    if (connection)
        connection->base = (sql_connection){
            .driver = &driver, .dialect = &sql_postgresql, .quote = '"', .min_load_rows = 24};
    return connection;
}

qbr_status pg_open_connection(pg_connection **out, const char *address, bool is_replication,
                              qbr_error *error)
{
    if (libpq_load(error) != QBR_OK || check_address(address, error) != QBR_OK)
        return error->status;
    pg_connection *connection = new_connection();
    if (!connection)
        return qb_fail_memory(error);
    connection->is_replication = is_replication;
    const qbr_status status = initialize_connection(connection, address, error);
    if (status == QBR_OK)
        *out = connection;
    else
        close_connection(&connection->base);
    return status;
}

qbr_status pg_connect(sql_connection **out, const char *address, qbr_error *error)
{
    pg_connection *connection = nullptr;
    const qbr_status status = pg_open_connection(&connection, address, false, error);
    if (status == QBR_OK)
        *out = &connection->base;
    return status;
}

static const char *build_address_with_password(pg_connection *connection)
{
    const char *password = libpq.PQpass(connection->handle);
    qb_buffer url = {0};
    qb_buffer_add_text(&url, connection->base.address);
    if (password && *password) {
        qb_buffer_add_text(&url,
                           strchr(connection->base.address, '?') ? "&password=" : "?password=");
        add_encoded(&url, password);
    }
    return qb_arena_take_text(&connection->arena, &url);
}

qbr_status pg_borrow_connection(sql_connection **out, PGconn *handle, const char **address,
                                qbr_error *error)
{
    if (libpq_load(error) != QBR_OK)
        return error->status;
    pg_connection *connection = new_connection();
    if (!connection)
        return qb_fail_memory(error);
    connection->base.is_borrowed = true;
    connection->handle = handle;
    qbr_status status = check_idle(&connection->base, error);
    if (status == QBR_OK) {
        connection->base.address = build_persistent_address(connection);
        *address = connection->original_address = build_address_with_password(connection);
        status = detect_pooler(connection, error);
    }
    if (status == QBR_OK)
        *out = &connection->base;
    else
        close_connection(&connection->base);
    return status;
}

#include "sql/core/directory.h"

#include "core/schemas.h"
#include "sql/core/system_table.h"

#define TABLE "qbridge_directory"

static const sql_directory_entry FORMAT_ENTRY = {"format", "1", "-", "-"};

static qbr_status wrap_directory_error(qbr_status status, qbr_error *error)
{
    if (status == QBR_OK)
        return QBR_OK;
    qb_error_add_prefix(error, "cannot use the directory");
    if (error->cause == QBR_CAUSE_NOT_FOUND)
        error->cause = QBR_CAUSE_OTHER;
    return status == QBR_TRANSIENT || status == QBR_USAGE ? status
                                                          : qb_error_set_status(error, QBR_FAILED);
}

qbr_status sql_directory_read(sql_session *session, const char *id,
                              sql_directory_entry_vector *entries, qbr_error *error)
{
    sql_rows rows = {.arena = &session->arena};
    const qbr_status status =
        sql_fetch_rows(session,
                       id ? "SELECT id, queue, node, node_name FROM " TABLE " WHERE id = {:id}"
                          : "SELECT id, queue, node, node_name FROM " TABLE
                            " WHERE id <> 'format' ORDER BY queue, node_name",
                       SQL_VARS({"id", id}), &rows, error);
    for (size_t i = 0; i < rows.count && status == QBR_OK; i++) {
        const sql_directory_entry entry = {sql_get_cell(&rows, i, 0), sql_get_cell(&rows, i, 1),
                                           sql_get_cell(&rows, i, 2), sql_get_cell(&rows, i, 3)};
        if (entry.id && entry.queue && entry.node && entry.node_name)
            QB_VECTOR_ADD(entries, entry);
    }
    QB_VECTOR_FREE(&rows.cells);
    return entries->failed ? qb_fail_memory(error) : wrap_directory_error(status, error);
}

qbr_status sql_directory_write(sql_session *session, const sql_directory_entry *entry,
                               qbr_error *error)
{
    const sql_var *vars = SQL_VARS({"id", entry->id}, {"queue", entry->queue},
                                   {"node", entry->node}, {"name", entry->node_name});
    qbr_status status = sql_begin_transaction(session, nullptr, false, error);
    if (status == QBR_OK)
        status = sql_execute_template(session, "DELETE FROM " TABLE " WHERE id = {:id}", vars,
                                      nullptr, error);
    if (status == QBR_OK && entry->queue)
        status = sql_execute_template(
            session,
            "INSERT INTO " TABLE
            " (id, queue, node, node_name) VALUES ({:id}, {:queue}, {:node}, {:name})",
            vars, nullptr, error);
    if (status == QBR_OK)
        status = sql_commit_transaction(session, error);
    sql_rollback_transaction(session);
    return wrap_directory_error(status, error);
}

static qbr_status read_format(sql_session *session, const char **format, qbr_error *error)
{
    sql_directory_entry_vector entries = {0};
    const qbr_status status = sql_directory_read(session, FORMAT_ENTRY.id, &entries, error);
    *format = entries.count > 0 ? entries.items->queue : nullptr;
    QB_VECTOR_FREE(&entries);
    return status;
}

/* Another node may create the table concurrently, so this succeeds if the format row exists
 * afterwards. */
static qbr_status get_or_create_table(sql_session *session, const char **format, qbr_error *error)
{
    qbr_error secondary_error;
    if (read_format(session, format, error) == QBR_OK && *format)
        return QBR_OK;
    const qbr_status create_status = wrap_directory_error(
        sql_system_table_create(session, nullptr, TABLE, qb_schema_get("directory.sql"), error),
        error);
    if (create_status != QBR_OK && error->cause == QBR_CAUSE_REFUSED)
        return create_status;
    (void)sql_directory_write(session, &FORMAT_ENTRY,
                              create_status == QBR_OK ? error : &secondary_error);
    if (read_format(session, format, &secondary_error) == QBR_OK && *format)
        return QBR_OK;
    qb_error_set_hint(
        error,
        "have the database's owner run schemas/directory.sql, and grant SELECT, INSERT and DELETE");
    return qb_error_set_status(error, QBR_FAILED);
}

qbr_status sql_directory_open(sql_session **out, sql_connect_fn *connect, const char *address,
                              bool create, qbr_error *error)
{
    const char *format = nullptr;
    qbr_status status = wrap_directory_error(sql_session_open(out, connect, address, error), error);
    if (status != QBR_OK)
        return status;
    status = (create ? get_or_create_table : read_format)(*out, &format, error);
    if (status == QBR_OK && !format)
        status = qb_fail(error, QBR_FAILED,
                         "table " TABLE " has been emptied, so queues cannot be located");
    else if (status == QBR_OK && strcmp(format, FORMAT_ENTRY.queue) != 0)
        status =
            qb_fail(error, QBR_FAILED,
                    "table " TABLE
                    " has format %.20s, and needs a newer qbridge than this, which reads format %s",
                    format, FORMAT_ENTRY.queue);
    if (status != QBR_OK) {
        sql_session_close(*out);
        *out = nullptr;
    }
    return status;
}

/* Finds the schema of a destination's log. The triggers of its tables are the most reliable source,
 * since current_schema() depends on the role, the search path and which schemas exist. */
#include "sql/capture/log.h"

#include <inttypes.h>
#include <stdio.h>

static qbr_status set_destination(sync_log *log, qbr_error *error)
{
    qb_buffer destination = {0};
    qb_buffer_printf(&destination, "%s/%s", log->options.node, log->options.queue);
    for (size_t i = 0; i < destination.size; i++)
        if (destination.data[i] >= 'A' && destination.data[i] <= 'Z')
            destination.data[i] |= 0x20;
    log->destination = qb_arena_take_text(&log->arena, &destination);
    if (log->arena.failed)
        return qb_fail_memory(error);
    snprintf(log->name, sizeof log->name, SYNC_LOG_PREFIX "%012" PRIx64,
             sync_hash_text(log->destination) & 0xffffffffffffU);
    return QBR_OK;
}

/* Sets @p schema to the schema of the log that the triggers of table @p name write to, or to
 * nullptr. */
static qbr_status read_trigger_target(sync_log *log, const char *name, const char **schema,
                                      qbr_error *error)
{
    sql_table table = {0};
    char trigger[SYNC_NAME_SIZE];
    qbr_status status = sql_table_find(log->session, name, &table, error);
    *schema = nullptr;
    if (status == QBR_OK) {
        sync_format_trigger_name(log, table.quoted, trigger);
        status = sync_read_cell_from_file(log, "sync/trigger_target.sql",
                                          SQL_VARS({"table", table.quoted}, {"name", table.name},
                                                   {"bare_schema", table.catalog_name.schema},
                                                   {"trigger", trigger}, {"log_name", log->name}),
                                          schema, &log->arena, error);
    } else if (status == QBR_FAILED) {
        status = QBR_OK; /* check_table() reports the error later. */
    }
    sql_table_free(&table);
    return status;
}

/* Replaces @p schema if the triggers of @p tables already write to a log in another schema. */
static qbr_status resolve_schema_from_triggers(sync_log *log, const sync_name_vector *tables,
                                               const char **schema, qbr_error *error)
{
    const char *first_table = nullptr;
    for (size_t i = 0; i < tables->count; i++) {
        const char *name = tables->items[i];
        const char *target = nullptr;
        if (read_trigger_target(log, name, &target, error) != QBR_OK)
            return error->status;
        if (!target)
            continue;
        const bool is_other_schema = !*schema || strcmp(target, *schema) != 0;
        if (is_other_schema && first_table) {
            (void)qb_fail(error, QBR_FAILED,
                          "table \"%s\" feeds the change log in schema %s, and table \"%s\" the "
                          "change log in schema %s",
                          first_table, *schema, name, target);
            qb_error_set_hint(error, "sync the tables in separate jobs");
            return QBR_FAILED;
        }
        /* In MariaDB the address selects the schema, and so also determines the job's exclusive
         * lock. */
        if (is_other_schema && log->session->dialect == &sql_mariadb) {
            (void)qb_fail(error, QBR_FAILED,
                          "table \"%s\" feeds the change log in database %s, but --db names %s",
                          name, target, *schema);
            qb_error_set_hint(error, "name database %s in --db", target);
            return QBR_FAILED;
        }
        first_table = name;
        *schema = target;
    }
    return QBR_OK;
}

static qbr_status follow_named_triggers(sync_log *log, qbr_error *error)
{
    sync_name_vector tables = {0};
    for (const char *const *name = log->options.tables; *name; name++)
        QB_VECTOR_ADD(&tables, *name);
    qbr_status status = sync_list_schema_tables(log, &tables, &log->arena, error);
    /* A missing schema is reported later, unless its sync is being removed. */
    if (status == QBR_OK || (status == QBR_FAILED && error->cause == QBR_CAUSE_NOT_FOUND))
        status = resolve_schema_from_triggers(log, &tables, &log->schema, error);
    QB_VECTOR_FREE(&tables);
    return status;
}

static qbr_status find_schema(sync_log *log, const char *query, qbr_error *error)
{
    sql_rows rows = {.arena = &log->arena};
    qbr_status status =
        sql_fetch_rows(log->session, query, SQL_VARS({"log_name", log->name}), &rows, error);
    const bool has_other_logs =
        qb_span_equal_text(qb_span_from_text(sql_get_cell(&rows, 0, 1)), "1");
    log->schema = sql_get_cell(&rows, 0, 0);
    QB_VECTOR_FREE(&rows.cells);
    if (status == QBR_OK && has_other_logs)
        status = follow_named_triggers(log, error);
    if (status == QBR_OK && !log->schema)
        return qb_fail(error, QBR_FAILED, "the search path has no schema for the change log");
    return status;
}

/* A name that cannot be resolved is left unchanged, and check_table() reports the error later. */
static qbr_status qualify_tables(sync_log *log, qbr_error *error)
{
    size_t count = 0;
    while (log->options.tables[count])
        count++;
    const char **names = qb_arena_alloc_array(&log->arena, count + 1, sizeof *names);
    if (!names)
        return qb_fail_memory(error);
    for (size_t i = 0; i < count; i++) {
        sql_table table = {0};
        const qbr_status status =
            sql_table_find(log->session, log->options.tables[i], &table, error);
        names[i] =
            table.quoted ? qb_arena_copy_text(&log->arena, table.quoted) : log->options.tables[i];
        sql_table_free(&table);
        if (status == QBR_TRANSIENT)
            return status;
    }
    log->options.tables = names;
    return QBR_OK;
}

qbr_status sync_locate_log(sync_log *log, qbr_error *error)
{
    const char *query = sql_get_dialect_file(log->session->dialect, "sync/schema.sql");
    qb_span prefix = qb_span_from_text("");
    if (set_destination(log, error) != QBR_OK ||
        sync_run_check(log, "sync/moved_log.sql", SQL_VARS({"log_name", log->name}), error) !=
            QBR_OK ||
        (query && find_schema(log, query, error) != QBR_OK))
        return error->status;
    if (qualify_tables(log, error) != QBR_OK)
        return error->status;
    if (log->schema)
        prefix = qb_arena_join(&log->arena, qb_span_from_text(log->schema), qb_span_from_text("."));
    log->qualified_name = qb_arena_join(&log->arena, prefix, qb_span_from_text(log->name)).data;
    log->registry = qb_arena_join(&log->arena, prefix, qb_span_from_text(SYNC_REGISTRY)).data;
    return log->arena.failed ? qb_fail_memory(error) : QBR_OK;
}

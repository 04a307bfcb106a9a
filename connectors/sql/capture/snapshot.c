#include "sql/capture/log.h"

#include <stdio.h>
#include <stdlib.h>

#include "format/binary.h"
#include "sql/capture/label_ranges.h"
#include "sql/capture/record.h"
#include "sql/capture/selection.h"
#include "sql/capture/selection_guard.h"

enum {
    /* Small, since the size of the rows is unknown. */
    FIRST_RANGE_ROWS = SYNC_MAX_RANGE_ROWS / 8,
    /* With larger rows, packing saves little, and its aggregate may spill to disk. */
    MIN_ROWS_PER_PACK = 4,
    MAX_GROUPED_ROW_BYTES = 8000 /* See find_long_row(). */
};

typedef struct sync_snapshot {
    sync_table table;                /* Of the capture in `table.capture`. */
    sync_label_ranges *label_ranges; /* nullptr unless the key has an ENUM or a SET. */
    size_t range_size;
    bool packs_rows; /* See sql/source/packed_rows.h. */
} sync_snapshot;

/* The rows with keys in (`after`, `last`]. An empty bound is unlimited. */
typedef struct key_range {
    qb_arena arena;
    qb_span_vector after;
    sql_rows last;
} key_range;

const sync_capture *sync_find_pending_snapshot(const sync_log *log)
{
    for (size_t i = 0; sync_get_capture(log, i); i++)
        if (sync_has_state(sync_get_capture(log, i), "reading"))
            return sync_get_capture(log, i);
    return nullptr;
}

static const qb_span *get_range_start(const key_range *rows)
{
    return rows->after.count > 0 ? rows->after.items : nullptr;
}

static qbr_status find_range_end(sql_session *session, const sync_snapshot *snapshot,
                                 key_range *rows, qbr_error *error)
{
    qbr_status status;
    if (snapshot->label_ranges) {
        status = sync_find_label_range_end(snapshot->label_ranges, session, &rows->after,
                                           snapshot->range_size, &rows->last, error);
    } else {
        sql_builder_reset(&session->builder, session->connection);
        sql_select_nth_key(&session->builder, &snapshot->table.table, get_range_start(rows),
                           snapshot->range_size);
        status = sql_run_builder(
            session, &session->builder,
            &(sql_statement){.on_row = sql_collect_row, .context = &rows->last}, error);
    }
    return rows->last.cells.failed || rows->arena.failed ? qb_fail_memory(error) : status;
}

/* For MariaDB: begins a statement with the variables that it needs. */
static void add_settings(sql_builder *builder, const sync_table *table,
                         const char *packing_settings)
{
    const char *condition_settings = table->condition_settings;
    if (!condition_settings && !packing_settings)
        return;
    sql_add_text(builder, "SET STATEMENT ");
    sql_add_text(builder, condition_settings ? condition_settings : "");
    sql_add_text(builder, condition_settings && packing_settings ? ", " : "");
    sql_add_template(builder, packing_settings ? packing_settings : "", nullptr);
    sql_add_text(builder, " FOR ");
}

static void add_range_condition(sql_builder *builder, const sync_snapshot *snapshot,
                                const key_range *rows)
{
    const sql_table *table = &snapshot->table.table;
    const qb_span *last = rows->last.count > 0 ? rows->last.cells.items : nullptr;
    if (snapshot->label_ranges) {
        if (snapshot->range_size == 1)
            sync_add_label_key(builder, snapshot->label_ranges, last);
        else
            sync_add_label_range(builder, snapshot->label_ranges, &rows->after, &rows->last.cells);
        return;
    }
    sql_add_keys_after(builder, table, get_range_start(rows));
    sql_add_text(builder, last ? " AND " : "");
    if (snapshot->range_size == 1)
        sql_add_key_equals(builder, table, last, table->key_count);
    else if (last)
        sql_add_key_bound(builder, table, last, true);
}

/* MariaDB groups the rows in a temporary table, so long values could fill its temporary directory.
 */
static qbr_status find_long_row(sql_session *session, const sync_snapshot *snapshot,
                                const key_range *rows, int64_t *found_count, qbr_error *error)
{
    const sql_table *table = &snapshot->table.table;
    sql_builder *builder = &session->builder;
    bool has_long_column = false;
    sql_builder_reset(builder, session->connection);
    sql_add_template(builder, "SELECT 1 FROM {table} WHERE 0", snapshot->table.vars);
    for (size_t i = 0; i < table->column_count; i++) {
        has_long_column |= table->sql[i].is_long;
        if (table->sql[i].is_long)
            qb_buffer_printf(&builder->text, " + IFNULL(OCTET_LENGTH(%s), 0)",
                             table->sql[i].quoted);
    }
    if (!has_long_column)
        return QBR_OK;
    qb_buffer_printf(&builder->text, " > %d AND ", MAX_GROUPED_ROW_BYTES);
    add_range_condition(builder, snapshot, rows);
    sql_add_text(builder, " LIMIT 1");
    return sql_run_builder(session, builder,
                           &(sql_statement){.on_row = sql_on_integer_row, .context = found_count},
                           error);
}

/* Only a range of one row waits for its lock. Any row inserted before that row since
 * find_range_end() is already in the log. */
static void build_insert(sql_session *session, const sync_snapshot *snapshot, const key_range *rows,
                         bool is_packed)
{
    const sql_dialect *dialect = session->dialect;
    const sync_table *table = &snapshot->table;
    sql_builder *builder = &session->builder;
    const bool is_grouped = is_packed && dialect == &sql_mariadb;
    const char *packed_end =
        is_packed ? sql_get_dialect_file(dialect, "sync/snapshot_packed_end.sql") : "";
    sql_builder_reset(builder, session->connection);
    add_settings(builder, table,
                 is_grouped ? sql_get_dialect_file(dialect, "sync/snapshot_packed_settings.sql")
                            : nullptr);
    sql_add_template(
        builder,
        sql_get_dialect_file(dialect, is_packed ? "sync/snapshot_packed.sql" : "sync/snapshot.sql"),
        table->vars);
    sql_add_template(builder, table->condition ? " WHERE {condition} AND " : " WHERE ",
                     table->vars);
    add_range_condition(builder, snapshot, rows);
    if (is_grouped) {
        sql_add_template(builder, packed_end, nullptr);
    } else {
        sql_add_text(builder, " ORDER BY ");
        sql_add_key_order(builder, &table->table, "qbridge");
    }
    if (dialect->share_rows)
        qb_buffer_printf(&builder->text, "%s%s", dialect->share_rows,
                         snapshot->range_size > 1 ? dialect->no_wait : "");
    if (!is_grouped)
        sql_add_template(builder, packed_end, nullptr);
}

static qbr_status copy_rows(sync_log *log, sync_snapshot *snapshot, const key_range *rows,
                            qbr_error *error)
{
    sql_session *session = log->session;
    const bool is_mariadb = session->dialect == &sql_mariadb;
    if (snapshot->range_size == 1 && rows->last.cells.count < snapshot->table.table.key_count)
        return QBR_OK;
    const bool may_pack = snapshot->packs_rows && snapshot->range_size > 1 &&
                          (rows->last.count > 0 || get_range_start(rows));
    int64_t long_row_count = 0;
    if (may_pack && is_mariadb &&
        find_long_row(session, snapshot, rows, &long_row_count, error) != QBR_OK)
        return error->status;
    const bool is_packed = may_pack && long_row_count == 0;
    sql_statement insert = {0};
    build_insert(session, snapshot, rows, is_packed);
    const qbr_status status = sql_run_builder(session, &session->builder, &insert, error);
    if (status == QBR_OK && is_packed && snapshot->range_size >= FIRST_RANGE_ROWS &&
        (size_t)insert.affected_rows > snapshot->range_size / MIN_ROWS_PER_PACK)
        snapshot->packs_rows = false;
    if (!is_packed || !is_mariadb || status == QBR_TRANSIENT)
        return status;
    if (status == QBR_OK)
        return sync_run_script(log, "sync/reserve_block.sql", snapshot->table.vars, error);
    /* Usually a group was too long. Any other error recurs when the range is retried. */
    snapshot->packs_rows = false;
    return qb_error_set_status(error, QBR_TRANSIENT);
}

static qbr_status fail_outdated(qbr_error *error)
{
    return qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_OUTDATED,
                      "a table's definition changed during the snapshot");
}

/* A change of the labels renumbers the rows, so that the remaining ranges could miss some. That is
 * checked with the last range, whose read blocks an ALTER TABLE. */
static qbr_status check_labels(sync_log *log, const sync_snapshot *snapshot, key_range *rows,
                               qbr_error *error)
{
    const char *fingerprint = nullptr;
    if (!snapshot->label_ranges || rows->last.count > 0)
        return QBR_OK;
    if (sync_read_fingerprint(log, snapshot->table.vars, &fingerprint, &rows->arena, error) !=
        QBR_OK)
        return error->status;
    return strcmp(fingerprint, snapshot->table.fingerprint) == 0 ? QBR_OK : fail_outdated(error);
}

/* The range was read by the table's name, which another table may have taken. Triggers follow a
 * renamed table, and the range's lock blocks a further renaming. */
static qbr_status check_table_has_triggers(sync_log *log, const sync_table *table, qbr_error *error)
{
    bool is_intact = false;
    if (sync_check_intact(log, table->vars, &is_intact, error) != QBR_OK)
        return error->status;
    return is_intact ? QBR_OK : fail_outdated(error);
}

/* Stores the range's last key, in hex since a key can be binary. The last commit of a crashed job
 * may have advanced past @p previous_key, and then this fails so that the range is rolled back. */
static qbr_status record_progress(sync_log *log, const sync_snapshot *snapshot,
                                  const key_range *rows, const char *previous_key, qbr_error *error)
{
    qb_buffer key = {0};
    qb_buffer hex = {0};
    sql_statement update = {0};
    for (size_t i = 0; i < rows->last.cells.count; i++)
        record_add(&key, rows->last.cells.items[i]);
    qb_hex_encode(&hex, qb_buffer_get_span(&key));
    const qbr_status status =
        key.failed || hex.failed
            ? qb_fail_memory(error)
            : sql_execute_template(
                  log->session,
                  "UPDATE {registry} SET state = {:state}, reached = {:reached} WHERE log "
                  "= {:log} AND id = {id} AND state = 'reading' AND reached = {:before}",
                  SQL_VARS({"registry", log->registry},
                           {"state", key.size > 0 ? "reading" : "live"},
                           {"reached", qb_buffer_get_text(&hex)}, {"log", log->name},
                           {"id", snapshot->table.capture}, {"before", previous_key}),
                  &update, error);
    qb_buffer_free(&key);
    qb_buffer_free(&hex);
    return status == QBR_OK && update.affected_rows != 1 ? fail_outdated(error) : status;
}

static bool is_valid_bound(const sync_snapshot *snapshot, const qb_span_vector *bound)
{
    return bound->count == snapshot->table.table.key_count ||
           (snapshot->label_ranges && bound->count == 1);
}

static qbr_status copy_range(sync_log *log, sync_snapshot *snapshot, const char *previous_key,
                             qbr_error *error)
{
    key_range rows = {.last = {.arena = &rows.arena}};
    qb_buffer key = {0};
    qb_hex_decode(&key, qb_span_from_text(previous_key));
    qbr_status status = QBR_OK;
    if (*previous_key && (!record_read(qb_buffer_get_span(&key), &rows.after, &rows.arena) ||
                          !is_valid_bound(snapshot, &rows.after)))
        status = qb_fail(error, QBR_FAILED,
                         "table " SYNC_REGISTRY " is damaged; start again with --resnapshot");
    else if (sync_begin_reading(log, &snapshot->table, error) != QBR_OK ||
             find_range_end(log->session, snapshot, &rows, error) != QBR_OK ||
             copy_rows(log, snapshot, &rows, error) != QBR_OK ||
             check_table_has_triggers(log, &snapshot->table, error) != QBR_OK ||
             sync_check_column_ids(log, &snapshot->table, error) != QBR_OK ||
             check_labels(log, snapshot, &rows, error) != QBR_OK ||
             record_progress(log, snapshot, &rows, previous_key, error) != QBR_OK)
        status = error->status;
    status = sync_end_transaction(log, status, error);
    qb_buffer_free(&key);
    QB_VECTOR_FREE(&rows.after);
    QB_VECTOR_FREE(&rows.last.cells);
    qb_arena_free(&rows.arena);
    return status;
}

static qbr_status describe_table(sync_log *log, sync_snapshot *snapshot,
                                 const sync_capture *capture, qbr_error *error)
{
    sync_table *table = &snapshot->table;
    snapshot->label_ranges = nullptr;
    sql_table_free(&table->table);
    *table = (sync_table){0};
    const qbr_status status = sync_describe_capture(log, capture, table, error);
    if (status != QBR_OK)
        return error->cause == QBR_CAUSE_NOT_FOUND ? fail_outdated(error) : status;
    if (strcmp(table->definition, capture->definition) != 0)
        return fail_outdated(error);
    const char *shape = sql_get_dialect_file(log->session->dialect, "sync/snapshot_shape.sql");
    if (shape)
        sync_set_variable(table, "changed_shape",
                          sql_format_template(shape, table->vars, &table->table.arena));
    if (table->table.arena.failed)
        return qb_fail_memory(error);
    if (sync_open_label_ranges(&snapshot->label_ranges, log->session, &table->table, error) !=
        QBR_OK)
        return error->status;
    snprintf(table->capture, sizeof table->capture, "%s", capture->id);
    return QBR_OK;
}

/* On PostgreSQL a condition is checked again for each range, since an altered column could make the
 * condition run a function of the table's owner. */
static qbr_status prepare_range(sync_log *log, sync_snapshot *snapshot, const sync_capture *capture,
                                qbr_error *error)
{
    const bool is_postgresql = log->session->dialect == &sql_postgresql;
    if (strcmp(snapshot->table.capture, capture->id) != 0) {
        snapshot->range_size =
            log->session->dialect == &sql_sqlite ? SYNC_MAX_RANGE_ROWS : FIRST_RANGE_ROWS;
        snapshot->packs_rows =
            log->session->dialect == &sql_mariadb ||
            (is_postgresql && log->session->connection->driver->supports_streaming);
    } else if (!is_postgresql || !snapshot->table.condition) {
        return QBR_OK;
    }
    return describe_table(log, snapshot, capture, error);
}

qbr_status sync_copy_next_range(sync_log *log, const sync_capture *capture, qbr_error *error)
{
    qbr_error describe_error;
    if (!log->snapshot && !(log->snapshot = calloc(1, sizeof *log->snapshot)))
        return qb_fail_memory(error);
    sync_snapshot *snapshot = log->snapshot;
    if (prepare_range(log, snapshot, capture, error) != QBR_OK)
        return error->status;
    const qbr_status status = copy_range(log, snapshot, capture->last_key, error);
    if (status == QBR_OK) {
        snapshot->range_size = qb_min(2 * snapshot->range_size, SYNC_MAX_RANGE_ROWS);
        return sync_reload_captures(log, snapshot->table.table.quoted, error);
    }
    if (status == QBR_TRANSIENT && snapshot->range_size > 1 &&
        !log->session->connection->is_broken) {
        snapshot->range_size = qb_max(1, snapshot->range_size / 4);
        return sync_reload_captures(log, snapshot->table.table.quoted, error);
    }
    if (status == QBR_FAILED && describe_table(log, snapshot, capture, &describe_error) != QBR_OK)
        *error = describe_error;
    return error->status;
}

void sync_snapshot_free(sync_snapshot *snapshot)
{
    if (snapshot)
        sql_table_free(&snapshot->table.table);
    free(snapshot);
}

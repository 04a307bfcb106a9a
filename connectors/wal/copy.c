#include "wal/copy.h"

#include <inttypes.h>

#include "base/wait.h"
#include "sql/capture/record.h"

enum {
    MAX_KEY_COLUMNS = 32, /* PostgreSQL's INDEX_MAX_KEYS. */
    MAX_CHUNK_ROWS = 20000,
    MAX_CHUNK_BYTES = 2 << 20,
    /* A sent transaction normally becomes visible within microseconds, or a standby's round trip.
     */
    VISIBILITY_TIMEOUT_MS = 64,
    RETRY_DELAY_MS = 200
};

/* The columns of wal/snapshot.sql. */
enum {
    SNAPSHOT_NEXT_XID,
    SNAPSHOT_RUNNING_XIDS,
    SNAPSHOT_WRITER_XIDS
};

static qbr_status create_barrier(sql_session *session, bool may_reuse_end, uint64_t *out,
                                 qbr_error *error)
{
    int64_t lsn = 0;
    const qbr_status status = sql_execute_template(
        session, sql_get_dialect_file(session->dialect, "wal/barrier.sql"),
        SQL_VARS({"may_reuse_end", may_reuse_end ? "true" : "false"}),
        &(sql_statement){.on_row = sql_on_integer_row, .context = &lsn, .is_reused = true}, error);
    *out = (uint64_t)lsn;
    return status;
}

qbr_status wal_create_barrier(sql_session *session, uint64_t *out, qbr_error *error)
{
    return create_barrier(session, false, out, error);
}

static void add_xids(wal_xid_vector *out, const char *list)
{
    int64_t xid = 0;
    for (qb_span remaining = qb_span_from_text(list); remaining.data;)
        if (qb_span_to_int(qb_span_split(&remaining, ','), &xid))
            QB_VECTOR_ADD(out, (uint32_t)xid);
}

/* Whether the transaction @p xid had ended when the chunk's snapshot was taken. */
static bool is_visible(const wal_copy *copy, uint32_t xid)
{
    for (size_t i = 0; i < copy->running_xids.count; i++)
        if (copy->running_xids.items[i] == xid)
            return false;
    return (int32_t)(xid - copy->next_xid) < 0;
}

static qbr_status fail_outdated(const wal_table *table, qbr_error *error)
{
    return qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_OUTDATED, "table %s changed during its copy",
                      table->source);
}

/* Takes the chunk's snapshot, and removes the visible transactions from `sent_xids`. */
static qbr_status take_snapshot(wal_copy *copy, sql_session *session, const wal_leaf *leaf,
                                qbr_error *error)
{
    char id[16];
    snprintf(id, sizeof id, "%" PRIu32, leaf->id);
    sql_rows rows = {.arena = &copy->arena};
    qbr_status status =
        sql_fetch_rows(session, sql_get_dialect_file(session->dialect, "wal/snapshot.sql"),
                       SQL_VARS({"leaf", leaf->name}, {"id", id},
                                {"lists_writers", copy->knows_writers ? "false" : "true"}),
                       &rows, error);
    int64_t next_xid = 0;
    if (status == QBR_OK &&
        !qb_span_to_int(qb_span_from_text(sql_get_cell(&rows, 0, SNAPSHOT_NEXT_XID)), &next_xid))
        status = fail_outdated(copy->table, error);
    copy->next_xid = (uint32_t)next_xid;
    copy->running_xids.count = 0;
    add_xids(&copy->running_xids, sql_get_cell(&rows, 0, SNAPSHOT_RUNNING_XIDS));
    add_xids(&copy->sent_xids, sql_get_cell(&rows, 0, SNAPSHOT_WRITER_XIDS));
    QB_VECTOR_FREE(&rows.cells);
    if (status != QBR_OK)
        return status;
    copy->knows_writers = true;
    size_t count = 0;
    for (size_t i = 0; i < copy->sent_xids.count; i++)
        if (!is_visible(copy, copy->sent_xids.items[i]))
            copy->sent_xids.items[count++] = copy->sent_xids.items[i];
    copy->sent_xids.count = count;
    return copy->sent_xids.failed || copy->running_xids.failed ? qb_fail_memory(error) : QBR_OK;
}

static qbr_status wait_until_visible(wal_copy *copy, sql_session *session, const wal_leaf *leaf,
                                     qbr_error *error)
{
    qbr_status status = take_snapshot(copy, session, leaf, error);
    for (int64_t delay_ms = 1;
         status == QBR_OK && copy->sent_xids.count > 0 && delay_ms < VISIBILITY_TIMEOUT_MS;
         delay_ms *= 2) {
        qb_sleep(delay_ms, nullptr);
        status = take_snapshot(copy, session, leaf, error);
    }
    return status;
}

static const sql_table *get_sql_table(const wal_copy *copy)
{
    return &copy->table->description->table;
}

static qb_span *get_row(const wal_copy *copy, size_t index)
{
    return copy->cells.items + index * (get_sql_table(copy)->column_count + 1);
}

static bool on_row(void *context, const qb_span *cells, size_t count)
{
    wal_copy *copy = context;
    if (copy->byte_count >= MAX_CHUNK_BYTES || !QB_VECTOR_RESERVE(&copy->cells, count))
        return false;
    for (size_t i = 0; i < count; i++) {
        copy->cells.items[copy->cells.count++] = qb_arena_copy(&copy->arena, cells[i]);
        copy->byte_count += cells[i].size + sizeof(qb_span) / 2;
    }
    copy->row_count++;
    return true;
}

/* The condition is selected, and not used as a filter, so that each query reads few rows. */
static void build_query(sql_builder *builder, const wal_copy *copy, const sync_format *format,
                        const wal_leaf *leaf, const qb_span *last_key)
{
    const sql_table *table = get_sql_table(copy);
    const char *condition = copy->table->description->condition;
    size_t sent_index = 0;
    sql_add_text(builder, "SELECT ");
    for (size_t i = 0; i < table->column_count; i++) {
        const bool is_sent =
            sent_index < format->layout.column_count && format->cell_indexes[sent_index] == i;
        qb_buffer_printf(&builder->text, "%s, ", is_sent ? table->sql[i].quoted : "NULL");
        sent_index += is_sent ? 1 : 0;
    }
    qb_buffer_printf(&builder->text, "(%s) FROM ONLY %s AS qbridge WHERE ",
                     condition ? condition : "true", leaf->name);
    sql_add_keys_after(builder, table, last_key);
    sql_add_text(builder, " ORDER BY ");
    sql_add_key_order(builder, table, "qbridge");
    qb_buffer_printf(&builder->text, " LIMIT %zu", copy->row_limit);
}

static qbr_status select_rows(wal_copy *copy, sql_session *session, const sync_format *format,
                              const wal_leaf *leaf, qbr_error *error)
{
    const qb_buffer *stored_key = &copy->table->state.last_key;
    qb_span_vector last_key = {0};
    sql_statement statement = {.on_row = on_row, .context = copy, .is_large = true};
    qbr_status status = QBR_OK;
    if (stored_key->size > 0 &&
        !record_read(qb_buffer_get_span(stored_key), &last_key, &copy->arena)) {
        status = qb_fail_memory(error);
    } else {
        sql_builder_reset(&session->builder, session->connection);
        build_query(&session->builder, copy, format, leaf, last_key.items);
        status = sql_run_builder(session, &session->builder, &statement, error);
    }
    QB_VECTOR_FREE(&last_key);
    copy->is_last = !statement.is_truncated && copy->row_count < copy->row_limit;
    if (status == QBR_TRANSIENT && error->cause == QBR_CAUSE_TOO_LARGE)
        copy->row_limit = copy->row_limit / 4 + 1;
    else if (status == QBR_OK && copy->row_count > 0) /* A little less than fits. */
        copy->row_limit = qb_min(
            qb_min(2 * copy->row_limit, MAX_CHUNK_ROWS),
            copy->row_count * (MAX_CHUNK_BYTES - MAX_CHUNK_BYTES / 8) / copy->byte_count + 1);
    return status == QBR_OK && (copy->cells.failed || copy->arena.failed) ? qb_fail_memory(error)
                                                                          : status;
}

/* The lock precedes the snapshot, in which a rewritten table would appear empty. */
static qbr_status read_rows(wal_copy *copy, sync_log *log, const sync_format *format,
                            const wal_leaf *leaf, qbr_error *error)
{
    sql_session *session = log->session;
    const sync_table *description = copy->table->description;
    uint64_t version = 0;
    if (sync_begin_reading(log, description, error) != QBR_OK)
        return error->status;
    if (sql_execute_template(session, "LOCK TABLE ONLY {leaf} IN ACCESS SHARE MODE",
                             SQL_VARS({"leaf", leaf->name}), nullptr, error) != QBR_OK)
        return strcmp(session->connection->state, "42P01") == 0 ? fail_outdated(copy->table, error)
                                                                : error->status;
    if (sql_table_get_version(session, copy->table->source, &version, error) != QBR_OK)
        return error->status;
    if (version != description->version)
        return fail_outdated(copy->table, error);
    if (wait_until_visible(copy, session, leaf, error) != QBR_OK)
        return error->status;
    return copy->sent_xids.count == 0 ? select_rows(copy, session, format, leaf, error) : QBR_OK;
}

qbr_status wal_copy_read(wal_copy *copy, sync_log *log, wal_table *table, const sync_format *format,
                         qbr_error *error)
{
    const wal_leaf *leaf = wal_find_uncopied_leaf(&table->state);
    if (copy->table != table || copy->leaf_id != leaf->id) {
        copy->table = table;
        copy->leaf_id = leaf->id;
        copy->knows_writers = false;
        copy->sent_xids.count = 0;
    }
    if (copy->row_limit == 0)
        copy->row_limit = MAX_CHUNK_ROWS / 4;
    qb_arena_clear(&copy->arena);
    copy->cells.count = copy->sorted_rows.count = 0;
    copy->row_count = copy->byte_count = copy->next_row = 0;
    const qbr_status status = read_rows(copy, log, format, leaf, error);
    sql_rollback_transaction(log->session);
    if (status != QBR_OK)
        return status == QBR_ITEM ? qb_error_set_status(error, QBR_FAILED) : status;
    if (copy->sent_xids.count > 0) {
        copy->retry_at = qb_monotonic_ms() + RETRY_DELAY_MS;
        return QBR_OK;
    }
    copy->barrier_lsn = 1;
    return copy->row_count > 0 ? create_barrier(log->session, true, &copy->barrier_lsn, error)
                               : QBR_OK;
}

static int compare_cells(qb_span first, qb_span second)
{
    if (first.size != second.size)
        return first.size < second.size ? -1 : 1;
    return first.size > 0 ? memcmp(first.data, second.data, first.size) : 0;
}

/* Compares the key of the chunk's row at @p index with the cells in @p key. */
static int compare_key(const wal_copy *copy, size_t index, const qb_span *key)
{
    const sql_table *table = get_sql_table(copy);
    int order = 0;
    for (size_t i = 0; i < table->key_count && order == 0; i++)
        order = compare_cells(get_row(copy, index)[table->key[i]], key[i]);
    return order;
}

static int compare_rows(const void *first, const void *second, void *context)
{
    const wal_copy *copy = context;
    const sql_table *table = get_sql_table(copy);
    qb_span key[MAX_KEY_COLUMNS];
    for (size_t i = 0; i < table->key_count; i++)
        key[i] = get_row(copy, *(const size_t *)second)[table->key[i]];
    return compare_key(copy, *(const size_t *)first, key);
}

static void skip_row(const wal_copy *copy, size_t index)
{
    get_row(copy, index)[get_sql_table(copy)->column_count] = (qb_span){0};
}

/* Skips the chunk's row that has the key of @p cells, if there is one. */
static void skip_changed_row(wal_copy *copy, const sync_format *format, const qb_span *cells)
{
    const size_t key_count = get_sql_table(copy)->key_count;
    qb_span key[MAX_KEY_COLUMNS];
    if (!cells || format->layout.key_count != key_count)
        return;
    for (size_t i = 0; i < key_count; i++)
        key[i] = cells[format->cell_indexes[format->layout.key[i]]];
    for (size_t low = 0, high = copy->sorted_rows.count; low < high;) {
        const size_t middle = (low + high) / 2;
        const int order = compare_key(copy, copy->sorted_rows.items[middle], key);
        if (order == 0)
            skip_row(copy, copy->sorted_rows.items[middle]);
        if (order < 0)
            low = middle + 1;
        else
            high = middle;
    }
}

qbr_status wal_copy_observe(wal_copy *copy, const wal_event *event, qbr_error *error)
{
    const uint32_t xid = event->transaction.xid;
    wal_xid_vector *xids = &copy->sent_xids;
    if (event->relation->table != copy->table ||
        (event->relation->id != copy->leaf_id && event->operation != 't'))
        return QBR_OK;
    if (xids->count == 0 || xids->items[xids->count - 1] != xid)
        QB_VECTOR_ADD(xids, xid);
    if (copy->barrier_lsn == 0 || copy->row_count == 0 || is_visible(copy, xid))
        return QBR_OK;
    if (copy->sorted_rows.count == 0) {
        if (!QB_VECTOR_EXTEND(&copy->sorted_rows, copy->row_count))
            return qb_fail_memory(error);
        for (size_t i = 0; i < copy->row_count; i++)
            copy->sorted_rows.items[i] = i;
        qsort_r(copy->sorted_rows.items, copy->row_count, sizeof(size_t), compare_rows, copy);
    }
    for (size_t i = 0; event->operation == 't' && i < copy->row_count; i++)
        skip_row(copy, i);
    skip_changed_row(copy, event->relation->format, event->old_cells);
    skip_changed_row(copy, event->relation->format, event->new_cells);
    return QBR_OK;
}

const qb_span *wal_copy_get_next_row(wal_copy *copy)
{
    while (copy->next_row < copy->row_count) {
        const qb_span *row = get_row(copy, copy->next_row++);
        if (qb_span_equal_text(row[get_sql_table(copy)->column_count], "t"))
            return row;
    }
    return nullptr;
}

void wal_copy_record_progress(wal_copy *copy)
{
    wal_table *table = copy->table;
    const sql_table *description = get_sql_table(copy);
    const bool is_finished = copy->next_row == copy->row_count;
    table->is_dirty = true;
    if (is_finished)
        copy->barrier_lsn = 0;
    if (is_finished && copy->is_last) {
        qb_buffer_clear(&table->state.last_key);
        wal_find_leaf(&table->state, copy->leaf_id)->is_copied = true;
        copy->row_limit = 0;
        wal_copy_reset(copy);
    } else if (copy->next_row > 0) {
        qb_buffer_clear(&table->state.last_key);
        for (size_t i = 0; i < description->key_count; i++)
            record_add(&table->state.last_key,
                       get_row(copy, copy->next_row - 1)[description->key[i]]);
    }
}

void wal_copy_reset(wal_copy *copy)
{
    QB_VECTOR_FREE(&copy->sent_xids);
    QB_VECTOR_FREE(&copy->running_xids);
    QB_VECTOR_FREE(&copy->cells);
    QB_VECTOR_FREE(&copy->sorted_rows);
    qb_arena_free(&copy->arena);
    *copy = (wal_copy){.row_limit = copy->row_limit};
}

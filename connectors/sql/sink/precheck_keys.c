/* Prechecks a sink's batch for keys that already exist, with one query. */
#include "base/set.h"
#include "sql/sink/insert.h"

static bool on_existing_key(void *existing_keys, const qb_span *cells, size_t count)
{
    /* If this fails, the row's insert reports the duplicate. */
    (void)qb_set_add(existing_keys, sql_hash_cells(cells, count, 0));
    return true;
}

/* A failure, as from a malformed key or a role that may only insert, is ignored. */
static qbr_status look_up_keys(sql_session *session, const sql_table *table,
                               const qb_span_vector *keys, qb_set *existing_keys, qbr_error *error)
{
    sql_builder select_clause = {0};
    sql_select_key(&select_clause, table);
    sql_set_savepoint(session, true);
    const qbr_status status =
        select_clause.text.failed || keys->failed
            ? qb_fail_memory(error)
            : sql_run_on_keys(session, table, qb_buffer_get_text(&select_clause.text), keys->items,
                              keys->count / table->key_count,
                              (sql_statement){.on_row = on_existing_key, .context = existing_keys},
                              error);

    sql_builder_free(&select_clause);
    return sql_end_optional_savepoint(session, status, error);
}

static void reject_duplicate_key(qb_batch *batch, qb_item *item, const sql_table *table,
                                 const qb_span *key)
{
    qbr_error reason;
    const qb_span first_cell = sql_strip_tag(table->columns[table->key[0]].is_dynamic, key[0]);
    qb_error_set(&reason, QBR_CAUSE_EXISTS,
                 "duplicate key: the table already has a row with %.*s = %.*s%s",
                 QB_SPAN_ARGS(table->columns[table->key[0]].name), QB_SPAN_ARGS(first_cell),
                 table->key_count > 1 ? ", and the same values in the other key columns" : "");
    qb_batch_reject(batch, item, &reason);
}

qbr_status sql_precheck_keys(sql_session *session, const sql_table *table, const sql_row *rows,
                             qb_batch *batch, bool *has_rejected, qbr_error *error)
{
    const size_t count = qb_batch_get_count(batch);
    if (table->key_count == 0 || table->has_triggers || table->has_inheritance ||
        table->has_conflict_clause || !session->dialect->has_savepoints)
        return QBR_OK;
    const qb_span **item_keys = qb_arena_alloc_array(&batch->arena, count, sizeof(const qb_span *));
    qb_span_vector keys = {0};
    qb_set existing_keys = {0};
    for (size_t i = 0; item_keys && i < count; i++)
        if (!qb_batch_get_item(batch, i)->rejection &&
            (item_keys[i] = sql_row_get_key(table, &rows[i], &batch->arena)) != nullptr)
            QB_VECTOR_ADD_ALL(&keys, item_keys[i], table->key_count);
    const qbr_status status =
        keys.count > 0 ? look_up_keys(session, table, &keys, &existing_keys, error) : QBR_OK;
    /* A key that the database formats differently is not matched, and fails in its insert. */
    for (size_t i = 0; item_keys && status == QBR_OK && existing_keys.count > 0 && i < count; i++) {
        if (item_keys[i] &&
            qb_set_contains(&existing_keys, sql_hash_cells(item_keys[i], table->key_count, 0))) {
            reject_duplicate_key(batch, qb_batch_get_item(batch, i), table, item_keys[i]);
            *has_rejected = true;
        }
    }
    QB_VECTOR_FREE(&keys);
    qb_set_free(&existing_keys);
    return batch->arena.failed ? qb_fail_memory(error) : status;
}

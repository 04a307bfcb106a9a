#include "store/queue/inbox.h"

#include "base/wait.h"
#include "store/queue/arrival.h"
#include "store/queue/branch.h"
#include "store/queue/offsets.h"

static qbr_status read_keys(store_db *db, void *context, qbr_error *error)
{
    const qb_inbox_list *list = context;
    bool undecided = false;
    for (size_t from = 0, to; from < list->count; from = to) {
        to = qb_inbox_find_range_end(list, from);
        sqlite3_stmt *statement =
            DB_QUERY(db, "SELECT series, digest, holder FROM inbox WHERE series BETWEEN ?1 AND ?2",
                     list->entries[from].key.series, list->entries[to - 1].key.series);
        while (db_step(db, statement))
            if (qb_inbox_mark_duplicate(list, (qb_inbox_key){sqlite3_column_int64(statement, 0),
                                                             sqlite3_column_int64(statement, 1)}))
                undecided |= sqlite3_column_int64(statement, 2) != 0;
    }
    return undecided ? qb_inbox_fail_conflict(error) : QBR_OK;
}

static qbr_status list_new_keys(qb_inbox_list *out, qb_store *store, qb_inbox_key scope,
                                qb_batch *batch, qbr_error *error)
{
    if (qb_inbox_list_batch(out, batch, scope, error) != QBR_OK ||
        (out->count > 0 && store_read(store, read_keys, out, error) != QBR_OK))
        return error->status;
    qb_inbox_filter_new(out);
    return QBR_OK;
}

qbr_status store_inbox_mark_duplicates(qb_store *store, qb_inbox_key scope, qb_batch *batch,
                                       qbr_error *error)
{
    qb_inbox_list list;
    return list_new_keys(&list, store, scope, batch, error);
}

qbr_status store_inbox_deduplicate(qb_store *store, qb_inbox_key scope, xa_tx *tx, qb_batch *batch,
                                   qbr_error *error)
{
    const int64_t expires_at = qb_realtime_ms() + batch->dedup_retention_ms;
    store_branch *branch = nullptr;
    qb_inbox_list list;
    if (list_new_keys(&list, store, scope, batch, error) != QBR_OK ||
        store_branch_get_or_create(&branch, store, tx, error) != QBR_OK)
        return error->status;
    for (size_t i = 0; i < list.count; i++)
        store_branch_add_inbox_row(branch, &(store_inbox_row){list.entries[i].key, expires_at});
    return QBR_OK;
}

static qbr_status write_transfer(store_db *db, void *context, qbr_error *error)
{
    const store_transfer *transfer = context;
    if ((transfer->rows && store_inbox_add(db, transfer->rows, 0, error) != QBR_OK) ||
        store_offsets_apply(db, transfer->offset_destination, &transfer->offsets, error) != QBR_OK)
        return error->status;
    return entries_add(db, transfer->messages, ENTRY_READY, error);
}

qbr_status store_inbox_write_transfer(qb_store *store, store_transfer transfer, qbr_error *error)
{
    const qbr_status status = store_write(store, STORE_SYNCED, write_transfer, &transfer, error);
    return status == QBR_UNKNOWN ? qb_error_set_status(error, QBR_FAILED) : status;
}

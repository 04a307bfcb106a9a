#include "sql/core/precheck.h"

enum {
    PRECHECK_BATCH_COUNT = 16
};

void sql_update_precheck_count(_Atomic int *remaining_batches, bool has_rejected)
{
    *remaining_batches =
        has_rejected ? PRECHECK_BATCH_COUNT : *remaining_batches - (*remaining_batches > 0);
}

qbr_status sql_fetch_condition(sql_session *session, const sql_table *table, const char *file,
                               qb_arena *arena, const char **out, qbr_error *error)
{
    const char *query = sql_get_dialect_file(session->dialect, file);
    sql_rows rows = {.arena = arena};
    *out = nullptr;
    if (!query)
        return QBR_OK;
    sql_set_savepoint(session, true);
    const qbr_status status =
        sql_fetch_rows(session, query,
                       SQL_VARS({"table", table->quoted}, {"schema", table->catalog_name.schema},
                                {"name", table->name}),
                       &rows, error);
    if (status == QBR_OK)
        *out = sql_get_cell(&rows, 0, 0);
    QB_VECTOR_FREE(&rows.cells);
    return sql_end_optional_savepoint(session, status, error);
}

qbr_status sql_finish_row_check(sql_session *session, qbr_status outcome, qb_batch *batch,
                                qb_item *item, qbr_error *error)
{
    if (outcome == QBR_ITEM)
        qb_batch_reject(batch, item, error);
    else if (outcome == QBR_OK)
        (void)qb_fail(error, QBR_ITEM, "cannot roll back the trial change of a row");
    else
        return outcome;
    return sql_end_optional_savepoint(session, QBR_ITEM, error);
}

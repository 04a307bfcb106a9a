#include "sql/commit/inbox.h"

#include "base/wait.h"
#include "sql/core/system_table.h"

#include <inttypes.h>
#include <stdio.h>

#define FORMAT "1"
#define COLUMNS " (series, digest, expires_at)"

enum {

    MAX_RANGES_PER_QUERY = 100, /* Unless they are passed as arrays. */
    MAX_INSERT_ROWS = 500,      /* In one statement. */
    MIN_LOAD_ROWS = 24,
    INITIAL_SLICE_COUNT = 4096,
    TARGET_SLICE_MS = 10,
    MAX_PRUNE_DURATION_MS = 100, /* Pruning then pauses for ten times as long. */
    PRUNE_INTERVAL_MS = 600000   /* The pause after a complete cycle. */
};

static const sql_system_table INBOX = {"qbridge_inbox", "inbox.sql", .ignores_search_path = true};
static const uint64_t SERIES_COUNT = (uint64_t)1 << 63;

static qbr_status read_format(sql_session *session, const char *table, const char **format,
                              qbr_error *error)
{
    sql_rows rows = {.arena = &session->arena};
    const qbr_status status =
        sql_fetch_rows(session, "SELECT MAX(digest) FROM {table} WHERE series = -1",
                       SQL_VARS({"table", table}), &rows, error);
    *format = sql_get_cell(&rows, 0, 0);
    QB_VECTOR_FREE(&rows.cells);
    return status;
}

static qbr_status check_format(sql_session *session, const char *table, qbr_error *error)
{
    const char *format = nullptr;
    qbr_error recheck_error;
    qbr_status status = read_format(session, table, &format, error);
    if (status == QBR_OK && !format) {
        status = sql_execute_template(session,
                                      "INSERT INTO {table}" COLUMNS " VALUES (-1, " FORMAT ", 0)",
                                      SQL_VARS({"table", table}), nullptr, error);
        /* Another job may have won the race. */
        if (status != QBR_OK && read_format(session, table, &format, &recheck_error) == QBR_OK &&
            format)
            status = QBR_OK;
    }
    if (status != QBR_OK) {
        qb_error_add_prefix(error, "cannot use table %s", table);
        return status == QBR_ITEM ? qb_error_set_status(error, QBR_FAILED) : status;
    }
    return !format || strcmp(format, FORMAT) == 0
               ? QBR_OK
               : sql_system_table_fail_format(table, qb_span_from_text(format), FORMAT, error);
}

static qbr_status delete_slice(const sql_inbox *inbox, sql_session *session, uint64_t width,
                               qbr_error *error)
{
    char condition[160];
    snprintf(condition, sizeof condition,
             "series BETWEEN %" PRIu64 " AND %" PRIu64 " AND expires_at < %" PRId64, inbox->cursor,
             inbox->cursor + width - 1, qb_realtime_ms());
    return sql_execute_template(session, "DELETE FROM {table} WHERE {test}",
                                SQL_VARS({"table", inbox->table}, {"test", condition}), nullptr,
                                error);
}

/* An index on expires_at would slow every insert, and a single DELETE could take minutes. So this
 * scans the key in short slices, from a random start so that short jobs share the work. */
qbr_status sql_inbox_prune(sql_inbox *inbox, sql_session *session, qbr_error *error)
{
    const int64_t start_time = qb_monotonic_ms();
    qbr_status status = QBR_OK;
    if (start_time < inbox->prune_at)
        return QBR_OK;
    if (inbox->remaining_width == 0) {
        const qb_id random = qb_id_generate(&(qb_id_generator){0});
        inbox->cursor = qb_span_hash(qb_id_to_span(&random), 0) % SERIES_COUNT;
        inbox->remaining_width = SERIES_COUNT;
        inbox->slice_width = SERIES_COUNT / INITIAL_SLICE_COUNT;
    }
    for (int64_t now = start_time;
         status == QBR_OK && inbox->remaining_width > 0 && now - start_time < MAX_PRUNE_DURATION_MS;
         now = qb_monotonic_ms()) {
        uint64_t width = inbox->slice_width < inbox->remaining_width ? inbox->slice_width
                                                                     : inbox->remaining_width;
        width = width < SERIES_COUNT - inbox->cursor ? width : SERIES_COUNT - inbox->cursor;
        status = delete_slice(inbox, session, width, error);
        inbox->cursor = (inbox->cursor + width) % SERIES_COUNT;
        inbox->remaining_width -= width;
        if (qb_monotonic_ms() - now > 4 * TARGET_SLICE_MS)
            inbox->slice_width = inbox->slice_width / 2 + 1;
        else if (qb_monotonic_ms() - now < TARGET_SLICE_MS &&
                 inbox->slice_width <= SERIES_COUNT / 4)
            inbox->slice_width *= 4;
    }
    inbox->prune_at =
        qb_monotonic_ms() +
        (inbox->remaining_width > 0 ? 10 * (qb_monotonic_ms() - start_time) : PRUNE_INTERVAL_MS);
    /* A slice that was blocked by another transaction's lock is left for the next cycle. */
    if (status == QBR_OK || (status == QBR_TRANSIENT && !session->connection->is_broken))
        return QBR_OK;
    qb_error_add_prefix(error, "cannot prune table %s", inbox->table);
    return status == QBR_ITEM ? qb_error_set_status(error, QBR_FAILED) : status;
}

qbr_status sql_inbox_open(sql_inbox *inbox, sql_session *session, const char *schema,
                          const char *destination, qbr_error *error)
{
    inbox->scope = qb_inbox_make_scope(qb_span_from_text(destination));
    if (sql_system_table_find(session, &INBOX, schema, true, &inbox->table, error) != QBR_OK ||
        check_format(session, inbox->table, error) != QBR_OK)
        return error->status;
    return sql_inbox_prune(inbox, session, error);
}

static bool on_key_found(void *list, const qb_span *cells, size_t count)
{
    qb_inbox_key key;
    if (count == 2 && qb_span_to_int(cells[0], &key.series) &&
        qb_span_to_int(cells[1], &key.digest))
        (void)qb_inbox_mark_duplicate(list, key);
    return true;
}

/* OFFSET forces an index scan for each range, whatever the planner's estimates for a new table. */
static qbr_status look_up_keys_by_arrays(const sql_inbox *inbox, sql_session *session,
                                         qb_inbox_list *list, qbr_error *error)
{
    qb_buffer bounds[2] = {{0}};
    for (size_t from = 0, to; from < list->count; from = to) {
        to = qb_inbox_find_range_end(list, from);
        for (size_t i = 0; i < 2; i++) {
            qb_buffer_add_char(&bounds[i], from == 0 ? '{' : ',');
            qb_buffer_add_int(&bounds[i], list->entries[i == 0 ? from : to - 1].key.series);
            qb_buffer_add_text(&bounds[i], to == list->count ? "}" : "");
        }
    }
    const qbr_status status =
        bounds[0].failed || bounds[1].failed
            ? qb_fail_memory(error)
            : sql_execute_template(
                  session,
                  "SELECT series, digest FROM unnest(CAST({:lows} AS bigint[]), "
                  "CAST({:highs} AS bigint[])) AS run (low, high),"
                  " LATERAL (SELECT series, digest FROM {table} WHERE series BETWEEN low "
                  "AND high OFFSET 0) AS found",
                  SQL_VARS({"table", inbox->table}, {"lows", qb_buffer_get_text(&bounds[0])},
                           {"highs", qb_buffer_get_text(&bounds[1])}),
                  &(sql_statement){.on_row = on_key_found, .context = list}, error);
    qb_buffer_free(&bounds[0]);
    qb_buffer_free(&bounds[1]);
    return status;
}

static qbr_status look_up_keys(const sql_inbox *inbox, sql_session *session, qb_inbox_list *list,
                               qbr_error *error)
{
    sql_builder *builder = &session->builder;
    qbr_status status = QBR_OK;
    if (session->dialect->has_unnest)
        return look_up_keys_by_arrays(inbox, session, list, error);
    for (size_t from = 0; from < list->count && status == QBR_OK;) {
        sql_builder_reset(builder, session->connection);
        sql_add_template(builder, "SELECT series, digest FROM {table} WHERE",
                         SQL_VARS({"table", inbox->table}));
        for (size_t range_count = 0, to; range_count < MAX_RANGES_PER_QUERY && from < list->count;
             range_count++, from = to) {
            to = qb_inbox_find_range_end(list, from);
            qb_buffer_printf(&builder->text, "%s series BETWEEN %" PRId64 " AND %" PRId64,
                             range_count > 0 ? " OR" : "", list->entries[from].key.series,
                             list->entries[to - 1].key.series);
        }
        status = sql_run_builder(session, &session->builder,
                                 &(sql_statement){.on_row = on_key_found, .context = list}, error);
    }
    return status;
}

static qb_span format_number_cell(qb_arena *arena, qb_buffer *scratch, int64_t number)
{
    scratch->size = 0;
    qb_buffer_add_int(scratch, number);
    arena->failed |= scratch->failed;
    return qb_arena_copy(arena, qb_buffer_get_span(scratch));
}

static qbr_status load_keys(const sql_inbox *inbox, sql_session *session, const qb_inbox_list *list,
                            qb_batch *batch, qbr_error *error)
{
    qb_arena *arena = &batch->arena;
    qb_buffer scratch = {0};
    sql_statement first_insert = {0};
    qb_span *cells = qb_arena_alloc_array(arena, 3 * list->count, sizeof *cells);
    const qb_span **rows = qb_arena_alloc_array(arena, list->count, sizeof(const qb_span *));
    const qb_span expiry =
        format_number_cell(arena, &scratch, qb_realtime_ms() + batch->dedup_retention_ms);
    for (size_t i = 0; i < list->count && !arena->failed; i++, cells += 3) {
        cells[0] = format_number_cell(arena, &scratch, list->entries[i].key.series);
        cells[1] = format_number_cell(arena, &scratch, list->entries[i].key.digest);
        cells[2] = expiry;
        rows[i] = cells;
    }
    qb_buffer_free(&scratch);
    sql_bulk_load request = {
        qb_arena_join(arena, qb_span_from_text(inbox->table), qb_span_from_text(COLUMNS)).data,
        &first_insert,
        rows,
        list->count,
        0,
        SIZE_MAX};
    if (arena->failed)
        return qb_fail_memory(error);
    sql_builder_reset(&session->builder, session->connection);
    sql_add_template(&session->builder,
                     "INSERT INTO {target} VALUES ({:series}, {:digest}, {:expiry})",
                     SQL_VARS({"target", request.target}, {"series", rows[0][0].data},
                              {"digest", rows[0][1].data}, {"expiry", expiry.data}));
    qbr_status status = sql_builder_finish(&session->builder, &first_insert, error);
    if (status == QBR_OK)
        status = sql_run_load(session, &request, error);
    return status;
}

static qbr_status insert_keys(const sql_inbox *inbox, sql_session *session,
                              const qb_inbox_list *list, int64_t expires_at, qbr_error *error)
{
    const size_t max_rows = session->dialect->has_multirow_values ? MAX_INSERT_ROWS : 1;
    sql_builder *builder = &session->builder;
    qbr_status status = QBR_OK;
    for (size_t index = 0; index < list->count && status == QBR_OK;) {
        sql_statement statement = {
            .effect = sql_expect_exactly(SQL_INSERT_ROWS, qb_min(max_rows, list->count - index))};
        sql_builder_reset(builder, session->connection);
        sql_add_template(builder, "INSERT INTO {table}" COLUMNS " VALUES",
                         SQL_VARS({"table", inbox->table}));
        for (size_t row = 0; row < max_rows && index < list->count; row++, index++)
            qb_buffer_printf(&builder->text, "%s (%" PRId64 ", %" PRId64 ", %" PRId64 ")",
                             row > 0 ? "," : "", list->entries[index].key.series,
                             list->entries[index].key.digest, expires_at);
        status = sql_run_builder(session, &session->builder, &statement, error);
    }
    return status;
}

/* The lookup only avoids a failed insert. The table's primary key prevents two jobs from both
 * accepting a message: the second insert waits for the first transaction, and fails if that
 * commits. */
qbr_status sql_inbox_deduplicate(sql_inbox *inbox, sql_session *session, xa_tx *tx, qb_batch *batch,
                                 qbr_error *error)
{
    qb_inbox_list list;
    if (qb_inbox_list_batch(&list, batch, inbox->scope, error) != QBR_OK)
        return error->status;
    if (list.count == 0)
        return QBR_OK;
    qbr_status status = xa_tx_join(tx, &session->resource, error);
    if (status == QBR_OK)
        status = look_up_keys(inbox, session, &list, error);
    qb_inbox_filter_new(&list);
    if (status == QBR_OK)
        status = session->connection->min_load_rows > 0 && list.count >= MIN_LOAD_ROWS
                     ? load_keys(inbox, session, &list, batch, error)
                     : insert_keys(inbox, session, &list,
                                   qb_realtime_ms() + batch->dedup_retention_ms, error);
    if (status != QBR_ITEM)
        return status;
    /* `state` is empty if sql_check_effect() failed rather than the database. */
    if (session->connection->state[0])
        return qb_inbox_fail_conflict(error);
    qb_error_add_prefix(error, "cannot write to table %s", inbox->table);
    return qb_error_set_status(error, QBR_FAILED);
}

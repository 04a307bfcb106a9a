#include "sql/source/scan_bound.h"

enum {
    MIN_ROWS_PER_ADVANCE = 1000,
    ADVANCE_INTERVAL_MS = 100, /* Reading pg_locks briefly blocks other sessions' lock requests. */
    FULL_SCAN_SLEEP_RATIO = 200,
    MAX_FULL_SCAN_INTERVAL_MS = 10000,
    SUSPENSION_MS = 60000
};

void sql_scan_bound_record_batch(sql_scan_bound *bound, const qb_batch *batch)
{
    const size_t row_count = qb_batch_get_count(batch);
    const qb_span last_key =
        row_count > 0 ? qb_batch_get_item(batch, row_count - 1)->label : (qb_span){0};
    int64_t key = 0;
    if (last_key.data && qb_span_to_int(last_key, &key) && key > bound->highest_read_key)
        bound->highest_read_key = key;
    bound->read_count += row_count;
}

void sql_scan_bound_reset(sql_scan_bound *bound, sql_query *query)
{
    query->is_bounded = bound->has_candidate = false;
    bound->highest_read_key = 0;
    bound->writers = nullptr;
    qb_arena_free(&bound->arena);
}

static bool allows_bound(const sql_scan_bound *bound, const sql_query *query)
{
    const sql_source_options *options = query->options;
    return query->dialect == &sql_postgresql && query->table->key_count == 1 &&
           query->has_unique_key && query->cells[query->key_cells[0]]->is_integer &&
           !options->order_by &&
           (options->translator || (bound->is_following && !options->properties.group));
}

/* Leaves @p out unchanged if there is no row. */
static qbr_status find_first_key(const sql_query *query, sql_session *session, sql_builder *builder,
                                 const int64_t *lower_bound, int64_t *out, qbr_error *error)
{
    sql_builder_reset(builder, session->connection);
    sql_query_select_first_key(query, builder, lower_bound);
    return sql_run_builder(session, builder,
                           &(sql_statement){.on_row = sql_on_integer_row, .context = out}, error);
}

static qbr_status check_below_bound(sql_scan_bound *bound, sql_query *query, sql_session *session,
                                    sql_builder *builder, qbr_error *error)
{
    const int64_t start_us = qb_monotonic_us();
    int64_t first_key = INT64_MAX;
    if (find_first_key(query, session, builder, nullptr, &first_key, error) != QBR_OK)
        return error->status;
    const size_t sleep_ms = (size_t)(qb_monotonic_us() - start_us) * FULL_SCAN_SLEEP_RATIO / 1000;
    bound->full_scan_at_ms =
        qb_monotonic_ms() + (int64_t)qb_min(sleep_ms, MAX_FULL_SCAN_INTERVAL_MS);
    if (first_key <= query->lower_bound) {
        sql_scan_bound_reset(bound, query);
        bound->advance_at_ms = qb_monotonic_ms() + SUSPENSION_MS;
    }
    return QBR_OK;
}

/* Removes the transactions that have ended from `bound->writers`, which becomes empty after the
 * last. */
static qbr_status update_writers(sql_scan_bound *bound, const sql_query *query,
                                 sql_session *session, qbr_error *error)
{
    qb_arena arena = {0};
    sql_rows rows = {.arena = &arena};
    const qbr_status status =
        sql_fetch_rows(session, sql_get_dialect_file(session->dialect, "writers.sql"),
                       SQL_VARS({"table", query->table->quoted},
                                {"known", bound->writers ? bound->writers : "all"}),
                       &rows, error);
    qb_arena_free(&bound->arena);
    bound->arena = arena;
    bound->writers = status == QBR_OK ? sql_get_cell(&rows, 0, 0) : nullptr;
    QB_VECTOR_FREE(&rows.cells);
    return status;
}

static bool has_writers(const sql_scan_bound *bound)
{
    return !bound->writers || *bound->writers;
}

static qbr_status advance_bound(sql_scan_bound *bound, sql_query *query, sql_session *session,
                                sql_builder *builder, qbr_error *error)
{
    if (!bound->has_candidate) {
        bound->has_candidate = true;
        bound->candidate = bound->highest_read_key;
        bound->read_count = 0;
        bound->writers = nullptr;
    }
    bound->advance_at_ms = qb_monotonic_ms() + ADVANCE_INTERVAL_MS;
    if (has_writers(bound) && update_writers(bound, query, session, error) != QBR_OK)
        return error->status;
    if (has_writers(bound))
        return QBR_OK;
    int64_t first_key = INT64_MAX;
    if (find_first_key(query, session, builder, query->is_bounded ? &query->lower_bound : nullptr,
                       &first_key, error) != QBR_OK)
        return error->status;
    bound->has_candidate = first_key <= bound->candidate;
    if (first_key > 0 && bound->candidate > 0) {
        query->lower_bound = bound->has_candidate ? first_key - 1 : bound->candidate;
        query->is_bounded = true;
    }
    return QBR_OK;
}

qbr_status sql_scan_bound_update(sql_scan_bound *bound, sql_query *query, sql_session *session,
                                 sql_builder *builder, qbr_error *error)
{
    if (!allows_bound(bound, query))
        return QBR_OK;
    if (query->is_bounded && qb_monotonic_ms() >= bound->full_scan_at_ms &&
        check_below_bound(bound, query, session, builder, error) != QBR_OK)
        return error->status;
    const bool is_due = qb_monotonic_ms() >= bound->advance_at_ms &&
                        (bound->has_candidate || bound->read_count >= MIN_ROWS_PER_ADVANCE);
    return is_due ? advance_bound(bound, query, session, builder, error) : QBR_OK;
}

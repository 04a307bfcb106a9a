/* Reads a batch's rows with one statement, and converts them to messages. */
#include "sql/source/state.h"

#include "sql/source/packed_rows.h"
#include "sql/source/row_message.h"
#include "sql/source/select_list.h"

enum {
    MAX_PREPARED_ROWS =
        100, /* Larger claims vary in size, and planning is a small part of their cost. */
    MAX_BUFFERED_ROWS = 1,
    /* Some drivers pad each cell to the limit, so a small limit is tried first. */
    INITIAL_CELL_LIMIT = 191,
    SHORT_CELL_LIMIT = 1100 /* 255 characters, plus a margin. */
};

static void add_key_cell(qb_buffer *key, qb_span cell)
{
    qb_buffer_add(key, &cell.size, sizeof cell.size);
    qb_buffer_add_span(key, cell);
}

static const qb_span *decode_key(const sql_attempt *attempt, const qb_buffer *key)
{
    const size_t count = attempt->source->query.scan_table->key_count;
    qb_span *cells = qb_arena_alloc_array(&attempt->batch->arena, count, sizeof *cells);
    const char *cursor = qb_arena_copy(&attempt->batch->arena, qb_buffer_get_span(key)).data;
    if (!cells || attempt->batch->arena.failed)
        return nullptr;
    for (size_t i = 0; i < count; i++) {
        memcpy(&cells[i].size, cursor, sizeof cells[i].size);
        cells[i].data = cursor + sizeof cells[i].size;
        cursor = cells[i].data + cells[i].size;
    }
    return cells;
}

/* The key at the source's position, or nullptr at the first row. */
static const qb_span *get_start_key(const sql_attempt *attempt)
{
    return attempt->source->position.started ? decode_key(attempt, &attempt->source->position.key)
                                             : nullptr;
}

static bool is_retained(sql_table_source *source, uint64_t identity)
{
    pthread_mutex_lock(&source->mutex);
    const bool is_in_set = qb_set_contains(&source->retained_ids, identity);
    pthread_mutex_unlock(&source->mutex);
    return is_in_set;
}

static qbr_status translate_row(sql_attempt *attempt, const qb_span *cells, qb_item *item)
{
    const sql_source_options *options = &attempt->source->options;
    qb_batch *batch = attempt->batch;
    qb_message messages[SQL_TRANSLATED_COUNT] = {item->message, item->message};
    const qbr_status status = options->translator->translate(
        attempt->worker->translator, cells, messages, &batch->arena, &attempt->failure);
    item->message = messages[SQL_TRANSLATED_MESSAGE];
    if (status != QBR_OK || !messages[SQL_TRANSLATED_DEAD_LETTER].body.data)
        return status;
    qb_batch_attach_dead_letter(batch, item, &messages[SQL_TRANSLATED_DEAD_LETTER],
                                qb_id_generate(&attempt->state->id_generator));
    return batch->arena.failed ? qb_fail_memory(&attempt->failure) : QBR_OK;
}

static qbr_status write_message(sql_attempt *attempt, const qb_span *cells, qb_item *item)
{
    const sql_source_options *options = &attempt->source->options;
    const sql_query *query = &attempt->source->query;
    qb_message *message = &item->message;
    qb_arena *arena = &attempt->batch->arena;
    if (options->translator)
        return translate_row(attempt, cells, item);
    /* An export cannot continue after a key that has no UTF-8 form, even one that it does not send.
     */
    if (options->keeps_rows && attempt->escape_token &&
        sql_check_utf8(query->columns, cells, query->selected_count, &attempt->failure) != QBR_OK)
        return QBR_ITEM;
    const qbr_status status = sql_write_row_message(query, attempt->worker->writer, cells, message,
                                                    arena, &attempt->failure);
    if (options->headers.size > 0)
        message->headers = message->headers.size > 0
                               ? qb_arena_join(arena, message->headers, options->headers)
                               : options->headers;
    return status;
}

static bool add_item(sql_attempt *attempt, const qb_span *cells, uint64_t identity,
                     bool is_oversized)
{
    const sql_query *query = &attempt->source->query;
    qb_batch *batch = attempt->batch;
    qb_item *item = QB_VECTOR_PUSH(&batch->items);
    if (!item)
        return false;
    item->identity = identity;
    item->source_index = attempt->state->locators.count;
    for (size_t i = 0; i < query->locator_width; i++) {
        const qb_span cell = qb_arena_copy(&batch->arena, cells[query->locator_cells[i]]);
        QB_VECTOR_ADD(&attempt->state->locators, cell);
    }
    const bool tagged = query->cells[query->label_cell]->param == SQL_AS_TAGGED;
    if (attempt->escape_token)
        cells = sql_invalidate_tokens(attempt->escape_token, cells, query->width, &batch->arena);
    item->label = qb_arena_copy(&batch->arena, sql_strip_tag(tagged, cells[query->label_cell]));
    item->message.id = qb_id_generate(&attempt->state->id_generator);
    item->message.sent_at = attempt->now;
    item->message.priority = QB_DEFAULT_PRIORITY;
    if (is_oversized)
        (void)qb_fail_as(&attempt->failure, QBR_ITEM, QBR_CAUSE_TOO_LARGE,
                         "the message is too large: the row's values are far over the limit of %zu "
                         "bytes for the body",
                         attempt->source->options.max_body);
    if (is_oversized || write_message(attempt, cells, item) == QBR_ITEM) {
        if (item->label.data)
            item->label = sql_make_printable(item->label, &batch->arena);
        qb_batch_reject(batch, item, &attempt->failure);
        attempt->failure.status = QBR_OK;
    }
    batch->bytes += qb_message_get_size(&item->message);
    return attempt->failure.status == QBR_OK;
}

/* The items share the locator of the first, so that the packed row is deleted once. */
static bool add_packed_items(sql_attempt *attempt, sql_packed_row *row, uint64_t identity)
{
    qb_span_vector *locators = &attempt->state->locators;
    const size_t locator_index = locators->count;
    const size_t locator_end = locator_index + attempt->source->query.locator_width;
    qb_batch *batch = attempt->batch;
    while (sql_packed_row_read_next(row)) {
        if (!add_item(attempt, row->cells, identity++, false))
            return false;
        batch->items.items[batch->items.count - 1].source_index = locator_index;
        locators->count = qb_min(locators->count, locator_end);
    }
    if (row->remaining_count != 0)
        (void)qb_fail(&attempt->failure, QBR_FAILED,
                      "a packed row of the change log is damaged; its row count is off by %lld",
                      (long long)row->remaining_count);
    return row->remaining_count == 0;
}

/* Updates `max_long_size`. Returns false if the row's long values exceed `size_cap`, in which case
 * the query may have omitted them. */
static bool check_size_cap(sql_attempt *attempt, qb_span size_cell)
{
    int64_t size = INT32_MAX;
    qb_span_to_int(size_cell, &size);
    attempt->max_long_size = qb_max(attempt->max_long_size, (size_t)size);
    return attempt->select_options.size_cap == 0 ||
           (size_t)size <= attempt->select_options.size_cap;
}

static bool on_row(void *context, const qb_span *cells, size_t count)
{
    sql_attempt *attempt = context;
    const sql_query *query = &attempt->source->query;
    size_t size = 0;
    bool is_oversized = false;
    for (size_t i = 0; i < count; i++) {
        size += cells[i].size;
        is_oversized |= query->max_cell_size > 0 && i < query->sent_count &&
                        cells[i].size > query->max_cell_size;
    }
    if (count != query->width + query->is_capped) {
        (void)qb_fail(&attempt->failure, QBR_FAILED, "the claim returned %zu columns, expected %zu",
                      count, query->width + query->is_capped);
        return false;
    }
    sql_packed_row packed_row;
    const bool is_packed =
        query->can_have_packed_rows && sql_packed_row_open(&packed_row, cells, count);
    attempt->needs_list = is_packed && !query->uses_list;
    if (attempt->needs_list)
        return false;
    const bool is_omitted =
        query->is_capped && !is_packed && !check_size_cap(attempt, cells[query->width]);
    is_oversized |= is_omitted;
    if ((is_omitted && attempt->requested_count > 1) ||
        (attempt->row_count > 0 && attempt->batch->bytes + size > 2 * attempt->limits.bytes))
        return false;
    const size_t item_count = is_packed ? (size_t)packed_row.remaining_count : 1;
    if (attempt->row_count == attempt->rows_within_limit &&
        attempt->batch->bytes + size <= attempt->limits.bytes)
        attempt->rows_within_limit += item_count;
    attempt->row_count += item_count;

    qb_buffer *key = &attempt->state->end.key;
    key->size = 0;
    for (size_t i = 0; i < query->scan_table->key_count; i++)
        add_key_cell(key, cells[query->key_cells[i]]);
    const uint64_t identity = qb_span_hash(
        query->has_unique_key ? qb_buffer_get_span(key) : cells[query->selected_count], 0);
    if (is_packed)
        return add_packed_items(attempt, &packed_row, identity);
    return is_retained(attempt->source, identity) ||
           add_item(attempt, cells, identity, is_oversized);
}

static size_t compute_size_cap(const sql_attempt *attempt)
{
    if (attempt->has_packed_rows && attempt->source->query.is_capped)
        return SQL_MAX_CONCURRENT_RESULT_BYTES / SQL_MAX_CAPPED_ROWS_WITH_PACKS;
    return attempt->requested_count > 1 && attempt->source->query.dialect->size_of
               ? (attempt->is_concurrent ? SQL_MAX_CONCURRENT_RESULT_BYTES : SQL_MAX_RESULT_BYTES) /
                     attempt->requested_count
               : 0;
}

/* Reads the next rows of the list, and advances the end of @p attempt past them. */
static qbr_status take_listed_rows(sql_attempt *attempt, sql_locators *out, qbr_error *error)
{
    sql_table_source *source = attempt->source;
    qb_arena *arena = &attempt->batch->arena;
    int64_t *offset = &attempt->state->end.offset;
    const size_t width = sql_get_list_width(&source->query);
    size_t count = attempt->requested_count * width;
    qb_span *cells = qb_arena_alloc_array(arena, count, sizeof *cells);
    if (!cells)
        return qb_fail_memory(error);
    if (sql_spool_read(&source->spool, offset, cells, &count, arena, error) != QBR_OK)
        return error->status;
    out->cells = cells;
    out->count = attempt->listed_item_count = count / width;
    if (!source->query.can_have_packed_rows)
        return QBR_OK;
    out->count = sql_count_fitting_entries(attempt, cells, count);
    attempt->needs_unpack = out->count == 0 && count > 0;
    sql_spool_unread(offset, cells + out->count, count - out->count);
    for (size_t i = 0; i < out->count; i++)
        cells[i] = qb_span_split(&(qb_span){cells[i].data, cells[i].size}, ':');
    return QBR_OK;
}

qbr_status sql_attempt_build(sql_attempt *attempt, const sql_session *session, qbr_error *error)
{
    sql_table_source *source = attempt->source;
    const sql_query *query = &source->query;
    sql_claim_state *state = attempt->state;
    attempt->escape_token = query->escapes.token[0] ? query->escapes.token : nullptr;
    qb_batch_clear(attempt->batch);
    sql_position_copy(&state->end, &source->position);
    sql_builder_reset(&state->builder, session->connection);
    sql_locators rows = {.scratch = &state->scratch};
    if (query->uses_list && take_listed_rows(attempt, &rows, error) != QBR_OK)
        return error->status;
    attempt->select_options.size_cap = !query->is_capped              ? 0
                                       : attempt->requested_count > 1 ? compute_size_cap(attempt)
                                                                      : query->max_cell_size;
    if (query->uses_list)
        sql_query_select_listed(query, &state->builder, rows, attempt->select_options);
    else
        sql_query_select_after(query, &state->builder, get_start_key(attempt),
                               attempt->requested_count, attempt->select_options);
    return QBR_OK;
}

static qbr_status run_statement(sql_attempt *attempt, sql_session *session, bool *too_large,
                                qbr_error *error)
{
    sql_claim_state *state = attempt->state;
    /* The arena holds the statement's parameters, and so is not cleared. */
    attempt->row_count = attempt->rows_within_limit = state->locators.count = 0;
    attempt->batch->items.count = attempt->batch->bytes = 0;
    const size_t cap = compute_size_cap(attempt);
    /* Doubled for a value that is read as hex. */
    const size_t max_cell_size = attempt->source->needs_wide_cells || attempt->has_packed_rows
                                     ? 2 * cap + SHORT_CELL_LIMIT
                                     : INITIAL_CELL_LIMIT;
    sql_statement statement = {.on_row = on_row,
                               .context = attempt,
                               .must_finish = attempt->batch->cumulative ||
                                              attempt->source->options.keeps_rows,
                               .cell_limit = cap > 0 ? max_cell_size : 0,
                               .is_reused = attempt->requested_count <= MAX_PREPARED_ROWS,
                               .is_large = attempt->requested_count > MAX_BUFFERED_ROWS};
    if (sql_run_builder(session, &state->builder, &statement, error) != QBR_OK ||
        (attempt->source->options.select && sql_check_select_warnings(session, error) != QBR_OK))
        return error->status;
    if (qb_batch_has_failed(attempt->batch) || state->locators.failed || state->end.key.failed)
        return qb_fail_memory(error);
    if (attempt->failure.status != QBR_OK) {
        *error = attempt->failure;
        return error->status;
    }
    *too_large = statement.is_truncated;
    sql_scan_bound_record_batch(&attempt->source->scan_bound, attempt->batch);
    return QBR_OK;
}

static qbr_status read_children(sql_attempt *attempt, sql_session *session, bool *too_large,
                                qbr_error *error)
{
    sql_document_claim claim = {.batch = attempt->batch,
                                .locators = attempt->state->locators.items,
                                .locks_rows = attempt->select_options.lock,
                                .max_bytes = 2 * attempt->limits.bytes};
    const qbr_status status =
        sql_read_documents(&attempt->source->documents, session, &claim, error);
    *too_large = claim.is_too_large;
    if (claim.is_too_large)
        attempt->rows_within_limit = attempt->row_count / 4;
    return status;
}

qbr_status sql_attempt_read(sql_attempt *attempt, sql_session *session, bool *too_large,
                            qbr_error *error)
{
    const sql_source_options *options = &attempt->source->options;
    for (;;) {
        bool has_changed = false;
        if (options->translator)
            options->translator->begin_batch(attempt->worker->translator);
        if (run_statement(attempt, session, too_large, error) != QBR_OK)
            return error->status;
        if (!*too_large && attempt->source->documents.level_count > 0)
            return read_children(attempt, session, too_large, error);
        if (!options->translator || *too_large)
            return QBR_OK;
        const qbr_status status =
            options->translator->refresh(attempt->worker->translator, session, &has_changed, error);
        if (status != QBR_OK)
            return status;
        if (!has_changed)
            return options->translator->finish_batch(attempt->worker->translator, session,
                                                     attempt->batch, error);
    }
}

static bool on_last_key(void *context, const qb_span *cells, size_t count)
{
    sql_attempt *attempt = context;
    qb_buffer *key = &attempt->state->end.key;
    key->size = 0;
    for (size_t i = 0; i < count; i++)
        add_key_cell(key, cells[i]);
    attempt->last_key = qb_arena_copy(&attempt->batch->arena, qb_buffer_get_span(key));
    return true;
}

qbr_status sql_attempt_find_last(sql_attempt *attempt, sql_session *session, qbr_error *error)
{
    sql_builder_reset(&session->builder, session->connection);
    sql_select_nth_key(&session->builder, attempt->source->query.scan_table, get_start_key(attempt),
                       attempt->requested_count);
    const qbr_status status =
        sql_run_builder(session, &session->builder,
                        &(sql_statement){.on_row = on_last_key, .context = attempt}, error);
    return attempt->batch->arena.failed || attempt->state->end.key.failed ? qb_fail_memory(error)
                                                                          : status;
}

qbr_status sql_attempt_check_end(sql_attempt *attempt, sql_session *session, qbr_error *error)
{
    sql_rows next_key = {.arena = &attempt->batch->arena};
    sql_builder_reset(&session->builder, session->connection);
    sql_select_nth_key(&session->builder, attempt->source->query.scan_table,
                       decode_key(attempt, &attempt->state->end.key), 1);
    const qbr_status status =
        sql_run_builder(session, &session->builder,
                        &(sql_statement){.on_row = sql_collect_row, .context = &next_key}, error);
    attempt->at_end = next_key.count == 0;
    const bool failed = next_key.cells.failed || attempt->batch->arena.failed;
    QB_VECTOR_FREE(&next_key.cells);
    return failed ? qb_fail_memory(error) : status;
}

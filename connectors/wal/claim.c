/* Merges the stream's changes, the tables' transitions and the copy's rows into one sequence of
 * messages. */
#include "wal/state.h"

#include "base/wait.h"
#include "wal/evaluation.h"

enum {
    WAIT_MS = 100,
    BRIEF_WAIT_MS = 2, /* For the rest of a transaction, or for a barrier. */
    /* A transaction that the server sends this long after its commit is part of a backlog. */
    BACKLOG_DELAY_MS = 50,
    BACKLOG_PAUSE_MS = 10,
    MAX_BACKLOG_BATCH_MS = 200
};

typedef struct batch_filler {
    wal_source *source;
    qb_limits limits;
    qb_batch *batch;
    int64_t now_ms;
    qb_buffer text; /* For one change's `source` members. */
    bool is_finished;
    qbr_error *error;
} batch_filler;

static bool is_full(const batch_filler *filler)
{
    return qb_batch_get_count(filler->batch) >= filler->limits.items ||
           filler->batch->bytes >= filler->limits.bytes;
}

/* Sets the members of @p change that give its position. @p event is nullptr for a message that is
 * not from the stream. */
static void format_position(batch_filler *filler, sync_change *change, const wal_event *event,
                            bool ends_transaction)
{
    qb_buffer *text = &filler->text;
    text->size = 0;
    qb_buffer_add_int(text, (int64_t)++filler->source->progress.position.sequence);
    const size_t time_offset = text->size;
    qb_buffer_add_int(text, event ? event->transaction.time_ms : filler->now_ms);
    const size_t transaction_offset = text->size;
    if (event) {
        qb_buffer_add_text(text, ",\"transaction_id\":");
        qb_buffer_add_int(text, event->transaction.xid);
        qb_buffer_add_text(text, ",\"commit_lsn\":");
        qb_buffer_add_int(text, (int64_t)event->transaction.commit_lsn);
        qb_buffer_add_text(text, ends_transaction ? ",\"ends_transaction\":true"
                                                  : ",\"ends_transaction\":false");
    }
    const qb_span all = qb_buffer_get_span(text);
    change->sequence = (qb_span){all.data, time_offset};
    change->time_ms = (qb_span){all.data + time_offset, transaction_offset - time_offset};
    change->transaction = qb_span_skip(all, transaction_offset);
}

static qbr_status add_item(batch_filler *filler, sync_format *format, const sync_change *change)
{
    wal_source *source = filler->source;
    qb_batch *batch = filler->batch;
    qb_item *item = QB_VECTOR_PUSH(&batch->items);
    if (!item || filler->text.failed)
        return qb_fail_memory(filler->error);
    const qb_message header = {.id = qb_id_generate(&source->id_generator),
                               .sent_at = filler->now_ms,
                               .priority = QB_DEFAULT_PRIORITY};
    qb_message messages[SQL_TRANSLATED_COUNT] = {header, header};
    qb_arena_clear(&source->envelopes.scratch);
    if (sync_write_envelope(&source->envelopes, format, change, messages, &batch->arena,
                            filler->error) != QBR_OK)
        return qb_error_set_status(filler->error, QBR_FAILED);
    item->identity = source->progress.position.sequence;
    item->label = qb_arena_copy(&batch->arena, change->sequence);
    item->message = messages[SQL_TRANSLATED_MESSAGE];
    batch->bytes += qb_message_get_size(&item->message);
    if (messages[SQL_TRANSLATED_DEAD_LETTER].body.data)
        qb_batch_attach_dead_letter(batch, item, &messages[SQL_TRANSLATED_DEAD_LETTER],
                                    qb_id_generate(&source->id_generator));
    return qb_batch_has_failed(batch) ? qb_fail_memory(filler->error) : QBR_OK;
}

/* Makes the lineage of the used formats at least as recent as @p lsn. Most databases have no
 * replica, and then one query shows that no lineage has changed, for the whole backlog. */
static qbr_status refresh_lineage(wal_source *source, uint64_t lsn, bool has_new_format,
                                  qbr_error *error)
{
    sql_session *session = source->log.session;
    int64_t flushed_lsn = 0;
    bool has_changed = false;
    if (lsn <= source->unbound_lsn && !has_new_format)
        return QBR_OK;
    if (sql_execute_template(
            session, sql_get_dialect_file(session->dialect, "wal/bindings.sql"), nullptr,
            &(sql_statement){
                .on_row = sql_on_integer_row, .context = &flushed_lsn, .is_reused = true},
            error) != QBR_OK)
        return error->status;
    const bool may_have_changed = flushed_lsn == 0 || source->next_unbound_lsn == 0;
    /* `flushed_lsn` was read after the query's snapshot was taken, so it is not covered yet. */
    source->unbound_lsn = flushed_lsn == 0 ? 0 : qb_max(lsn, source->next_unbound_lsn);
    source->next_unbound_lsn = (uint64_t)flushed_lsn;
    return may_have_changed || has_new_format
               ? sync_refresh_lineage(&source->envelopes, session, &has_changed, error)
               : QBR_OK;
}

/* Gets the format for a message of @p table that is not from the stream. */
static qbr_status get_table_format(sync_format **out, wal_source *source, const wal_table *table,
                                   qbr_error *error)
{
    if (wal_get_format(out, &source->envelopes, table, (qb_span){0}, error) != QBR_OK)
        return error->status;
    (*out)->is_used = true;
    return refresh_lineage(source, source->progress.position.lsn, !(*out)->lineage.data, error);
}

/* An earlier row may not fit the stored query any more. If the table is due to be sent again, its
 * changes can be dropped in favor of a truncation. Otherwise the tables are compared once more. */
static qbr_status handle_evaluation_failure(wal_source *source, wal_table *table, qbr_error *error)
{
    if (error->status == QBR_TRANSIENT)
        return QBR_TRANSIENT;
    if (table->transition > WAL_UPDATE || source->progress.position.is_leaving) {
        wal_record_gap(table);
        return QBR_OK;
    }
    qb_error_add_prefix(error, "table %s: cannot evaluate --where or a generated column",
                        table->source);
    qb_error_set_hint(error,
                      "correct the row or the condition, and run the sync with --resnapshot");
    error->cause = source->has_evaluation_failed ? QBR_CAUSE_OTHER : QBR_CAUSE_OUTDATED;
    const qbr_status status = source->has_evaluation_failed ? QBR_FAILED : QBR_TRANSIENT;
    source->has_evaluation_failed = true;
    return qb_error_set_status(error, status);
}

static qbr_status prepare_events(wal_source *source, qbr_error *error)
{
    wal_stream *stream = &source->stream;
    uint64_t last_commit_lsn = 0;
    bool has_new_format = false;
    for (size_t i = 0; i < stream->events.count; i++) {
        const wal_event *event = &stream->events.items[i];
        if (!event->operation)
            continue;
        if (event->needs_evaluation) {
            if (wal_evaluate_events(source->log.session, stream, i, error) == QBR_OK)
                source->has_evaluation_failed &= !source->transition_lsn;
            else if (handle_evaluation_failure(source, event->relation->table, error) != QBR_OK)
                return error->status;
        }
        last_commit_lsn = event->transaction.commit_lsn;
        event->relation->format->is_used = true;
        has_new_format |= !event->relation->format->lineage.data;
    }
    return refresh_lineage(source, last_commit_lsn, has_new_format, error);
}

/* Returns the first event from @p index on that is not dropped, or nullptr. */
static const wal_event *find_event(const wal_stream *stream, size_t index)
{
    while (index < stream->events.count && stream->events.items[index].is_dropped)
        index++;
    return index < stream->events.count ? &stream->events.items[index] : nullptr;
}

static qbr_status send_change(batch_filler *filler, const wal_event *event, bool ends_transaction)
{
    wal_source *source = filler->source;
    sync_change change = {.operation = {&event->operation, 1},
                          .old_cells = event->old_cells,
                          .new_cells = event->new_cells};
    source->progress.position.last = event->transaction;
    source->progress.position.change_count = event->number;
    format_position(filler, &change, event, ends_transaction);
    return wal_copy_observe(&source->copy, event, filler->error) == QBR_OK
               ? add_item(filler, event->relation->format, &change)
               : filler->error->status;
}

/* A change stays unhandled until a later event shows whether that change ends its transaction. */
static qbr_status send_events(batch_filler *filler)
{
    wal_stream *stream = &filler->source->stream;
    wal_position *position = &filler->source->progress.position;
    for (; stream->next_event < stream->events.count; stream->next_event++) {
        const wal_event *event = &stream->events.items[stream->next_event];
        if (!event->operation) {
            position->lsn = event->number;
            if (event->transaction.commit_lsn != 0)
                position->last = event->transaction;
        } else if (!event->is_dropped) {
            const wal_event *next = find_event(stream, stream->next_event + 1);
            if (!next || is_full(filler))
                break;
            if (send_change(filler, event, !next->operation) != QBR_OK)
                return filler->error->status;
        }
    }
    return QBR_OK;
}

static qbr_status send_truncation(batch_filler *filler, const wal_table *table)
{
    sync_format *format = nullptr;
    sync_change change = {.operation = qb_span_from_text("t")};
    if (get_table_format(&format, filler->source, table, filler->error) != QBR_OK)
        return filler->error->status;
    format_position(filler, &change, nullptr, false);
    return add_item(filler, format, &change);
}

static qbr_status apply_transitions(batch_filler *filler)
{
    wal_source *source = filler->source;
    for (size_t i = 0; i < source->progress.tables.count; i++) {
        wal_table *table = source->progress.tables.items[i];
        if (table->transition == WAL_NO_TRANSITION)
            continue;
        if (is_full(filler))
            return QBR_OK;
        if (table->transition == WAL_DELETE && table->state.has_gap && source->log.options.remove) {
            (void)qb_fail(filler->error, QBR_FAILED,
                          "table %s: changes have been missed, so a replica lacks them",
                          table->source);
            qb_error_set_hint(filler->error, "sync the table again without --remove, or accept "
                                             "that with --allow-loss");
            return QBR_FAILED;
        }
        if (wal_apply_transition(source, table) && send_truncation(filler, table) != QBR_OK)
            return filler->error->status;
    }
    source->transition_lsn = 0;
    return QBR_OK;
}

static qbr_status send_chunk(batch_filler *filler)
{
    wal_source *source = filler->source;
    wal_table *table = source->copy.table;
    sync_format *format = nullptr;
    sync_change change = {.operation = qb_span_from_text("r")};
    if (get_table_format(&format, source, table, filler->error) != QBR_OK)
        return filler->error->status;
    while (!is_full(filler) && (change.new_cells = wal_copy_get_next_row(&source->copy))) {
        format_position(filler, &change, nullptr, false);
        if (add_item(filler, format, &change) != QBR_OK)
            return filler->error->status;
    }
    wal_copy_record_progress(&source->copy);
    if (!wal_find_uncopied_leaf(&table->state))
        wal_free_description(table);
    return QBR_OK;
}

/* Returns the table to copy next, or nullptr. A table with a gap is copied after its truncation. */
static wal_table *find_uncopied_table(const wal_source *source)
{
    for (size_t i = 0; i < source->progress.tables.count; i++) {
        wal_table *table = source->progress.tables.items[i];
        if (table->description && !table->state.has_gap && wal_find_uncopied_leaf(&table->state))
            return table;
    }
    return nullptr;
}

static qbr_status read_chunk(batch_filler *filler, wal_table *table)
{
    wal_source *source = filler->source;
    sync_format *format = nullptr;
    if (wal_get_format(&format, &source->envelopes, table, (qb_span){0}, filler->error) == QBR_OK &&
        wal_copy_read(&source->copy, &source->log, table, format, filler->error) == QBR_OK)
        return QBR_OK;
    if (filler->error->status != QBR_TRANSIENT)
        qb_error_add_prefix(filler->error, "table %s", table->source);
    return filler->error->status;
}

/* Returns the position at which there is other work than the stream's changes, or UINT64_MAX. */
static uint64_t get_awaited_lsn(const wal_source *source)
{
    if (source->transition_lsn != 0)
        return source->transition_lsn;
    if (source->copy.barrier_lsn != 0)
        return source->copy.barrier_lsn;
    if (find_uncopied_table(source))
        return qb_monotonic_ms() >= source->copy.retry_at ? 0 : UINT64_MAX;
    return source->options.stops_at_start ? source->start_lsn : UINT64_MAX;
}

static void finish_drained(batch_filler *filler)
{
    const wal_source *source = filler->source;
    filler->is_finished = true;
    /* A state that has changed is stored with the batch, or else before the next claim. */
    if (!source->stream.has_new_gap &&
        (qb_batch_get_count(filler->batch) > 0 || !wal_progress_is_dirty(&source->progress)))
        filler->batch->source_state = QB_DRAINED;
}

static qbr_status do_awaited_work(batch_filler *filler)
{
    wal_source *source = filler->source;
    if (source->transition_lsn != 0)
        return apply_transitions(filler);
    if (source->copy.barrier_lsn != 0)
        return send_chunk(filler);
    wal_table *table = find_uncopied_table(source);
    if (!table) {
        finish_drained(filler);
        return QBR_OK;
    }
    /* A large batch commits while the next chunk is read. */
    filler->is_finished = filler->batch->bytes > filler->limits.bytes / 4 ||
                          *source->options.stop != 0 || qb_monotonic_ms() >= source->refresh_at;
    return filler->is_finished ? QBR_OK : read_chunk(filler, table);
}

/* Returns true if more of a backlog has arrived after a pause. The server sends each frame by
 * itself, and waking a reader for each would slow the server. */
static bool wait_for_backlog(const batch_filler *filler)
{
    const wal_stream *stream = &filler->source->stream;
    if (stream->frame.delay_ms < BACKLOG_DELAY_MS || qb_batch_get_count(filler->batch) == 0 ||
        qb_realtime_ms() - filler->now_ms > MAX_BACKLOG_BATCH_MS)
        return false;
    qb_sleep(BACKLOG_PAUSE_MS, nullptr);
    return pg_replication_wait(stream->connection, 0);
}

static qbr_status read_events(batch_filler *filler, uint64_t awaited_lsn)
{
    wal_source *source = filler->source;
    wal_stream *stream = &source->stream;
    const bool is_awaiting = awaited_lsn != UINT64_MAX;
    bool is_drained = false;
    if (wal_stream_read(stream, awaited_lsn, &is_drained, filler->error) != QBR_OK ||
        prepare_events(source, filler->error) != QBR_OK || send_events(filler) != QBR_OK ||
        wal_stream_send_feedback(stream, is_awaiting && is_drained, filler->error) != QBR_OK)
        return filler->error->status;
    filler->is_finished = *source->options.stop != 0 || qb_monotonic_ms() >= source->refresh_at;
    const bool is_at_boundary = wal_stream_is_between_transactions(stream);
    if (!is_drained || filler->is_finished || is_full(filler) ||
        (stream->received_lsn >= awaited_lsn && is_at_boundary) || wait_for_backlog(filler))
        return QBR_OK;
    if (is_at_boundary && !is_awaiting && !find_uncopied_table(source))
        finish_drained(filler);
    else
        filler->is_finished =
            (is_at_boundary && stream->is_reply_needed) ||
            !pg_replication_wait(stream->connection,
                                 qb_batch_get_count(filler->batch) > 0 ? BRIEF_WAIT_MS : WAIT_MS);
    return QBR_OK;
}

static qbr_status fill_batch(batch_filler *filler)
{
    wal_source *source = filler->source;
    if (send_events(filler) != QBR_OK)
        return filler->error->status;
    while (!filler->is_finished && !is_full(filler)) {
        const uint64_t awaited_lsn = get_awaited_lsn(source);
        const bool is_due = wal_stream_is_between_transactions(&source->stream) &&
                            !source->stream.expects_last &&
                            source->progress.position.lsn >= awaited_lsn;
        if ((is_due ? do_awaited_work(filler) : read_events(filler, awaited_lsn)) != QBR_OK)
            return filler->error->status;
    }
    return wal_stream_send_feedback(&source->stream, false, filler->error);
}

qbr_status wal_fill_batch(wal_source *source, qb_limits limits, qb_batch *batch, qbr_error *error)
{
    batch_filler filler = {.source = source,
                           .limits = limits,
                           .batch = batch,
                           .now_ms = qb_realtime_ms(),
                           .error = error};
    sync_begin_batch(&source->envelopes);
    qbr_status status = fill_batch(&filler);
    if (status == QBR_OK)
        status = sync_finish_batch(&source->envelopes, source->log.session, batch, error);
    /* Overlapping batches pay off only under a backlog. */
    source->base.endpoint.max_sessions =
        is_full(&filler) || batch->bytes > limits.bytes / 4 ? QB_MAX_WORKERS : 1;
    qb_buffer_free(&filler.text);
    return status;
}

#include "wal/stream.h"

#include <inttypes.h>

#include "base/wait.h"

enum {
    MAX_EVENTS = 2000,
    MAX_EVENT_BYTES = 512 << 10,
    MIN_FEEDBACK_INTERVAL_MS = 100,
    MAX_FEEDBACK_INTERVAL_MS = 1000,
    PROBE_AFTER_MS = 10000,
    REPLY_TIMEOUT_MS = 60000 /* The default of wal_receiver_timeout. */
};

/* The slot is in use by a session that has yet to notice a lost client, or the slot or the
 * publication has just been lost. The next attempt checks both. */
static qbr_status classify_failure(const wal_stream *stream, qbr_error *error)
{
    const char *state = pg_replication_get_state(stream->connection);
    if (strcmp(state, "55006") == 0 || strcmp(state, "55000") == 0 || strcmp(state, "42704") == 0)
        return qb_error_set_status(error, QBR_TRANSIENT);
    return error->status;
}

qbr_status wal_stream_start(wal_stream *stream, const char *slot, const char *publication,
                            const wal_position *position, qbr_error *error)
{
    char command[256];
    const uint64_t lsn = position->last.commit_lsn;
    snprintf(command, sizeof command,
             "START_REPLICATION SLOT %s LOGICAL %" PRIX64 "/%" PRIX64
             " (proto_version '1', publication_names '%s')",
             slot, lsn >> 32, lsn & UINT32_MAX, publication);
    if (pg_replication_send(stream->connection, command, error) != QBR_OK ||
        pg_replication_finish(stream->connection, nullptr, error) != QBR_OK)
        return classify_failure(stream, error);
    stream->is_started = true;
    stream->start = *position;
    stream->durable_lsn = stream->received_lsn = position->lsn;
    stream->received_at = qb_monotonic_ms();
    return QBR_OK;
}

static qbr_status fail_diverged(wal_stream *stream, qbr_error *error)
{
    stream->has_diverged = true;
    return qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_OUTDATED,
                      "the server's log does not continue the stored position");
}

qbr_status wal_stream_check_start(wal_stream *stream, uint64_t confirmed_lsn, qbr_error *error)
{
    stream->confirmed_lsn = confirmed_lsn;
    stream->expects_last = stream->start.last.commit_lsn >= confirmed_lsn;
    return confirmed_lsn > stream->start.lsn ? fail_diverged(stream, error) : QBR_OK;
}

/* A restored server can have written other transactions at positions that were already read. So
 * below the stored position, the stream must have the last stored transaction and no other. */
static qbr_status begin_transaction(wal_stream *stream, qbr_error *error)
{
    const pgoutput_frame *frame = &stream->frame;
    const wal_position *start = &stream->start;
    const bool is_last = frame->lsn == start->last.commit_lsn && frame->xid == start->last.xid &&
                         frame->time_ms == start->last.time_ms;
    if (stream->expects_last ? !is_last : frame->lsn < start->lsn)
        return fail_diverged(stream, error);
    stream->skip_count = 0;
    if (stream->expects_last)
        stream->skip_count = frame->lsn < start->lsn ? UINT64_MAX : start->change_count;
    stream->expects_last = false;
    stream->transaction = (wal_transaction){frame->lsn, frame->time_ms, frame->xid};
    stream->relations.xid = frame->xid;
    stream->change_count = 0;
    stream->transaction_count++;
    return QBR_OK;
}

static void add_advance(wal_stream *stream, uint64_t lsn)
{
    stream->received_lsn = qb_max(stream->received_lsn, lsn);
    QB_VECTOR_ADD(&stream->events,
                  (wal_event){.transaction = stream->transaction, .number = stream->received_lsn});
    stream->transaction = (wal_transaction){0};
}

static qbr_status handle_keepalive(wal_stream *stream, qbr_error *error)
{
    const pgoutput_frame *frame = &stream->frame;
    if (stream->expects_last && frame->lsn > stream->start.last.commit_lsn)
        return fail_diverged(stream, error);
    if (stream->transaction.commit_lsn == 0 && frame->lsn > stream->received_lsn)
        add_advance(stream, frame->lsn);
    if (frame->needs_reply) {
        stream->is_reply_needed = true;
        stream->feedback_at = 0;
    }
    return QBR_OK;
}

static qb_span *copy_cells(const wal_relation *relation, const qb_span_vector *cells,
                           qb_arena *arena)
{
    qb_span *copy = qb_arena_alloc_array(arena, relation->format->cell_count, sizeof *copy);
    for (size_t i = 0; copy && i < cells->count; i++)
        copy[relation->cell_indexes[i]] = qb_arena_copy(arena, cells->items[i]);
    return copy;
}

static void record_gap(wal_stream *stream, wal_table *table)
{
    stream->has_new_gap |= !table->state.has_gap;
    wal_record_gap(table);
}

static qbr_status fail_malformed(qbr_error *error)
{
    return qb_fail(error, QBR_FAILED, "the replication stream has a malformed frame");
}

static qbr_status add_change(wal_stream *stream, char operation, qbr_error *error)
{
    const pgoutput_frame *frame = &stream->frame;
    wal_relation *relation = nullptr;
    if (++stream->change_count <= stream->skip_count)
        return QBR_OK;
    if (wal_get_relation(&relation, &stream->relations, frame->relation_id, error) != QBR_OK)
        return error->status;
    if (!relation->table)
        return QBR_OK;
    if (frame->is_incomplete || relation->lacks_input) {
        record_gap(stream, relation->table);
        return QBR_OK;
    }
    if (relation->format->has_obsolete_key)
        record_gap(stream, relation->table);
    if ((operation != 'c' && frame->old_cells.count != relation->column_count) ||
        (operation != 'd' && frame->new_cells.count != relation->column_count))
        return fail_malformed(error);
    wal_event event = {.operation = operation,
                       .needs_evaluation = relation->evaluated_state->query != nullptr,
                       .transaction = stream->transaction,
                       .number = stream->change_count,
                       .relation = relation};
    if (operation != 'c')
        event.old_cells = copy_cells(relation, &frame->old_cells, stream->arenas);
    if (operation != 'd')
        event.new_cells = copy_cells(relation, &frame->new_cells, stream->arenas);
    QB_VECTOR_ADD(&stream->events, event);
    return QBR_OK;
}

static bool truncates_every_leaf(const pgoutput_frame *frame, const wal_table *table)
{
    size_t leaf_count = 0;
    for (size_t i = 0; i < frame->ids.count; i++)
        leaf_count += wal_find_leaf(&table->state, frame->ids.items[i]) ? 1 : 0;
    return leaf_count == table->state.leaves.count;
}

/* No message can express the truncation of only some partitions, so that is a gap. */
static qbr_status add_truncations(wal_stream *stream, qbr_error *error)
{
    const pgoutput_frame *frame = &stream->frame;
    const wal_table *whole_table = nullptr;
    for (size_t i = 0; i < frame->ids.count; i++) {
        wal_relation *relation = nullptr;
        if (++stream->change_count <= stream->skip_count)
            continue;
        if (wal_get_relation(&relation, &stream->relations, frame->ids.items[i], error) != QBR_OK)
            return error->status;
        wal_table *table = relation->table;
        if (!table)
            continue;
        if (table != whole_table && !truncates_every_leaf(frame, table)) {
            record_gap(stream, table);
            continue;
        }
        whole_table = table;
        if (relation->id == table->state.leaves.items[0].id)
            QB_VECTOR_ADD(&stream->events, (wal_event){.operation = 't',
                                                       .transaction = stream->transaction,
                                                       .number = stream->change_count,
                                                       .relation = relation});
    }
    return QBR_OK;
}

static qbr_status handle_frame(wal_stream *stream, qb_span bytes, qbr_error *error)
{
    if (!pgoutput_parse(&stream->frame, bytes))
        return fail_malformed(error);
    switch (stream->frame.type) {
    case PGOUTPUT_KEEPALIVE:
        return handle_keepalive(stream, error);
    case PGOUTPUT_BEGIN:
        return begin_transaction(stream, error);
    case PGOUTPUT_COMMIT:
        add_advance(stream, stream->frame.lsn);
        return QBR_OK;
    case PGOUTPUT_RELATION:
        return wal_define_relation(&stream->relations, &stream->frame, error);
    case PGOUTPUT_INSERT:
        return add_change(stream, 'c', error);
    case PGOUTPUT_UPDATE:
        return add_change(stream, 'u', error);
    case PGOUTPUT_DELETE:
        return add_change(stream, 'd', error);
    case PGOUTPUT_TRUNCATE:
        return add_truncations(stream, error);
    default:
        return QBR_OK;
    }
}

static qb_span *move_row(const qb_span *cells, size_t count, qb_arena *arena)
{
    qb_span *copy = cells ? qb_arena_alloc_array(arena, count, sizeof *copy) : nullptr;
    for (size_t i = 0; copy && i < count; i++)
        copy[i] = qb_arena_copy(arena, cells[i]);
    return copy;
}

/* Frees every event but the first unhandled one. */
static void discard_events(wal_stream *stream)
{
    qb_arena previous = stream->arenas[0];
    stream->arenas[0] = stream->arenas[1];
    const bool has_event = stream->next_event < stream->events.count;
    if (has_event) {
        wal_event event = stream->events.items[stream->next_event];
        const size_t count = event.relation->format->cell_count;
        event.old_cells = move_row(event.old_cells, count, stream->arenas);
        event.new_cells = move_row(event.new_cells, count, stream->arenas);
        stream->events.items[0] = event;
    }
    qb_arena_clear(&previous);
    stream->arenas[1] = previous;
    stream->events.count = has_event ? 1 : 0;
    stream->next_event = 0;
}

qbr_status wal_stream_read(wal_stream *stream, uint64_t stop_lsn, bool *is_drained,
                           qbr_error *error)
{
    size_t byte_count = 0;
    discard_events(stream);
    *is_drained = false;
    while (stream->events.count < MAX_EVENTS && byte_count < MAX_EVENT_BYTES) {
        qb_span bytes;
        if (pg_replication_read(stream->connection, &bytes, error) != QBR_OK)
            return classify_failure(stream, error);
        if ((*is_drained = !bytes.data))
            break;
        byte_count += bytes.size;
        if (handle_frame(stream, bytes, error) != QBR_OK)
            return error->status;
        if (stream->received_lsn >= stop_lsn && stream->transaction.commit_lsn == 0)
            break;
    }
    if (byte_count > 0) {
        stream->received_at = qb_monotonic_ms();
        stream->probe_at = 0;
    }
    return stream->events.failed || stream->arenas[0].failed ? qb_fail_memory(error) : QBR_OK;
}

static qbr_status write_feedback(wal_stream *stream, bool needs_reply, qbr_error *error)
{
    char frame[PGOUTPUT_FEEDBACK_SIZE];
    /* Until the start has been verified, a confirmation would hide a divergence from the next run.
     */
    if (!stream->expects_last)
        stream->confirmed_lsn = stream->durable_lsn;
    stream->feedback_at = qb_monotonic_ms();
    pgoutput_write_feedback(frame, stream->confirmed_lsn, qb_realtime_ms(), needs_reply);
    return pg_replication_write(stream->connection, (qb_span){frame, sizeof frame}, error);
}

qbr_status wal_stream_send_feedback(wal_stream *stream, bool needs_position, qbr_error *error)
{
    const int64_t now = qb_monotonic_ms();
    const bool has_news = needs_position || stream->durable_lsn != stream->confirmed_lsn;
    if (now - stream->feedback_at <
        (has_news ? MIN_FEEDBACK_INTERVAL_MS : MAX_FEEDBACK_INTERVAL_MS))
        return QBR_OK;
    if (stream->probe_at != 0 && now - stream->probe_at > REPLY_TIMEOUT_MS)
        return qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_DISCONNECTED,
                          "the replication stream has had no reply for %d ms", REPLY_TIMEOUT_MS);
    const bool is_silent = now - stream->received_at > PROBE_AFTER_MS;
    if (is_silent && stream->probe_at == 0)
        stream->probe_at = now;
    return write_feedback(stream, needs_position || is_silent, error);
}

void wal_stream_end(wal_stream *stream)
{
    qbr_error ignored; /* The next run confirms the position. */
    if (stream->is_started && !stream->has_diverged &&
        write_feedback(stream, false, &ignored) == QBR_OK)
        pg_replication_end(stream->connection);
}

void wal_stream_close(wal_stream *stream)
{
    pg_replication_close(stream->connection);
    wal_relations_free(&stream->relations);
    pgoutput_free(&stream->frame);
    QB_VECTOR_FREE(&stream->events);
    qb_arena_free(&stream->arenas[0]);
    qb_arena_free(&stream->arenas[1]);
    *stream = (wal_stream){0};
}

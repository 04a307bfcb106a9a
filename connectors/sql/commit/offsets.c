#include "sql/commit/offsets.h"

#include "format/percent.h"
#include "sql/commit/identity.h"
#include "sql/core/system_table.h"
#include "sql/core/table.h"

#include <inttypes.h>

#define FORMAT "1"

enum {
    MAX_DESCRIPTION_LENGTH = 600
};

static const sql_system_table OFFSETS = {SQL_OFFSET_TABLE, "offset.sql",
                                         .ignores_search_path = true, .is_updated = true};

typedef struct offset_reader {
    const qb_stream *stream;
    qb_offset *offsets;
    bool has_row;
    char unknown_format[24]; /* Empty unless a row has another format. */
} offset_reader;

static uint64_t hash_text(const char *text, uint64_t seed)
{
    return qb_span_hash(qb_span_from_text(text ? text : ""), seed);
}

/* The id of the marker table, if there is one, moves to another server with its database. */
static const char *get_origin(const sql_session *session)
{
    const xa_locator *locator = &session->resource.locator;
    return locator->identity && locator->role == XA_LAST_RESOURCE
               ? locator->identity + strlen(session->identity)
               : session->identity;
}

qbr_status sql_offsets_open(sql_offsets *out, sql_session *session, const char *schema,
                            const char *destination, bool is_dry_run, qbr_error *error)
{
    sql_identity instance_id;
    if (sql_read_instance_id(session, &instance_id, error) != QBR_OK)
        return error->status;
    const uint64_t origin_hash = hash_text(schema, hash_text(get_origin(session), 0));
    *out = (sql_offsets){.schema = schema ? qb_arena_copy_text(&session->arena, schema) : nullptr,
                         .destination = qb_arena_copy_text(&session->arena, destination),
                         .location_hash =
                             hash_text(instance_id.text, hash_text(session->identity, origin_hash)),
                         .origin_hash = origin_hash};
    const qbr_status status =
        sql_system_table_find(session, &OFFSETS, schema, !is_dry_run, &out->table, error);
    if (session->arena.failed)
        return qb_fail_memory(error);
    return status != QBR_OK && is_dry_run && error->cause == QBR_CAUSE_NOT_FOUND ? QBR_OK : status;
}

static bool on_offset_row(void *context, const qb_span *cells, size_t count)
{
    offset_reader *reader = context;
    int64_t partition = 0;
    qb_offset offset;
    reader->has_row = true;
    if (count == 5 && !qb_span_equal_text(cells[0], FORMAT))
        memcpy(reader->unknown_format, cells[0].data,
               qb_min(cells[0].size, sizeof reader->unknown_format - 1));
    if (count == 5 && qb_span_to_int(cells[1], &partition) && partition >= 0 &&
        partition < reader->stream->partition_count && qb_span_to_int(cells[2], &offset.next) &&
        qb_span_to_int(cells[3], &offset.last_record) &&
        qb_span_to_int(cells[4], &offset.last_hash))
        reader->offsets[partition] = offset;
    return true;
}

static qbr_status fail_statement(const sql_offsets *offsets, qbr_error *error)
{
    qb_error_add_prefix(error, "cannot use table %s", offsets->table);
    return error->status == QBR_ITEM ? qb_error_set_status(error, QBR_FAILED) : error->status;
}

/* Percent coding makes the text a valid literal in every dialect and character set. */
static void add_description(qb_buffer *out, const qb_stream *stream, const char *destination)
{
    const size_t start = out->size;
    qb_percent_encode(out, stream->name, " /=\"", QB_PERCENT_MIXED_CASE);
    if (!stream->is_shared) {
        qb_buffer_add_text(out, " to ");
        qb_percent_encode(out, destination, " \"`()", QB_PERCENT_MIXED_CASE);
    }
    out->size = qb_min(out->size, start + MAX_DESCRIPTION_LENGTH);
}

/* Sets @p is_missing if there is no table @p name. An apply's name is in parentheses. */
static qbr_status find_table(const sql_offsets *offsets, sql_session *session, const char *name,
                             bool *is_missing, qbr_error *error)
{
    sql_table table = {0};
    qb_buffer full_name = {0};
    if (*name == '(')
        return QBR_OK;
    if (offsets->schema)
        qb_buffer_printf(&full_name, "%s.", offsets->schema);
    (void)qb_percent_decode(&full_name, qb_span_from_text(name));
    qb_buffer_add_char(&full_name, '\0');
    const qbr_status status = full_name.failed
                                  ? qb_fail_memory(error)
                                  : sql_table_find(session, full_name.data, &table, error);
    *is_missing = status == QBR_FAILED && error->cause == QBR_CAUSE_NOT_FOUND;
    sql_table_free(&table);
    qb_buffer_free(&full_name);
    return status == QBR_FAILED ? QBR_OK : status;
}

/* A table that has been renamed would otherwise get each of its records again. */
static qbr_status check_not_renamed(const sql_offsets *offsets, sql_session *session,
                                    const qb_stream *stream, qbr_error *error)
{
    qb_arena arena = {0};
    sql_rows rows = {.arena = &arena};
    qb_buffer description = {0};
    bool is_missing = false;
    add_description(&description, stream, "");
    const size_t prefix_size = description.size;
    description.size = 0;
    add_description(&description, stream, offsets->destination);
    qbr_status status =
        description.failed
            ? qb_fail_memory(error)
            : sql_fetch_rows(session, "SELECT DISTINCT stream, description FROM {table}",
                             SQL_VARS({"table", offsets->table}), &rows, error);
    for (size_t i = 0; status == QBR_OK && i < rows.count; i++) {
        const char *text = sql_get_cell(&rows, i, 1);
        if (text && strlen(text) < MAX_DESCRIPTION_LENGTH &&
            strncmp(text, description.data, prefix_size) == 0)
            status = find_table(offsets, session, text + prefix_size, &is_missing, error);
        if (!is_missing)
            continue;
        status = qb_fail(error, QBR_FAILED,
                         "table %s has taken from this topic, and no longer exists; if it is now "
                         "%s, that table would get its records again",
                         text + prefix_size, offsets->destination);
        qb_error_set_hint(
            error,
            "if it was dropped, delete its rows of %s; if it was renamed, run: UPDATE %s SET "
            "stream = %" PRId64 ", description = '%.*s' WHERE stream = %s",
            offsets->table, offsets->table, qb_stream_make_key(stream, offsets->destination),
            (int)description.size, description.data, sql_get_cell(&rows, i, 0));
    }
    QB_VECTOR_FREE(&rows.cells);
    qb_arena_free(&arena);
    qb_buffer_free(&description);
    return status;
}

qbr_status sql_offsets_read(const sql_offsets *offsets, sql_session *session,
                            const qb_stream *stream, qb_stored_offsets *out, qbr_error *error)
{
    offset_reader reader = {.stream = stream, .offsets = out->offsets};
    out->destination = offsets->destination;
    out->location_hash = offsets->location_hash;
    out->origin_hash = offsets->origin_hash;
    if (!offsets->table)
        return QBR_OK;
    sql_builder_reset(&session->builder, session->connection);
    qb_buffer_printf(&session->builder.text,
                     "SELECT row_format, partition_number, next_offset, last_record, last_hash"
                     " FROM %s WHERE stream = %" PRId64,
                     offsets->table, qb_stream_make_key(stream, offsets->destination));
    if (sql_run_builder(session, &session->builder,
                        &(sql_statement){.on_row = on_offset_row, .context = &reader},
                        error) != QBR_OK)
        return fail_statement(offsets, error);
    if (reader.unknown_format[0])
        return sql_system_table_fail_format(
            offsets->table, qb_span_from_text(reader.unknown_format), FORMAT, error);
    return reader.has_row || stream->is_shared ? QBR_OK
                                               : check_not_renamed(offsets, session, stream, error);
}

static void format_change(qb_buffer *out, const sql_offsets *offsets, const qb_stream *stream,
                          const qb_offset_change *change)
{
    const int64_t key = qb_stream_make_key(stream, offsets->destination);
    const qb_offset *offset = &change->offset;
    if (change->expected_next != QB_NO_OFFSET) {
        qb_buffer_printf(out,
                         "UPDATE %s SET next_offset = %" PRId64 ", last_record = %" PRId64
                         ", last_hash = %" PRId64 " WHERE stream = %" PRId64
                         " AND partition_number = %" PRId32 " AND next_offset = %" PRId64,
                         offsets->table, offset->next, offset->last_record, offset->last_hash, key,
                         change->partition, change->expected_next);
        return;
    }
    qb_buffer_printf(
        out,
        "INSERT INTO %s (stream, partition_number, next_offset, last_record, last_hash,"
        " row_format, description) VALUES (%" PRId64 ", %" PRId32 ", %" PRId64 ", %" PRId64
        ", %" PRId64 ", " FORMAT ", '",
        offsets->table, key, change->partition, offset->next, offset->last_record,
        offset->last_hash);
    add_description(out, stream, offsets->destination);
    qb_buffer_add_text(out, "')");
}

/* A competing job's statement waits for this transaction, and then finds another offset, or a row
 * with its key. */
qbr_status sql_offsets_write(const sql_offsets *offsets, sql_session *session,
                             const qb_offset_update *update, qbr_error *error)
{
    for (size_t i = 0; i < update->count; i++) {
        const qb_offset_change *change = &update->changes[i];
        const bool is_new = change->expected_next == QB_NO_OFFSET;
        sql_statement statement = {
            .effect = sql_expect_exactly(is_new ? SQL_INSERT_ROWS : SQL_UPDATE_ROWS, 1)};
        sql_builder_reset(&session->builder, session->connection);
        format_change(&session->builder.text, offsets, update->stream, change);
        const qbr_status status = sql_run_builder(session, &session->builder, &statement, error);
        if (status == QBR_ITEM)
            return qb_fail_stale_offset(change, error);
        if (status != QBR_OK)
            return fail_statement(offsets, error);
    }
    return QBR_OK;
}

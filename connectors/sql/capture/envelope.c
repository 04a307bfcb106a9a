#include "sql/capture/envelope.h"

#include "base/utf8.h"
#include "format/json.h"
#include "message/change.h"
#include "message/group.h"
#include "message/selector.h"
#include "sql/capture/column_ids.h"
#include "sql/capture/key_spelling.h"
#include "sql/capture/record.h"
#include "sql/capture/sent_definition.h"
#include "sql/core/encoding.h"
#include "sql/replica/binding.h"
#include "sql/replica/schema_headers.h"

static size_t find_column(const sync_layout *layout, qb_span name)
{
    size_t index = 0;
    while (index < layout->column_count && !qb_span_equal(layout->columns[index].name, name))
        index++;
    return index;
}

/* Appends the column for @p entry to @p out. An entry of a column set is a name, a space and a
 * type. */
static qbr_status add_layout_column(sync_envelopes *envelopes, const sync_layout *original,
                                    const qb_span *original_entries, qb_span entry,
                                    sync_layout *out, qbr_error *error)
{
    qb_arena *arena = &envelopes->arena;
    const char *space = memrchr(entry.data, ' ', entry.size);
    const qb_span name = {entry.data, space ? (size_t)(space - entry.data) : 0};
    const size_t original_index = find_column(original, name);
    const char *kind = nullptr;
    if (original_index < original->column_count &&
        qb_span_equal(original_entries[original_index], entry)) {
        out->is_money[out->column_count] = original->is_money[original_index];
        out->columns[out->column_count++] = original->columns[original_index];
        return QBR_OK;
    }
    const qbr_status status = sync_read_cell(
        envelopes->log, sql_get_dialect_file(envelopes->log->session->dialect, "sync/kind.sql"),
        SQL_VARS({"type", qb_arena_copy(arena, qb_span_skip(entry, name.size)).data}), &kind, arena,
        error);
    out->columns[out->column_count++] =
        (qb_column){.name = name, .kind = qb_kind_parse(qb_span_from_text(kind))};
    return status;
}

/* Replaces the columns of @p layout with those in @p column_set. Needed for a row of a partition,
 * or a row logged before the change of its table was detected. */
static qbr_status apply_column_set(sync_envelopes *envelopes, sync_layout *layout,
                                   qb_span column_set, qbr_error *error)
{
    qb_arena *arena = &envelopes->arena;
    const sync_layout original = *layout;
    qb_span_vector entries = {0};
    qb_span_vector original_entries = {0};
    qbr_status status = QBR_OK;
    if (!record_read(column_set, &entries, arena) ||
        !record_read(original.column_set, &original_entries, arena) ||
        original_entries.count != original.column_count)
        status = qb_fail(error, QBR_ITEM, "the change's column list is damaged");
    const size_t count = entries.count;
    layout->column_count = 0;
    layout->columns = qb_arena_alloc_array(arena, count, sizeof *layout->columns);
    layout->is_money = qb_arena_alloc_array(arena, count, sizeof *layout->is_money);
    for (size_t i = 0; i < count && status == QBR_OK && !arena->failed; i++)
        status = add_layout_column(envelopes, &original, original_entries.items, entries.items[i],
                                   layout, error);
    /* A renamed key column keeps its index. */
    for (size_t i = 0; i < original.key_count && status == QBR_OK && !arena->failed; i++) {
        const size_t index = find_column(layout, original.columns[original.key[i]].name);
        layout->key[i] = index < count ? index : qb_min(original.key[i], count - 1);
        /* If the column was dropped instead, the one at that index may be one that is not sent. */
        if (index == count && original.sent_columns.data &&
            find_column(&original, layout->columns[layout->key[i]].name) < original.column_count)
            layout->key_count = 0;
    }
    QB_VECTOR_FREE(&entries);
    QB_VECTOR_FREE(&original_entries);
    return arena->failed ? qb_fail_memory(error) : status;
}

qbr_status sync_check_subject(const sync_log *log, sync_table *source, qbr_error *error)
{
    sql_table *table = &source->table;
    qb_column *columns = qb_arena_alloc_array(&table->arena, table->column_count, sizeof *columns);
    size_t count = 0;
    if (!columns)
        return qb_fail_memory(error);
    for (size_t i = 0; i < table->column_count; i++)
        if (!source->sent_columns || record_contains(qb_span_from_text(source->sent_columns),
                                                     table->columns[i].name, &table->arena))
            columns[count++] = table->columns[i];
    qb_row_writer *writer = nullptr;
    const qbr_status status =
        qb_row_writer_open(&writer, columns, count, count, log->options.subject, nullptr, error);
    qb_row_writer_free(writer);
    if (status != QBR_OK)
        error->cause = QBR_CAUSE_OTHER; /* QBR_CAUSE_NOT_FOUND is for a missing table. */
    if (status != QBR_OK && source->sent_columns)
        qb_error_set_hint(error, "--subject can use only the columns in --columns");
    return status;
}

static qbr_status open_writers(sync_envelopes *envelopes, sync_format *format, qbr_error *error)
{
    const sync_layout *layout = &format->layout;
    qb_arena *arena = &envelopes->arena;
    qb_buffer *text = &envelopes->body;
    qb_column *key = qb_arena_alloc_array(arena, layout->key_count, sizeof *key);
    format->key_cells = qb_arena_alloc_array(arena, layout->key_count, sizeof *format->key_cells);
    text->size = 0;
    qb_buffer_printf(text, ",\"source\":{\"connector\":\"%s\",\"schema\":",
                     envelopes->log->session->dialect->name);
    qb_json_add_text(text, layout->schema);
    qb_buffer_add_text(text, ",\"table\":");
    qb_json_add_text(text, layout->table);
    qb_buffer_printf(text, ",\"database_id\":\"%s\"", envelopes->database_id.text);
    for (size_t i = 0; i < layout->key_count; i++) {
        if (!layout->collations[i].data)
            continue;
        qb_buffer_add_char(text, ',');
        qb_json_add_text(text, qb_arena_join(arena, qb_span_from_text("collation."),
                                             layout->columns[layout->key[i]].name));
        qb_buffer_add_char(text, ':');
        qb_json_add_text(text, layout->collations[i]);
    }
    format->source = qb_arena_copy(arena, qb_buffer_get_span(text));
    text->size = 0;
    qb_buffer_printf(text, "%.*s%s%.*s", QB_SPAN_ARGS(layout->schema),
                     layout->schema.size > 0 ? "." : "", QB_SPAN_ARGS(layout->table));
    format->group = qb_group_copy_to_arena(qb_buffer_get_span(text), arena);
    if (arena->failed || text->failed)
        return qb_fail_memory(error);
    for (size_t i = 0; i < layout->key_count; i++)
        key[i] = layout->columns[layout->key[i]];
    for (size_t i = 0; i < layout->column_count; i++)
        format->has_json |= layout->columns[i].kind == QB_JSON;
    if (qb_row_writer_open(&format->key_writer, key, layout->key_count, layout->key_count, "",
                           nullptr, error) != QBR_OK)
        return error->status;
    return qb_row_writer_open(
        &format->row_writer, layout->columns, layout->column_count, layout->column_count,
        envelopes->log->options.subject ? envelopes->log->options.subject : "", nullptr, error);
}

/* Whether the column @p name of a change with the layout @p original is sent under @p latest. If
 * only @p latest selects the name, it may have been the name of a column that is excluded. */
static bool is_column_sent(const sync_layout *original, const sync_layout *latest, qb_span name,
                           qb_arena *arena)
{
    if (!latest->sent_columns.data)
        return true;
    if (!record_contains(latest->sent_columns, name, arena))
        return false;
    if (!original->sent_columns.data || record_contains(original->sent_columns, name, arena))
        return true;
    const sync_column_ids ids = sync_parse_column_ids(original->column_ids, arena);
    const size_t index = sync_find_column_id(ids, name);
    return index < ids.count &&
           !sync_is_column_replaced(ids, index, sync_parse_column_ids(latest->column_ids, arena));
}

/* Removes the columns that @p latest does not select from `format->layout`. A key column stays,
 * since an earlier definition can have another key. */
static qbr_status select_columns(sync_envelopes *envelopes, sync_format *format,
                                 const sync_layout *latest, qbr_error *error)
{
    qb_arena *arena = &envelopes->arena;
    sync_layout *layout = &format->layout;
    format->cell_count = layout->column_count;
    format->cell_indexes = qb_arena_alloc_array(arena, format->cell_count, sizeof(size_t));
    layout->column_count = 0;
    for (size_t i = 0; i < format->cell_count && !arena->failed; i++) {
        bool is_sent = is_column_sent(layout, latest, layout->columns[i].name, &envelopes->scratch);
        for (size_t k = 0; k < layout->key_count; k++) {
            if (layout->key[k] == i) {
                layout->key[k] = layout->column_count;
                is_sent = true;
            }
        }
        if (!is_sent)
            continue;
        format->cell_indexes[layout->column_count] = i;
        layout->is_money[layout->column_count] = layout->is_money[i];
        layout->columns[layout->column_count++] = layout->columns[i];
    }
    return arena->failed || envelopes->scratch.failed ? qb_fail_memory(error) : QBR_OK;
}

sync_format *sync_find_format(const sync_envelopes *envelopes, qb_span id, qb_span column_set)
{
    sync_format *format = envelopes->formats;
    while (format &&
           !(qb_span_equal(format->id, id) && qb_span_equal(format->column_set, column_set)))
        format = format->next;
    return format;
}

qbr_status sync_add_format(sync_format **out, sync_envelopes *envelopes, qb_span id,
                           const char *definition, const char *latest_definition,
                           qb_span column_set, qbr_error *error)
{
    qb_arena *arena = &envelopes->arena;
    if (!envelopes->database_id.text[0] &&
        sql_read_database_id(envelopes->log->session, true, &envelopes->database_id, error) !=
            QBR_OK) {
        envelopes->database_id = (sql_identity){0};
        return error->status;
    }
    sync_format *format = qb_arena_alloc_array(arena, 1, sizeof *format);
    sync_layout latest = {0};
    if (!format)
        return qb_fail_memory(error);
    format->id = qb_arena_copy(arena, id);
    format->column_set = qb_arena_copy(arena, column_set);
    if (sync_read_layout(&latest, latest_definition, &envelopes->scratch, error) != QBR_OK ||
        sync_read_layout(&format->layout, definition, arena, error) != QBR_OK ||
        (column_set.data &&
         apply_column_set(envelopes, &format->layout, format->column_set, error) != QBR_OK) ||
        select_columns(envelopes, format, &latest, error) != QBR_OK ||
        sync_define_layout(&format->definition, envelopes->log, &format->layout, format->column_set,
                           arena, error) != QBR_OK ||
        open_writers(envelopes, format, error) != QBR_OK) {
        qb_row_writer_free(format->key_writer);
        return error->status;
    }
    format->checked_ids = format->layout.column_ids;
    format->next = envelopes->formats;
    *out = envelopes->formats = format;
    return QBR_OK;
}

/* Converts a money value to a decimal number. Every locale prints all @p scale decimal places. */
static qb_span normalize_money(qb_span cell, int64_t scale, qb_arena *arena)
{
    char *decimal = qb_arena_alloc(arena, cell.size + 2);
    size_t size = 0;
    if (!decimal)
        return cell;
    if (qb_span_contains(cell, '-') || qb_span_contains(cell, '('))
        decimal[size++] = '-';
    for (size_t i = 0; i < cell.size; i++)
        if (cell.data[i] >= '0' && cell.data[i] <= '9')
            decimal[size++] = cell.data[i];
    if (scale <= 0 || (size_t)scale >= size)
        return (qb_span){decimal, size};
    char *point = decimal + size - scale;
    memmove(point + 1, point, (size_t)scale);
    *point = '.';
    return (qb_span){decimal, size + 1};
}

/* The old or the new row of a change. Its spans are in the scratch arena, or in a writer. */
typedef struct row_image {
    bool exists;
    qb_message row;         /* The body is "no value" if the row cannot be written as JSON. */
    qb_message key;         /* Like `row`. */
    const char *error_text; /* Why the row cannot be written, or nullptr. */
} row_image;

/* Leaves the body of @p out as "no value" on failure. */
static qbr_status write_cells(sync_envelopes *envelopes, const sync_format *format,
                              qb_row_writer *writer, const qb_span *cells, qb_message *out,
                              qbr_error *error)
{
    qbr_status status = qb_row_write(writer, cells, out, &envelopes->scratch, error);
    /* The writer validates strings, but copies a JSON value verbatim. */
    if (status == QBR_OK && format->has_json && !qb_utf8_is_valid(out->body))
        status = qb_fail(error, QBR_ITEM, "the row holds text that is not UTF-8");
    if (status != QBR_OK)
        out->body = (qb_span){0};
    return status;
}

/* Records why the row in @p cells cannot be written, and writes its subject with NULL in place of
 * the invalid cells. @p error is the writer's item error. */
static qbr_status handle_invalid_row(sync_envelopes *envelopes, const sync_format *format,
                                     qb_span *cells, row_image *image, qbr_error *error)
{
    const sync_layout *layout = &format->layout;
    (void)sql_check_utf8(layout->columns, cells, layout->column_count, error);
    image->error_text = qb_arena_copy_text(&envelopes->scratch, error->message);
    for (size_t i = 0; i < layout->column_count; i++)
        if (!sql_cell_is_utf8(&layout->columns[i], cells[i]))
            cells[i] = (qb_span){0};
    const qbr_status status =
        write_cells(envelopes, format, format->row_writer, cells, &image->row, error);
    image->row.body = (qb_span){0};
    return status == QBR_ITEM ? QBR_OK : status;
}

/* Writes @p row, which may be nullptr, and its key. */
static qbr_status write_image(sync_envelopes *envelopes, const sync_format *format,
                              const qb_span *row, row_image *image, qbr_error *error)
{
    const sync_layout *layout = &format->layout;
    *image = (row_image){.exists = row != nullptr};
    if (!row)
        return QBR_OK;
    qb_span *cells = qb_arena_alloc_array(&envelopes->scratch, layout->column_count, sizeof *cells);
    if (!cells)
        return qb_fail_memory(error);
    for (size_t i = 0; i < layout->column_count; i++) {
        cells[i] = row[format->cell_indexes[i]];
        if (layout->is_money[i] && cells[i].data)
            cells[i] = normalize_money(cells[i], layout->columns[i].scale, &envelopes->scratch);
    }
    for (size_t i = 0; i < layout->key_count; i++)
        format->key_cells[i] = cells[layout->key[i]];
    qbr_status status =
        write_cells(envelopes, format, format->row_writer, cells, &image->row, error);
    if (status == QBR_ITEM)
        status = handle_invalid_row(envelopes, format, cells, image, error);
    if (status == QBR_OK)
        status = write_cells(envelopes, format, format->key_writer, format->key_cells, &image->key,
                             error);
    return status == QBR_ITEM && image->error_text ? QBR_OK : status;
}

static void add_member(qb_buffer *body, const char *prefix, qb_span value)
{
    qb_buffer_add_text(body, prefix);
    qb_buffer_add_span(body, value.data ? value : qb_span_from_text("null"));
}

/* Appends the `source` member, and closes the envelope. */
static void add_source(qb_buffer *body, const sync_format *format, const sync_change *change)
{
    add_member(body, "", format->source);
    if (format->has_obsolete_key && !qb_span_equal_text(change->operation, "t"))
        qb_buffer_add_text(body, ",\"" QB_OBSOLETE_KEY_MEMBER "\":true");
    add_member(body, ",\"lineage\":", format->lineage);
    add_member(body, ",\"sequence\":", change->sequence);
    add_member(body, ",\"ts_ms\":", change->time_ms);
    qb_buffer_add_span(body, change->transaction);
    qb_buffer_add_text(body, "}}");
}

static qb_span copy_buffer(const qb_buffer *buffer, qb_arena *arena)
{
    arena->failed |= buffer->failed;
    return qb_arena_copy(arena, qb_buffer_get_span(buffer));
}

/* The parts of the change message for one change. */
typedef struct change_parts {
    qb_span operation; /* "No value" if nothing is sent. */
    qb_span key;
    qb_span previous_key; /* "No value" unless an update changes the key. */
    qb_message before;
    qb_message after;
    qb_span subject;
} change_parts;

/* A replica holds the last valid row of each valid key. So an invalid old row is sent as its key
 * only, or omitted if the key is invalid too. An invalid new row produces only a delete of the old
 * key, if the key changed. */
static change_parts select_parts(qb_span operation, const row_image *old_row,
                                 const row_image *new_row)
{
    const row_image *latest = new_row->exists && !new_row->error_text ? new_row : old_row;
    change_parts parts = {.operation = operation,
                          .key = latest->key.body,
                          .before = old_row->error_text ? old_row->key : old_row->row,
                          .subject = latest->row.subject};
    const bool has_old_key = parts.before.body.data != nullptr;
    if (new_row->error_text) {
        const bool is_key_unchanged = has_old_key && new_row->key.body.data &&
                                      qb_span_equal(old_row->key.body, new_row->key.body) &&
                                      qb_span_equal(old_row->key.headers, new_row->key.headers);
        parts.operation = has_old_key && !is_key_unchanged ? qb_span_from_text("d") : (qb_span){0};
        return parts;
    }
    parts.after = new_row->row;
    if (old_row->key.body.data && !qb_span_equal(old_row->key.body, parts.key))
        parts.previous_key = old_row->key.body;
    if (old_row->exists && !has_old_key)
        parts.operation = new_row->exists ? qb_span_from_text("c") : (qb_span){0};
    return parts;
}

static qb_span make_group(sync_envelopes *envelopes, const sync_format *format, qb_span key,
                          qb_arena *arena)
{
    qb_buffer *text = &envelopes->body;
    qb_buffer_clear(text);
    qb_buffer_add_span(text, format->group);
    if (key.data)
        add_member(text, QB_GROUP_KEY_SEPARATOR, key);
    arena->failed |= text->failed;
    return qb_group_copy_to_arena(qb_buffer_get_span(text), arena);
}

/* Returns "no value" if the change needs no second group. */
static qb_span make_previous_group(sync_envelopes *envelopes, const sync_format *format,
                                   const change_parts *parts)
{
    qb_arena *scratch = &envelopes->scratch;
    const qb_span previous_key = parts->previous_key;
    const bool adds_or_removes_key = previous_key.data ||
                                     qb_span_equal_text(parts->operation, "c") ||
                                     qb_span_equal_text(parts->operation, "d");
    if (adds_or_removes_key &&
        (sync_key_is_ambiguous(&format->layout, parts->key, scratch) ||
         (previous_key.data && sync_key_is_ambiguous(&format->layout, previous_key, scratch))))
        return format->group;
    return previous_key.data ? make_group(envelopes, format, previous_key, scratch) : (qb_span){0};
}

static void write_change(sync_envelopes *envelopes, sync_format *format, const sync_change *change,
                         const change_parts *parts, qb_message *message, qb_arena *arena)
{
    qb_buffer *text = &envelopes->body;
    qb_buffer_clear(text);
    add_member(text, "{\"op\":\"", parts->operation);
    add_member(text, "\",\"key\":", parts->key);
    add_member(text, ",\"before\":", parts->before.body);
    add_member(text, ",\"after\":", parts->after.body);
    add_source(text, format, change);
    message->body = copy_buffer(text, arena);
    message->content_type = qb_span_from_text(QB_JSON_TYPE);
    message->subject = envelopes->log->options.subject && parts->subject.data
                           ? qb_arena_copy(arena, parts->subject)
                           : format->layout.table;
    message->group = make_group(envelopes, format, parts->key, arena);
    const qb_span previous_group = make_previous_group(envelopes, format, parts);

    const qb_span headers = parts->after.body.data ? parts->after.headers : parts->before.headers;
    qb_buffer_clear(text);
    qb_buffer_add_span(text, headers);
    if (parts->before.body.data && !qb_span_equal(parts->before.headers, headers))
        qb_change_add_before_headers(text, parts->before.headers);
    if (envelopes->log->options.subject && qb_span_equal_text(parts->operation, "t"))
        qb_headers_add(text, qb_span_from_text(QB_SUBJECT_TEMPLATE_HEADER),
                       qb_span_from_text(envelopes->log->options.subject));
    if (previous_group.data)
        qb_headers_add(text, qb_span_from_text(QB_PREVIOUS_GROUP_HEADER), previous_group);
    const sync_header_limits *limits = envelopes->log->options.header_limits;
    if (limits && limits->repeats_definition && format->definition.data)
        qb_headers_add(text, qb_span_from_text(SQL_DEFINITION_HEADER), format->definition);
    if (text->size > 0)
        message->headers = copy_buffer(text, arena);
    const bool is_truncation = qb_span_equal_text(parts->operation, "t");
    if (format->definition.data && !format->has_obsolete_key &&
        (is_truncation || !format->is_in_batch))
        QB_VECTOR_ADD(&envelopes->first_messages,
                      (sync_first_message){message->id, format->definition, is_truncation});
    format->is_in_batch = true;
}

/* The body is not a change, and there is no origin header, so that a requeue cannot apply the dead
 * letter after later changes of its row. */
static void write_dead_letter(sync_envelopes *envelopes, const sync_format *format,
                              const sync_change *change, const row_image *image,
                              qb_message *dead_letter, qb_arena *arena)
{
    qb_buffer *text = &envelopes->body;
    const qb_span *row = change->new_cells ? change->new_cells : change->old_cells;
    qb_buffer_clear(text);
    for (size_t i = 0; row && i < format->layout.column_count; i++)
        record_add(text, row[format->cell_indexes[i]]);
    const qb_span record = copy_buffer(text, &envelopes->scratch);
    qb_buffer_clear(text);
    add_member(text, "{\"unsent_op\":\"", change->operation);
    add_member(text, "\",\"key\":", image->key.body);
    qb_buffer_add_text(text, ",\"record\":");
    qb_json_add_text(text, sql_make_printable(record, &envelopes->scratch));
    add_source(text, format, change);
    dead_letter->body = copy_buffer(text, arena);
    dead_letter->content_type = qb_span_from_text(QB_JSON_TYPE);
    dead_letter->subject = format->layout.table;

    qbr_error reason;
    qb_error_set(&reason, QBR_CAUSE_OTHER, "%s", image->error_text);
    if (image->key.body.data)
        qb_error_add_prefix(&reason, "key %.*s", QB_SPAN_ARGS(image->key.body));
    qb_error_add_prefix(&reason, "table \"%.*s\"", QB_SPAN_ARGS(format->layout.table));
    qb_buffer_clear(text);
    qb_headers_add(text, qb_span_from_text(QB_DEAD_REASON), qb_span_from_text(reason.message));
    dead_letter->headers = copy_buffer(text, arena);
}

void sync_begin_batch(sync_envelopes *envelopes)
{
    envelopes->first_messages.count = 0;
    for (sync_format *format = envelopes->formats; format; format = format->next)
        format->is_in_batch = false;
}

qbr_status sync_finish_batch(sync_envelopes *envelopes, sql_session *session, qb_batch *batch,
                             qbr_error *error)
{
    return sync_announce(envelopes->log->announcer, session, &envelopes->first_messages, batch,
                         error);
}

qbr_status sync_write_envelope(sync_envelopes *envelopes, sync_format *format,
                               const sync_change *change, qb_message *messages, qb_arena *arena,
                               qbr_error *error)
{
    row_image old_row;
    row_image new_row;
    if (write_image(envelopes, format, change->new_cells, &new_row, error) != QBR_OK ||
        write_image(envelopes, format, change->old_cells, &old_row, error) != QBR_OK)
        return error->status;
    format->is_used = true;
    const change_parts parts = select_parts(change->operation, &old_row, &new_row);
    if (parts.operation.data)
        write_change(envelopes, format, change, &parts, &messages[SQL_TRANSLATED_MESSAGE], arena);
    if (new_row.error_text || !parts.operation.data)
        write_dead_letter(envelopes, format, change, new_row.exists ? &new_row : &old_row,
                          &messages[SQL_TRANSLATED_DEAD_LETTER], arena);
    return envelopes->scratch.failed || arena->failed ? qb_fail_memory(error) : QBR_OK;
}

qbr_status sync_write_withheld_change(sync_envelopes *envelopes, sync_format *format,
                                      const sync_change *change, qb_message *messages,
                                      qb_arena *arena, qbr_error *error)
{
    const row_image image = {.error_text = "the change is withheld, since a name in --columns or "
                                           "--where may have denoted another column"};
    format->is_used = true;
    write_dead_letter(envelopes, format, change, &image, &messages[SQL_TRANSLATED_DEAD_LETTER],
                      arena);
    return envelopes->scratch.failed || arena->failed ? qb_fail_memory(error) : QBR_OK;
}

/* Appends the table's lineage as JSON: the lineage of its binding, if the table is a replica, and
 * then its table id. */
static qbr_status read_lineage(sync_envelopes *envelopes, const sync_layout *layout,
                               sql_session *session, qb_buffer *out, qbr_error *error)
{
    qb_arena *scratch = &envelopes->scratch;
    sql_binding binding;
    if ((!envelopes->instance_id.text[0] &&
         sql_read_instance_id(session, &envelopes->instance_id, error) != QBR_OK) ||
        sql_binding_read_in_schema(session, layout->schema.data, layout->table.data, &binding,
                                   scratch, error) != QBR_OK) {
        envelopes->instance_id = (sql_identity){0};
        return error->status;
    }
    const sql_identity table_id =
        sql_compute_table_id(&envelopes->instance_id, layout->schema, layout->table);
    qb_span lineage = qb_span_from_text(table_id.text);
    if (binding.source.lineage.size > 0)
        lineage = qb_arena_join(
            scratch, qb_arena_join(scratch, binding.source.lineage, qb_span_from_text(" ")),
            lineage);
    qb_json_add_text(out, lineage);
    return scratch->failed || out->failed ? qb_fail_memory(error) : QBR_OK;
}

qbr_status sync_refresh_lineage(sync_envelopes *envelopes, sql_session *session, bool *has_changed,
                                qbr_error *error)
{
    for (sync_format *format = envelopes->formats; format; format = format->next) {
        if (!format->is_used)
            continue;
        qb_buffer *lineage = &envelopes->body;
        qb_buffer_clear(lineage);
        if (read_lineage(envelopes, &format->layout, session, lineage, error) != QBR_OK)
            return error->status;
        format->is_used = false;
        if (!qb_span_equal(format->lineage, qb_buffer_get_span(lineage))) {
            format->lineage = copy_buffer(lineage, &envelopes->arena);
            *has_changed = true;
        }
    }
    return envelopes->arena.failed ? qb_fail_memory(error) : QBR_OK;
}

void sync_envelopes_free(sync_envelopes *envelopes)
{
    for (const sync_format *format = envelopes->formats; format; format = format->next) {
        qb_row_writer_free(format->row_writer);
        qb_row_writer_free(format->key_writer);
    }
    qb_arena_free(&envelopes->arena);
    qb_arena_free(&envelopes->scratch);
    qb_buffer_free(&envelopes->body);
    QB_VECTOR_FREE(&envelopes->first_messages);
}

#include "verify/row_report.h"

#include "base/json_string.h"
#include "base/json_writer.h"

enum {
    MAX_VALUE_BYTES = 200,
    EXCERPT_CONTEXT_BYTES = 60 /* Before the first difference. */
};

qbr_difference_kind verify_classify_key(const verify_candidate *candidate, bool is_confirmed)
{
    const size_t source_count = candidate->states[VERIFY_SOURCE].row_count;
    const size_t replica_count = candidate->states[VERIFY_REPLICA].row_count;
    if (!is_confirmed)
        return QBR_DIFFERENCE_UNCONFIRMED;
    if (source_count == replica_count)
        return QBR_DIFFERENCE_CHANGED;
    return source_count > replica_count ? QBR_DIFFERENCE_MISSING : QBR_DIFFERENCE_EXTRA;
}

/* Returns @p cell as a message would have it, with printable text in the arena of @p lookup. */
static qb_field export_value(verify_lookup *lookup, verify_side_index side, size_t index,
                             qb_span cell)
{
    const char *token = lookup->pair->sides[side].escapes.token;
    qb_buffer scratch = {0};
    qb_field field = {0};
    if (*token)
        cell = *sql_invalidate_tokens(token, &cell, 1, &lookup->arena);
    qb_cell_export(verify_get_column(lookup->pair, side, index), cell, &field, &scratch);
    if (field.type != QB_FIELD_NULL)
        field.text = sql_make_printable(field.text, &lookup->arena);
    lookup->arena.failed |= scratch.failed;
    qb_buffer_free(&scratch);
    return field;
}

static size_t find_character_start(qb_span text, size_t offset)
{
    offset = qb_min(offset, text.size);
    while (offset > 0 && offset < text.size && (text.data[offset] & 0xc0) == 0x80)
        offset--;
    return offset;
}

static void add_excerpt(qb_buffer *out, qb_span text, size_t difference_offset)
{
    const size_t start = find_character_start(
        text, difference_offset - qb_min(difference_offset, EXCERPT_CONTEXT_BYTES));
    const size_t end = find_character_start(text, start + MAX_VALUE_BYTES);
    qb_buffer excerpt = {0};
    qb_buffer_add_text(&excerpt, start > 0 ? "\u2026" : "");
    qb_buffer_add(&excerpt, text.data + start, end - start);
    qb_buffer_add_text(&excerpt, end < text.size ? "\u2026" : "");
    qb_json_add_text(out, qb_buffer_get_span(&excerpt));
    out->failed |= excerpt.failed;
    qb_buffer_free(&excerpt);
}

static void add_value(qb_buffer *out, const qb_field *field)
{
    if (field->type == QB_FIELD_NULL)
        qb_buffer_add_text(out, "null");
    else if (field->type == QB_FIELD_STRING)
        qb_json_add_text(out, field->text);
    else
        qb_buffer_add_span(out, field->text);
}

static const char *format_value(const qb_field *field, const qb_field *other, qb_arena *arena)
{
    qb_buffer json = {0};
    size_t offset = 0;
    while (offset < qb_min(field->text.size, other->text.size) &&
           field->text.data[offset] == other->text.data[offset])
        offset++;
    if (field->text.size > MAX_VALUE_BYTES)
        add_excerpt(&json, field->text, offset);
    else
        add_value(&json, field);
    return qb_arena_take_text(arena, &json);
}

/* Returns why the replica cannot hold the source's @p cell, or nullptr. */
static const char *find_conversion_error(verify_lookup *lookup, size_t index, qb_span cell)
{
    qbr_error error;
    qb_span ignored;
    return cell.data && verify_convert_cell(&lookup->hasher, VERIFY_SOURCE, index, cell, &ignored,
                                            &error) == QBR_ITEM
               ? sql_make_printable(qb_span_from_text(error.message), &lookup->arena).data
               : nullptr;
}

static void describe_key(verify_lookup *lookup, const verify_candidate *candidate,
                         qbr_difference *out)
{
    const qb_span *key = nullptr;
    const verify_side_index side = verify_get_key(lookup, candidate, VERIFY_SOURCE, &key);
    qb_buffer json = {0};
    json_begin_object(&json, nullptr);
    for (size_t i = 0; key && i < lookup->pair->key_count; i++) {
        const qb_field field = export_value(lookup, side, i, key[i]);
        json_write_name(&json, verify_get_column(lookup->pair, VERIFY_SOURCE, i)->name);
        add_value(&json, &field);
        if (out->kind == QBR_DIFFERENCE_MISSING && side == VERIFY_SOURCE && !out->message)
            out->message = find_conversion_error(lookup, i, key[i]);
    }
    json_end_object(&json);
    out->key = qb_arena_take_text(&lookup->arena, &json);
}

static void describe_column(verify_lookup *lookup, const verify_candidate *candidate, size_t index,
                            qbr_column_difference *out)
{
    const qb_span source_cell = candidate->rows[VERIFY_SOURCE][index];
    const qb_span replica_cell = candidate->rows[VERIFY_REPLICA][index];
    const qb_field source = export_value(lookup, VERIFY_SOURCE, index, source_cell);
    const qb_field replica = export_value(lookup, VERIFY_REPLICA, index, replica_cell);
    *out = (qbr_column_difference){
        .name = verify_get_column(lookup->pair, VERIFY_SOURCE, index)->name.data,
        .source_value = format_value(&source, &replica, &lookup->arena),
        .replica_value = format_value(&replica, &source, &lookup->arena),
        .reason = find_conversion_error(lookup, index, source_cell)};
    if (out->reason || strcmp(out->source_value, out->replica_value) != 0)
        return;
    out->reason = "the values look alike, but differ in their type or encoding";
    if (!source_cell.data || !replica_cell.data)
        out->reason = source_cell.data ? "the replica has SQL NULL" : "the source has SQL NULL";
}

static qbr_status describe_columns(verify_lookup *lookup, const verify_candidate *candidate,
                                   qbr_difference *out, qbr_error *error)
{
    const size_t count = lookup->pair->column_count;
    qbr_column_difference *columns = qb_arena_alloc_array(&lookup->arena, count, sizeof *columns);
    const qbr_column_difference **pointers =
        qb_arena_alloc_array(&lookup->arena, count, sizeof(void *));
    if (!columns || !pointers)
        return qb_fail_memory(error);
    out->columns = pointers;
    for (size_t i = 0; i < count; i++) {
        verify_digest digests[VERIFY_SIDE_COUNT];
        for (verify_side_index side = VERIFY_SOURCE; side < VERIFY_SIDE_COUNT; side++)
            if (verify_hash_cell(&lookup->hasher, side, i, candidate->rows[side],
                                 side == VERIFY_SOURCE ? candidate->parsed_cells : nullptr,
                                 &digests[side], error) != QBR_OK)
                return error->status;
        if (verify_digests_equal(digests[VERIFY_SOURCE], digests[VERIFY_REPLICA]))
            continue;
        describe_column(lookup, candidate, i, &columns[i]);
        pointers[out->column_count++] = &columns[i];
    }
    return QBR_OK;
}

qbr_status verify_describe_key(verify_lookup *lookup, verify_candidate *candidate,
                               qbr_difference *out, qbr_error *error)
{
    if (verify_can_look_up(lookup, candidate)) {
        if (verify_look_up(lookup, candidate, 1, error) != QBR_OK)
            return error->status;
        const verify_state *states = candidate->states;
        if (states[VERIFY_REPLICA].row_count > 1)
            out->message = "the replica has several rows with this key";
        else if (states[VERIFY_SOURCE].row_count == 1 && states[VERIFY_REPLICA].row_count == 1 &&
                 describe_columns(lookup, candidate, out, error) != QBR_OK)
            return error->status;
    }
    describe_key(lookup, candidate, out);
    return lookup->arena.failed ? qb_fail_memory(error) : QBR_OK;
}

#include "sql/replica/change_reader.h"

#include "sql/sink/read_back.h"

enum {
    MAX_KEY_TEXT_SIZE = 200 /* In an error message. */
};

/* Replaces each of @p field_names, which has an element for each column of the target's key, with
 * the name that the column has in @p key. */
static qbr_status check_key_columns(const sql_replica_table *target, qb_field_list key,
                                    qb_span *field_names, qbr_error *error)
{
    const qb_row_reader *key_reader = &target->key_reader;
    for (size_t i = 0; i < key.count; i++) {
        const qb_span name = key.items[i].name;
        const size_t index = qb_row_reader_find_column(key_reader, name);
        if (index == key_reader->count)
            return qb_fail(error, QBR_ITEM,
                           "the key of \"%s\" lacks column \"%.*s\" of the source's key, so two "
                           "rows could be merged",
                           target->table.name, QB_SPAN_ARGS(name));
        field_names[index] = name;
    }
    return QBR_OK;
}

static qbr_status check_collations(const sql_table *table, const qb_change *change,
                                   const qb_span *field_names, qb_arena *arena, qbr_error *error)
{
    for (size_t i = 0; i < table->key_count; i++) {
        const char *replica_collation = table->sql[table->key[i]].collation;
        const qb_span name = field_names[i];
        if (!replica_collation || !qb_change_get_source_member(change, "connector").data)
            continue;
        const qb_span member = qb_arena_join(arena, qb_span_from_text("collation."), name);
        if (arena->failed)
            return qb_fail_memory(error);
        if (qb_span_equal_text(qb_change_get_source_member(change, member.data), replica_collation))
            continue;
        (void)qb_fail(error, QBR_FAILED,
                      "column \"%.*s\" in the key of \"%s\" compares loosely (%s) and unlike the "
                      "source column, so two rows could be merged",
                      QB_SPAN_ARGS(name), table->name, replica_collation);
        qb_error_set_hint(
            error, "make the column a plain varchar; in MariaDB add COLLATE utf8mb4_nopad_bin, "
                   "and in MySQL utf8mb4_0900_bin");
        return QBR_FAILED;
    }
    return QBR_OK;
}

/* A migration can change a further column of the key without a change that has the old value. The
 * stale row is then found by the source's key, which needs an index. */
static qbr_status check_further_key_columns(sql_replica_table *target, qb_field_list key,
                                            qbr_error *error)
{
    const qb_row_reader *key_reader = &target->key_reader;
    bool is_prefix = true;
    for (size_t i = 0; i < key.count; i++)
        is_prefix &= qb_row_reader_find_column(key_reader, key.items[i].name) < key.count;
    target->source_key_count = is_prefix && key.count < key_reader->count ? key.count : 0;
    if (is_prefix || key_reader->columns[0].accepts_non_canonical)
        return QBR_OK;
    (void)qb_fail(error, QBR_ITEM,
                  "the key of \"%s\" has more columns than the source's key and does not begin "
                  "with it, so a row could be duplicated",
                  target->table.name);
    qb_error_set_hint(error, "put the columns of the source's key first; or pass --allow-loss, and "
                             "sync with --resnapshot after a migration changes the other columns");
    return QBR_ITEM;
}

qbr_status sql_validate_key(sql_replica_table *target, const qb_change *change, qb_arena *arena,
                            qbr_error *error)
{
    qb_span *field_names =
        qb_arena_alloc_array(arena, target->key_reader.count, sizeof *field_names);
    if (!field_names)
        return qb_fail_memory(error);
    for (size_t i = 0; i < target->key_reader.count; i++)
        field_names[i] = target->key_reader.columns[i].name;
    return check_key_columns(target, change->key.fields, field_names, error) == QBR_OK &&
                   check_further_key_columns(target, change->key.fields, error) == QBR_OK
               ? check_collations(&target->table, change, field_names, arena, error)
               : error->status;
}

void sql_set_key_mismatch(sql_change_details *out, qb_id id, const char *reason, const char *hint,
                          qb_arena *arena)
{
    qb_buffer text = {0};
    qb_buffer_printf(&text, "%s%s%s", reason, *hint ? "; " : "", hint);
    *out = (sql_change_details){
        .label.id = id, .rejection = qb_arena_take_text(arena, &text), .has_key_mismatch = true};
}

static qbr_status read_key(const qb_span **out, sql_replica_table *target, qb_field_list image,
                           qb_span headers, qb_arena *arena, qbr_error *error)
{
    qb_span *key = qb_arena_alloc_array(arena, target->table.key_count, sizeof *key);
    if (arena->failed)
        return qb_fail_memory(error);
    if (qb_row_read_fields(&target->key_reader, image, headers, key, target->has_value, arena,
                           error) != QBR_OK)
        return error->status;
    *out = key;
    return QBR_OK;
}

static qbr_status read_new_key(sql_edit *edit, qb_field_list image, qb_span headers,
                               qb_arena *arena, qbr_error *error)
{
    const sql_table *table = &edit->target->table;
    const qb_span *key = nullptr;
    if (read_key(&key, edit->target, image, headers, arena, error) != QBR_OK || !key)
        return error->status;
    for (size_t i = 0; i < table->key_count; i++)
        if (!key[i].data)
            return qb_fail(error, QBR_ITEM,
                           "the change has no value for column \"%.*s\" of the key",
                           QB_SPAN_ARGS(table->columns[table->key[i]].name));
    edit->new_key = key;
    return QBR_OK;
}

static qbr_status read_row(sql_edit *edit, qb_field_list image, qb_span headers, qb_arena *arena,
                           qbr_error *error)
{
    sql_replica_table *target = edit->target;
    const sql_table *table = &target->table;
    if (qb_row_read_fields(&target->row_reader, image, headers, target->cells, target->has_value,
                           arena, error) != QBR_OK)
        return error->status;
    edit->row = sql_row_compact(target->cells, target->has_value, table->column_count,
                                target->column_set, arena);
    sql_set_expected_cells(&edit->row, table, target->cells, target->has_value, SQL_CONFLICT_UPDATE,
                           arena);
    if (arena->failed)
        return qb_fail_memory(error);
    target->column_set = edit->row.column_set;
    /* A row has no cell for a generated column. */
    edit->new_key = sql_row_get_key(table, &edit->row, arena);
    return edit->new_key ? QBR_OK : read_new_key(edit, image, headers, arena, error);
}

static qbr_status read_old_key(sql_edit *edit, const qb_change *change, qb_span headers,
                               qb_arena *arena, qbr_error *error)
{
    if (edit->is_new || !change->before.json.data)
        return QBR_OK;
    if (read_key(&edit->old_key, edit->target, change->before.fields,
                 qb_change_get_before_headers(headers, arena), arena, error) != QBR_OK)
        return error->status;
    if (edit->new_key && sql_keys_equal(&edit->target->table, edit->old_key, edit->new_key))
        edit->old_key = nullptr;
    return QBR_OK;
}

qbr_status sql_read_edit(sql_edit *edit, const qb_change *change, qb_span headers, qb_arena *arena,
                         qbr_error *error)
{
    edit->is_truncation = change->op == 't';
    edit->is_new = change->op == 'r' || change->op == 'c';
    edit->is_partial = qb_change_has_partial_row(change);
    if (edit->is_truncation)
        return QBR_OK;
    if (change->op != 'd' && read_row(edit, change->after.fields, headers, arena, error) != QBR_OK)
        return error->status;
    return read_old_key(edit, change, headers, arena, error);
}

/* Returns the JSON values that @p image has for the source's key, or else all of @p image. */
static qb_span format_key(const qb_change *change, qb_change_member image, qb_arena *arena)
{
    qb_buffer text = {0};
    for (size_t i = 0; i < change->key.fields.count; i++) {
        const qb_field *field = qb_find_field(image.fields, change->key.fields.items[i].name);
        qb_buffer_add_span(&text, field ? field->json : image.json);
        qb_buffer_add_char(&text, ',');
    }
    const qb_span key = qb_span_from_text(qb_arena_take_text(arena, &text));
    return key.size > 0 ? key : image.json;
}

void sql_read_keys(sql_edit *edit, sql_change_details *details, const qb_change *change,
                   qb_span headers, qb_arena *arena)
{
    qbr_error ignored;
    if (change->op != 'd' && !edit->new_key &&
        read_new_key(edit, change->after.fields, headers, arena, &ignored) != QBR_OK)
        details->invalid_new_key = format_key(change, change->after, arena);
    if (read_old_key(edit, change, headers, arena, &ignored) != QBR_OK)
        details->invalid_old_key = format_key(change, change->before, arena);
}

void sql_add_change_context(qbr_error *error, const sql_replica_table *target,
                            const sql_change_label *label)
{
    if (label->key.data)
        qb_error_add_prefix(error, "table \"%s\", key %.*s", target->table.name,
                            (int)qb_min(label->key.size, MAX_KEY_TEXT_SIZE), label->key.data);
    else
        qb_error_add_prefix(error, "table \"%s\"", target->table.name);
}

void sql_set_resume_hint(qbr_error *error)
{
    if (!error->hint[0])
        qb_error_set_hint(error,
                          "alter the replica's table; or correct or delete the source's row, or "
                          "sync the table with "
                          "--resnapshot, which replaces this change; and then run the apply again");
}

#include "message/change.h"

#include "format/json.h"

/* This header indicates that the `before` image has its own headers, under BEFORE_HEADER_PREFIX. */
#define BEFORE_HEADERS_FLAG "before-headers"
#define BEFORE_HEADER_PREFIX "before."

static qb_change_member get_object_member(const qb_document *document, const char *name)
{
    const qb_field *field = qb_document_find(document, qb_span_from_text(name));
    if (!field || !qb_span_starts_with(field->json, "{"))
        return (qb_change_member){0};
    return (qb_change_member){field->json, qb_json_get_children(&document->children, field->json)};
}

qbr_status qb_change_read(qb_change *out, const qb_message *message, qb_document *scratch,
                          qb_arena *arena, qbr_error *error)
{
    if (qb_json_read_nested(message->body, &scratch->fields, &scratch->children, arena, error) !=
        QBR_OK)
        return error->status;
    const qb_field *op = qb_document_find(scratch, qb_span_from_text("op"));
    if (!op || op->text.size != 1 ||
        !qb_span_contains(qb_span_from_text("rcudt"), op->text.data[0]))
        return qb_fail(error, QBR_ITEM,
                       "the message is not a change: \"op\" must be r, c, u, d or t");
    *out = (qb_change){op->text.data[0], get_object_member(scratch, "key"),
                       get_object_member(scratch, "before"), get_object_member(scratch, "after"),
                       get_object_member(scratch, "source")};
    if (out->op == 'd' && !out->before.json.data)
        out->before = out->key;
    if (out->op != 't' && !(out->op == 'd' ? out->before : out->after).json.data)
        return qb_fail(error, QBR_ITEM, "the change has no \"%s\"",
                       out->op == 'd' ? "before" : "after");
    return QBR_OK;
}

qb_span qb_change_get_source_member(const qb_change *change, const char *name)
{
    const qb_field *field = qb_find_field(change->source.fields, qb_span_from_text(name));
    return field && field->type == QB_FIELD_STRING ? field->text : (qb_span){0};
}

static bool has_source_flag(const qb_change *change, const char *name)
{
    const qb_field *field = qb_find_field(change->source.fields, qb_span_from_text(name));
    return field && qb_span_equal_text(field->json, "true");
}

bool qb_change_has_obsolete_key(const qb_change *change)
{
    return has_source_flag(change, QB_OBSOLETE_KEY_MEMBER);
}

bool qb_change_has_partial_row(const qb_change *change)
{
    return change->op == 'u' && has_source_flag(change, QB_PARTIAL_ROW_MEMBER);
}

qb_change_source qb_change_get_source(const qb_change *change)
{
    return (qb_change_source){.connector = qb_change_get_source_member(change, "connector"),
                              .database_id = qb_change_get_source_member(change, "database_id"),
                              .schema = qb_change_get_source_member(change, "schema"),
                              .table = qb_change_get_source_member(change, "table"),
                              .lineage = qb_change_get_source_member(change, "lineage")};
}

bool qb_change_source_names_equal(const qb_change_source *first, const qb_change_source *second)
{
    return qb_span_equal(first->table, second->table) &&
           qb_span_equal(first->schema, second->schema) &&
           qb_span_equal(first->connector, second->connector);
}

qb_span qb_change_get_table_id(const qb_change_source *source)
{
    qb_span table_id = {0};
    for (qb_span remaining = source->lineage; remaining.data;)
        table_id = qb_span_split(&remaining, ' ');
    return table_id;
}

size_t qb_change_count_in_lineage(const qb_change_source *source, qb_span table_id)
{
    size_t count = 0;
    for (qb_span remaining = source->lineage; remaining.data && table_id.size > 0;)
        if (qb_span_equal(qb_span_split(&remaining, ' '), table_id))
            count++;
    return count;
}

void qb_change_add_before_headers(qb_buffer *headers, qb_span before_headers)
{
    qb_headers_add(headers, qb_span_from_text(BEFORE_HEADERS_FLAG), qb_span_from_text("true"));
    for (qb_span name, value; qb_headers_next(&before_headers, &name, &value);) {
        qb_buffer_add_text(headers, BEFORE_HEADER_PREFIX);
        qb_headers_add(headers, name, value);
    }
}

qb_span qb_change_get_before_headers(qb_span headers, qb_arena *arena)
{
    if (!qb_headers_find(headers, qb_span_from_text(BEFORE_HEADERS_FLAG)).data)
        return headers;
    qb_buffer selected = {0};
    for (qb_span name, value; qb_headers_next(&headers, &name, &value);)
        if (qb_span_starts_with(name, BEFORE_HEADER_PREFIX))
            qb_headers_add(&selected, qb_span_skip(name, strlen(BEFORE_HEADER_PREFIX)), value);
    const qb_span copy = qb_arena_copy(arena, qb_buffer_get_span(&selected));
    arena->failed |= selected.failed;
    qb_buffer_free(&selected);
    return copy;
}

/* Returns the digits of `source.commit_lsn` and the member that follows them, which ends the body.
 */
static qb_span get_commit_suffix(const qb_message *message)
{
    static const char member[] = ",\"commit_lsn\":";
    static const size_t max_size =
        sizeof ",\"commit_lsn\":18446744073709551615,\"ends_transaction\":false}}";
    const qb_span suffix =
        qb_span_skip(message->body, message->body.size - qb_min(message->body.size, max_size));
    const char *start =
        qb_is_change(message) ? memmem(suffix.data, suffix.size, member, strlen(member)) : nullptr;
    return start ? qb_span_skip(suffix, (size_t)(start - suffix.data) + strlen(member))
                 : (qb_span){0};
}

bool qb_change_has_successor(const qb_message *message)
{
    static const char suffix[] = ",\"ends_transaction\":false}}";
    return qb_is_change(message) && message->body.size > strlen(suffix) &&
           qb_span_equal_text(qb_span_skip(message->body, message->body.size - strlen(suffix)),
                              suffix);
}

bool qb_change_continues_transaction(const qb_message *previous, const qb_message *next)
{
    if (!qb_change_has_successor(previous))
        return false;
    qb_span previous_suffix = get_commit_suffix(previous);
    qb_span next_suffix = get_commit_suffix(next);
    return next_suffix.data &&
           qb_span_equal(qb_span_split(&previous_suffix, ','), qb_span_split(&next_suffix, ','));
}

/* Whether each column of the key has the same value in the `before` image. */
static bool is_key_unchanged(const qb_change *change)
{
    bool is_same = change->before.json.data != nullptr;
    for (size_t i = 0; is_same && i < change->key.fields.count; i++) {
        const qb_field *column = &change->key.fields.items[i];
        const qb_field *old = qb_find_field(change->before.fields, column->name);
        is_same = old && qb_span_equal(old->json, column->json);
    }
    return is_same;
}

qb_change_scope qb_change_get_scope(const qb_message *message, qb_arena *arena)
{
    qb_document scratch = {0};
    qb_change_scope scope = {.affects_table = true};
    qb_change change = {0};
    qbr_error ignored;
    if (qb_change_read(&change, message, &scratch, arena, &ignored) == QBR_OK) {
        const qb_span key = change.key.json;
        scope.row_hash = qb_span_hash(key, 0);
        scope.affects_table =
            !key.data || change.op == 't' || (change.op == 'u' && !is_key_unchanged(&change));
        scope.table_hash = qb_span_hash(qb_change_get_source_member(&change, "table"), 0);
    }
    qb_document_free(&scratch);
    return scope;
}

#include "sql/capture/key_spelling.h"

#include "format/json.h"

enum {
    MAX_PLAIN_KEY_BYTES = 256 /* A group ends in a hash if its key is much longer. */
};

static bool has_exact_equality(const qb_column *column, qb_span collation)
{
    if (collation.size > 0 || column->is_dynamic)
        return false;
    switch (column->kind) {
    case QB_DECIMAL:
        return column->scale != QB_ANY_SCALE;
    case QB_FLOAT:
    case QB_DOUBLE:
    case QB_SINGLE:
    case QB_JSON:
    case QB_LITERAL:
    case QB_ARRAY:
    case QB_ANY:
        return false;
    default:
        return true;
    }
}

static bool is_plain_number(qb_span text)
{
    return !qb_span_equal_text(text, "-0") && !qb_span_contains(text, 'e') &&
           !(qb_span_contains(text, '.') && text.data[text.size - 1] == '0');
}

static bool is_plain_text(qb_span text, qb_span collation)
{
    for (size_t i = 0; i < text.size; i++)
        if (text.data[i] < ' ' || text.data[i] > '~')
            return false;
    return (text.size == 0 || text.data[text.size - 1] != ' ') &&
           !memmem(collation.data, collation.size, "prefix ", strlen("prefix "));
}

/* A UUID or an enum's label is plain, and an interval, or anything with a fraction, is not. */
static bool is_plain_literal(qb_span text)
{
    const bool is_iso_interval = text.size > 1 && text.data[0] == 'P' &&
                                 qb_span_contains(qb_span_from_text("T-0123456789"), text.data[1]);
    return !is_iso_interval && !qb_span_contains(text, ' ') && !qb_span_contains(text, ':') &&
           !qb_span_contains(text, '.');
}

static bool is_plain_value(const qb_column *column, qb_span collation, const qb_field *field)
{
    if (has_exact_equality(column, collation))
        return true;
    if (field->type == QB_FIELD_NUMBER)
        return is_plain_number(field->text);
    if (collation.size > 0)
        return is_plain_text(field->text, collation);
    return column->is_dynamic || is_plain_literal(field->text);
}

bool sync_key_is_ambiguous(const sync_layout *layout, qb_span key, qb_arena *arena)
{
    bool is_plain = true;
    for (size_t i = 0; i < layout->key_count; i++)
        is_plain &= has_exact_equality(&layout->columns[layout->key[i]], layout->collations[i]);
    if (is_plain)
        return false;
    qb_field_vector fields = {0};
    qbr_error ignored; /* An unreadable key is ambiguous. */
    is_plain = key.size <= MAX_PLAIN_KEY_BYTES &&
               qb_json_read(key, QB_JSON_OBJECT, &fields, arena, &ignored) == QBR_OK &&
               fields.count == layout->key_count;
    for (size_t i = 0; is_plain && i < fields.count; i++)
        is_plain = is_plain_value(&layout->columns[layout->key[i]], layout->collations[i],
                                  &fields.items[i]);
    QB_VECTOR_FREE(&fields);
    return !is_plain;
}

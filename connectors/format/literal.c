/* PostgreSQL's literals of arrays, ranges and records. The server rounds or reinterprets an element
 * like a column of that type, so each element gets the checks of such a column. */
#include "format/fit.h"

#include "format/conversion.h"
#include "format/json.h"

enum {
    MAX_DIMENSIONS = 6
};

static const char *const DELIMITERS[] = {
    [QB_SYNTAX_ARRAY] = "{},", [QB_SYNTAX_RECORD] = "(),", [QB_SYNTAX_TUPLE] = "{}[]()<>,"};

void qb_array_add_element(qb_buffer *out, qb_span cell)
{
    char *cursor = qb_buffer_reserve(out, 2 * cell.size + 2);
    if (!cursor)
        return;
    *cursor++ = '"';
    for (size_t i = 0; i < cell.size; i++) {
        if (cell.data[i] == '"' || cell.data[i] == '\\')
            *cursor++ = '\\';
        *cursor++ = cell.data[i];
    }
    *cursor++ = '"';
    out->size = (size_t)(cursor - out->data);
}

/* Returns the length of the element that starts @p text, which is 0 at a delimiter. */
static size_t measure_element(qb_span text, qb_syntax syntax)
{
    bool is_quoted = false;
    size_t length = 0;
    for (; length < text.size; length++) {
        const char byte = text.data[length];
        if (byte == '\\' && length + 1 < text.size)
            length++;
        else if (byte == '"')
            is_quoted = !is_quoted;
        else if (!is_quoted && strchr(DELIMITERS[syntax], byte))
            break;
    }
    return length;
}

/* Outside an array, a doubled quote within quotes is one literal quote. */
static qb_span unescape_element(qb_span element, qb_syntax syntax, qb_buffer *out)
{
    bool is_quoted = false;
    out->size = 0;
    for (size_t i = 0; i < element.size; i++) {
        const bool has_next = i + 1 < element.size;
        const bool is_doubled = syntax != QB_SYNTAX_ARRAY && is_quoted && has_next &&
                                element.data[i] == '"' && element.data[i + 1] == '"';
        if (is_doubled || (element.data[i] == '\\' && has_next))
            qb_buffer_add_char(out, element.data[++i]);
        else if (element.data[i] == '"')
            is_quoted = !is_quoted;
        else
            qb_buffer_add_char(out, element.data[i]);
    }
    return qb_buffer_get_span(out);
}

static bool has_no_value(qb_span element, qb_syntax syntax)
{
    return element.size == 0 ||
           (syntax == QB_SYNTAX_ARRAY && qb_span_equal_fold(element, qb_span_from_text("NULL"))) ||
           (syntax == QB_SYNTAX_TUPLE && qb_span_equal_fold(element, qb_span_from_text("empty")));
}

/* Fits @p element to @p member and appends the result to `self->adjusted`, verbatim if its value is
 * unchanged. */
static const char *fit_element(qb_converter *self, qb_converter *inner, const qb_column *member,
                               qb_span element)
{
    const qb_syntax syntax = self->column->syntax;
    const bool is_sql_format = member->kind == QB_HEX || member->kind == QB_BOOLEAN;
    if (is_sql_format || has_no_value(qb_span_trim(element), syntax)) {
        qb_buffer_add_span(&self->adjusted, element);
        return nullptr;
    }
    const bool preserves_spaces = syntax == QB_SYNTAX_RECORD && member->kind == QB_TEXT;
    const qb_span original = unescape_element(preserves_spaces ? element : qb_span_trim(element),
                                              syntax, &inner->decoded);
    inner->column = member;
    inner->text = original;
    inner->adjusted.size = 0;
    const char *error_text = qb_fit_value(inner);
    if (qb_span_equal(inner->text, original))
        qb_buffer_add_span(&self->adjusted, element);
    else
        qb_array_add_element(&self->adjusted, inner->text);
    return error_text;
}

static void free_inner_converter(qb_converter *inner)
{
    inner->arena->failed = qb_converter_has_failed(inner);
    qb_converter_free(inner);
}

const char *qb_fit_elements(qb_converter *converter)
{
    const qb_value *value = converter->value;
    const qb_value element_value = {.type = QB_FROM_LITERAL,
                                    .is_declared =
                                        value->is_declared && value->type == QB_FROM_LITERAL};
    const qb_column *column = converter->column;
    qb_converter inner = {.allows_rounding = qb_may_round(converter),
                          .arena = converter->arena,
                          .value = &element_value};
    qb_span remaining = qb_span_trim(converter->text);
    const char *error_text = nullptr;
    size_t member_index = 0;
    /* An array can begin with its bounds, as in [0:1]={7,8}. */
    while (column->syntax == QB_SYNTAX_ARRAY && remaining.size > 0 && remaining.data[0] != '{') {
        qb_buffer_add_char(&converter->adjusted, remaining.data[0]);
        remaining = qb_span_skip(remaining, 1);
    }
    while (remaining.size > 0 && !error_text) {
        const size_t length = measure_element(remaining, column->syntax);
        if (length > 0)
            error_text = fit_element(converter, &inner, &column->members[member_index],
                                     (qb_span){remaining.data, length});
        else
            qb_buffer_add_char(&converter->adjusted, remaining.data[0]);
        if (length == 0 && remaining.data[0] == ',' && member_index + 1 < column->member_count)
            member_index++;
        remaining = qb_span_skip(remaining, qb_max(length, 1));
    }
    free_inner_converter(&inner);
    return error_text ? error_text : qb_use_adjusted(converter);
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than MAX_DIMENSIONS */
static const char *add_dimension(qb_converter *self, qb_converter *inner, qb_span json, int depth)
{
    static const qb_column text_member = {.kind = QB_TEXT};
    const qb_column *member = self->column->member_count > 0 ? self->column->members : &text_member;
    qb_field_vector elements = {0};
    qbr_error ignored;
    const char *error_text = nullptr;
    if (depth > MAX_DIMENSIONS ||
        qb_json_read(json, QB_JSON_ARRAY, &elements, self->arena, &ignored) != QBR_OK)
        error_text = "is not an array of plain values";
    qb_buffer_add_char(&self->decoded, '{');
    for (size_t i = 0; !error_text && i < elements.count; i++) {
        const qb_field *element = &elements.items[i];
        const qb_value value = {.field = element, .type = qb_infer_source_type(element)};
        qb_buffer_add_text(&self->decoded, i > 0 ? "," : "");
        if (element->type == QB_FIELD_NULL && member->kind != QB_JSON) {
            qb_buffer_add_text(&self->decoded, "NULL");
        } else if (element->type == QB_FIELD_NESTED && member->kind != QB_JSON) {
            error_text = add_dimension(self, inner, element->json, depth + 1);
        } else {
            error_text = qb_convert_value(inner, member, &value);
            qb_array_add_element(&self->decoded, inner->text);
        }
    }
    qb_buffer_add_char(&self->decoded, '}');
    self->decoded.failed |= elements.failed;
    QB_VECTOR_FREE(&elements);
    return error_text;
}

const char *qb_convert_json_to_literal(qb_converter *converter)
{
    qb_converter inner = {.allows_rounding = qb_may_round(converter), .arena = converter->arena};
    const char *error_text = add_dimension(converter, &inner, converter->value->field->json, 1);
    free_inner_converter(&inner);
    converter->text = qb_buffer_get_span(&converter->decoded);
    return error_text;
}

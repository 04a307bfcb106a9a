#include "format/csv_ambiguity.h"

enum {
    DIGIT_GROUP_SIZE = 3
};

/* Whether "mariadb --batch" or COPY's text format could have written @p field for other text. They
 * escape every backslash. */
static bool has_only_escapes(qb_span field)
{
    if (!qb_span_contains(field, '\\'))
        return false;
    bool is_in_escape = false;
    for (size_t i = 0; i < field.size; i++) {
        if (is_in_escape && !strchr("\\0bfnrtv", field.data[i]))
            return false;
        is_in_escape = !is_in_escape && field.data[i] == '\\';
    }
    return !is_in_escape;
}

static bool is_digits(qb_span text)
{
    for (size_t i = 0; text.data && i < text.size; i++)
        if (text.data[i] < '0' || text.data[i] > '9')
            return false;
    return text.size > 0;
}

static void record_number(qb_csv_ambiguity_checker *checker, qb_csv_number_column *column,
                          qb_span field, size_t line_number)
{
    qb_span remaining = qb_span_skip(field, qb_span_starts_with(field, "-") ? 1 : 0);
    if (remaining.size == 0 || !is_digits((qb_span){remaining.data, 1}))
        return;
    qb_span integer_part = qb_span_split(&remaining, ',');
    const qb_span comma_fraction = remaining;
    const qb_span first_group = qb_span_split(&integer_part, '.');
    if (!is_digits(first_group))
        return;
    if (comma_fraction.data) {
        checker->has_decimal_comma |=
            is_digits(comma_fraction) && comma_fraction.size != DIGIT_GROUP_SIZE;
    } else if (is_digits(integer_part)) {
        if (integer_part.size != DIGIT_GROUP_SIZE || first_group.size > DIGIT_GROUP_SIZE ||
            first_group.data[0] == '0')
            column->has_decimal_point = checker->has_decimal_point = true;
        else if (column->ambiguous_line_number == 0)
            column->ambiguous_line_number = line_number;
    }
}

qbr_status qb_csv_check_record(qb_csv_ambiguity_checker *checker, const qb_csv_record *record,
                               qbr_error *error)
{
    const size_t new_count =
        record->field_count - qb_min(record->field_count, checker->columns.count);
    if (new_count > 0 && !QB_VECTOR_EXTEND(&checker->columns, new_count))
        return qb_fail_memory(error);
    const bool may_have_escapes = checker->delimiter == '\t' || checker->delimiter == 0;
    for (size_t i = 0; i < record->field_count; i++) {
        const qb_span field = record->fields[i];
        checker->has_csv_syntax |= record->is_quoted[i];
        if (!field.data && !checker->has_null_text && checker->empty_line_number == 0)
            checker->empty_line_number = record->line_number;
        if (field.size == 0)
            continue;
        record_number(checker, &checker->columns.items[i], field, record->line_number);
        if (record->is_quoted[i])
            continue;
        if (!checker->has_null_text &&
            (qb_span_equal_text(field, "NULL") || qb_span_equal_text(field, "\\N")))
            return qb_csv_fail(error, record->line_number,
                               "specify that spelling with --null, or --literal if it is text",
                               "field %zu is %.*s, which could be text or NULL", i + 1,
                               QB_SPAN_ARGS(field));
        if (may_have_escapes && has_only_escapes(field))
            return qb_csv_fail(error, record->line_number,
                               "export the data as CSV, which has no escapes, or specify --literal "
                               "if the backslashes are text",
                               "field %zu has a backslash, which could be text or an escape",
                               i + 1);
    }
    return QBR_OK;
}

qbr_status qb_csv_check_file(const qb_csv_ambiguity_checker *checker, qbr_error *error)
{
    if (checker->delimiter == '\t' && !checker->has_csv_syntax && checker->empty_line_number > 0)
        return qb_csv_fail(error, checker->empty_line_number,
                           "specify --literal if it is NULL, or the spelling of NULL, as in --null "
                           "NULL for mariadb --batch",
                           "a field is empty, which in tab-separated text could be NULL or an "
                           "empty string");
    /* A spreadsheet uses semicolons where the comma is the decimal separator. */
    if (checker->delimiter != ';' && !checker->has_decimal_comma && checker->has_decimal_point)
        return QBR_OK;
    for (size_t i = 0; i < checker->columns.count; i++) {
        const qb_csv_number_column *column = &checker->columns.items[i];
        if (column->ambiguous_line_number > 0 && !column->has_decimal_point)
            return qb_csv_fail(error, column->ambiguous_line_number,
                               "save the numbers without thousands separators, or specify "
                               "--literal if the point separates decimals",
                               "field %zu has a point, which could separate decimals or thousands",
                               i + 1);
    }
    return QBR_OK;
}

void qb_csv_ambiguity_checker_free(qb_csv_ambiguity_checker *checker)
{
    QB_VECTOR_FREE(&checker->columns);
}

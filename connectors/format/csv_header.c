#include "format/csv_header.h"

#include "base/json_string.h"
#include "base/json_writer.h"
#include "base/set.h"
#include "base/utf8.h"
#include "format/field.h"

/* glibc's iconv accepts code points above U+10FFFF, which JSON cannot represent. */
static qbr_status fail_invalid_text(const qb_csv_record *record, size_t index, qbr_error *error)
{
    return qb_csv_fail(error, record->line_number, "", "field %zu is not valid UTF-8", index + 1);
}

/* @p hashes has the hash of each name before @p index, and gains that of the name at @p index. */
static qbr_status check_unique_name(const qb_csv_header *header, size_t index, qb_set *hashes,
                                    qbr_error *error)
{
    const qb_span name = header->names.items[index];
    const uint64_t hash = qb_span_hash(name, 0);
    if (!qb_set_contains(hashes, hash))
        return qb_set_add(hashes, hash) ? QBR_OK : qb_fail_memory(error);
    for (size_t i = 0; i < index; i++)
        if (qb_span_equal(header->names.items[i], name))
            return qb_csv_fail(error, header->line_number, "give each column a different name",
                               "fields %zu and %zu of the header have the same name, \"%.*s\"",
                               i + 1, index + 1, QB_SPAN_ARGS(name));
    return QBR_OK;
}

qbr_status qb_csv_header_read(qb_csv_header *header, const qb_csv_record *record, qbr_error *error)
{
    qb_span *names = QB_VECTOR_EXTEND(&header->names, record->field_count);
    qbr_status status = names ? QBR_OK : qb_fail_memory(error);
    qb_set hashes = {0};
    size_t name_count = 0;
    header->line_number = record->line_number;
    for (size_t i = 0; i < record->field_count && status == QBR_OK; i++) {
        if (qb_csv_is_blank(record->fields[i]))
            continue;
        names[i] = qb_arena_copy(&header->arena, qb_span_trim(record->fields[i]));
        header->min_field_count = i + 1;
        if (header->arena.failed)
            status = qb_fail_memory(error);
        else if (!qb_utf8_is_valid(names[i]))
            status = fail_invalid_text(record, i, error);
        else if (++name_count > QB_MAX_FIELDS)
            status = qb_csv_fail(error, record->line_number, "",
                                 "the header has more than %d names", QB_MAX_FIELDS);
        else
            status = check_unique_name(header, i, &hashes, error);
    }
    qb_set_free(&hashes);
    return status;
}

/* An excess field is refused even if it is empty, since an unquoted delimiter in a value shifts an
 * empty last field there. */
static qbr_status check_field_count(const qb_csv_header *header, const qb_csv_record *record,
                                    qbr_error *error)
{
    if (qb_csv_header_matches(header, record))
        return QBR_OK;
    return qb_csv_fail(error, record->line_number,
                       "quote each value that contains the delimiter or a line break, and delete "
                       "any title above the header and any note below the records",
                       "the record has %zu field%s, but the header on line %zu has %zu",
                       record->field_count, record->field_count == 1 ? "" : "s",
                       header->line_number, header->names.count);
}

qbr_status qb_csv_header_write_object(const qb_csv_header *header, const qb_csv_record *record,
                                      qb_buffer *out, qbr_error *error)
{
    if (check_field_count(header, record, error) != QBR_OK)
        return error->status;
    json_begin_object(out, nullptr);
    for (size_t i = 0; i < record->field_count; i++) {
        const qb_span name = header->names.items[i];
        const qb_span field = record->fields[i];
        if (name.size == 0 && qb_csv_is_blank(field))
            continue;
        if (name.size == 0)
            return qb_csv_fail(error, record->line_number,
                               "name the column, or delete any title above the header",
                               "field %zu has a value, but no name in the header on line %zu",
                               i + 1, header->line_number);
        json_write_name(out, name);
        if (!field.data)
            json_write_text(out, nullptr, nullptr);
        else if (!qb_json_add_string(out, field))
            return fail_invalid_text(record, i, error);
    }
    json_end_object(out);
    return out->failed ? qb_fail_memory(error) : QBR_OK;
}

void qb_csv_header_free(qb_csv_header *header)
{
    QB_VECTOR_FREE(&header->names);
    qb_arena_free(&header->arena);
}

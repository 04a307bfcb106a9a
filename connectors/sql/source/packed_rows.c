#include "sql/source/packed_rows.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    SEQ_CELL = 0,
    OP_CELL = 2,
    OLD_ROW_CELL = 5,
    NEW_ROW_CELL = 6,
    MAX_PACKED_BYTES = 4 * 14000 /* After conversion to UTF-8. MariaDB has the same limit. */
};
static_assert(SQL_MAX_CONCURRENT_RESULT_BYTES / SQL_MAX_CAPPED_ROWS_WITH_PACKS >= MAX_PACKED_BYTES);

bool sql_packed_row_open(sql_packed_row *out, const qb_span *cells, size_t cell_count)
{
    if (!qb_span_equal_text(cells[OP_CELL], "R"))
        return false;
    *out = (sql_packed_row){.remaining_records = cells[NEW_ROW_CELL]};
    qb_span_to_int(cells[SEQ_CELL], &out->next_seq);
    qb_span_to_int(cells[OLD_ROW_CELL], &out->remaining_count);
    memcpy(out->cells, cells, qb_min(cell_count * sizeof *cells, sizeof out->cells));
    out->cells[OP_CELL] = qb_span_from_text("r");
    out->cells[OLD_ROW_CELL] = (qb_span){0};
    return true;
}

/* record_out() quotes a cell that has a parenthesis, and doubles each quote in a cell. */
static size_t get_first_record_size(qb_span records)
{
    const char *end = records.data + records.size;
    const char *cursor = records.data;
    bool is_quoted = false;
    for (const char *parenthesis; (parenthesis = memchr(cursor, ')', (size_t)(end - cursor)));) {
        for (; (cursor = memchr(cursor, '"', (size_t)(parenthesis - cursor))); cursor++)
            is_quoted = !is_quoted;
        cursor = parenthesis + 1;
        if (!is_quoted)
            return (size_t)(cursor - records.data);
    }
    return records.size;
}

static qb_span take_first_record(qb_span *records)
{
    if (!qb_span_starts_with(*records, "("))
        return qb_span_split(records, '\0');
    const qb_span record = {records->data, get_first_record_size(*records)};
    *records = qb_span_skip(*records, record.size);
    return record;
}

bool sql_packed_row_read_next(sql_packed_row *row)
{
    if (row->remaining_records.size == 0)
        return false;
    snprintf(row->seq_text, sizeof row->seq_text, "%" PRId64, row->next_seq++);
    row->cells[SEQ_CELL] = qb_span_from_text(row->seq_text);
    row->cells[NEW_ROW_CELL] = take_first_record(&row->remaining_records);
    row->remaining_count--;
    return true;
}

size_t sql_count_fitting_entries(sql_attempt *attempt, const qb_span *entries, size_t count)
{
    const sql_query *query = &attempt->source->query;
    /* A size limit could truncate a packed row. */
    const bool can_read_packed =
        query->max_cell_size == 0 || query->max_cell_size >= MAX_PACKED_BYTES;
    attempt->listed_item_count = 0;
    attempt->has_packed_rows = false;
    for (size_t i = 0; i < count; i++) {
        qb_span count_text = entries[i];
        int64_t item_count = 1;
        (void)qb_span_split(&count_text, ':');
        const bool is_packed = count_text.data && qb_span_to_int(count_text, &item_count);
        const bool has_packed_rows = attempt->has_packed_rows || is_packed;
        if ((is_packed && !can_read_packed) ||
            (has_packed_rows && query->is_capped && i >= SQL_MAX_CAPPED_ROWS_WITH_PACKS) ||
            attempt->listed_item_count + (size_t)item_count > attempt->requested_count)
            return i;
        attempt->listed_item_count += (size_t)item_count;
        attempt->has_packed_rows = has_packed_rows;
    }
    return count;
}

qbr_status sql_unpack_log(sql_table_source *source, sql_session *session, qbr_error *error)
{
    return sql_execute_template(session, sql_get_dialect_file(session->dialect, "sync/unpack.sql"),
                                SQL_VARS({"log", source->pool.table.quoted}), nullptr, error);
}

/* Nests the children of a batch's rows in their messages. */
#include "sql/source/document.h"

typedef struct document_writer {
    sql_documents *documents;
    qb_buffer body;
    qb_buffer headers;
} document_writer;

static void add_headers(document_writer *writer, size_t level_index, const sql_document_row *row)
{
    sql_document_level *level = &writer->documents->levels[level_index];
    const char *field = writer->documents->schema->tables.items[level_index].field;
    qb_span remaining = row->value_headers;
    if (level->written_count == 0) {
        qb_buffer_add_text(&writer->headers, SQL_CHILD_HEADER_PREFIX);
        qb_buffer_add_text(&writer->headers, field);
        qb_headers_add(&writer->headers, qb_span_from_text("/" QB_TYPES_HEADER),
                       level->types_header);
    }
    for (qb_span name, value; qb_headers_next(&remaining, &name, &value);) {
        qb_buffer_printf(&writer->headers, SQL_CHILD_HEADER_PREFIX "%s/%zu/", field,
                         level->written_count);
        qb_headers_add(&writer->headers, name, value);
    }
    level->written_count++;
}

/* NOLINTNEXTLINE(misc-no-recursion): SQL_MAX_DOCUMENT_TABLES bounds it */
static void add_row(document_writer *writer, size_t level_index, size_t row_index)
{
    const sql_documents *documents = writer->documents;
    const qb_span object = documents->levels[level_index].rows.items[row_index].body;
    qb_buffer_add(&writer->body, object.data, object.size - strlen("}"));
    for (size_t i = level_index + 1; i < documents->level_count; i++) {
        const sql_document_level *level = &documents->levels[i];
        if (level->link->parent != level_index)
            continue;
        const size_t first_index = level->first_indexes[row_index];
        qb_buffer_add_span(&writer->body, level->field_prefix);
        qb_buffer_add_char(&writer->body, '[');
        for (size_t index = first_index; index != SQL_NO_ROW;
             index = level->rows.items[index].next_index) {
            if (index != first_index)
                qb_buffer_add_char(&writer->body, ',');
            add_headers(writer, i, &level->rows.items[index]);
            add_row(writer, i, index);
        }
        qb_buffer_add_char(&writer->body, ']');
    }
    qb_buffer_add_char(&writer->body, '}');
}

qbr_status sql_write_documents(sql_documents *documents, qb_batch *batch, qbr_error *error)
{
    const sql_document_level *root = documents->levels;
    document_writer writer = {.documents = documents};
    qb_span headers = {0};
    for (size_t i = 0; i < root->rows.count; i++) {
        qb_item *item = qb_batch_get_item(batch, root->rows.items[i].item_index);
        if (item->rejection)
            continue;
        for (size_t k = 1; k < documents->level_count; k++)
            documents->levels[k].written_count = 0;
        writer.body.size = writer.headers.size = 0;
        qb_buffer_add_span(&writer.headers, item->message.headers);
        add_row(&writer, 0, i);
        if (!qb_span_equal(headers, qb_buffer_get_span(&writer.headers)))
            headers = qb_arena_copy(&batch->arena, qb_buffer_get_span(&writer.headers));
        batch->bytes -= qb_message_get_size(&item->message);
        item->message.body = qb_arena_copy(&batch->arena, qb_buffer_get_span(&writer.body));
        item->message.headers = headers;
        batch->bytes += qb_message_get_size(&item->message);
    }
    const bool has_failed = writer.body.failed || writer.headers.failed || batch->arena.failed;
    qb_buffer_free(&writer.body);
    qb_buffer_free(&writer.headers);
    return has_failed ? qb_fail_memory(error) : QBR_OK;
}

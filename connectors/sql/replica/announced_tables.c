#include "sql/replica/announced_tables.h"

#include "format/json.h"
#include "sql/replica/schema_headers.h"

typedef qbr_status header_fn(sql_announced_table_vector *tables, sql_announced_table table,
                             qb_batch *batch, qbr_error *error);

size_t sql_find_first_rejection(const qb_batch *batch)
{
    size_t index = 0;
    while (index < qb_batch_get_count(batch) && !qb_batch_get_item(batch, index)->rejection)
        index++;
    return index;
}

qbr_status sql_read_message_source(qb_change_source *out, const qb_message *message,
                                   qb_arena *arena, qbr_error *error)
{
    qb_document document = {0};
    qb_change change;
    const qbr_status status = qb_change_read(&change, message, &document, arena, error);
    if (status == QBR_OK)
        *out = qb_change_get_source(&change);
    qb_document_free(&document);
    return status;
}

/* Sets @p value to the header @p expected_name of @p message, if there is one. */
static qbr_status find_header(const qb_message *message, const char *expected_name, qb_span *value,
                              qbr_error *error)
{
    static const char *const prefixes[] = {
        SQL_DEFINITION_HEADER_PREFIX, SQL_OTHER_TABLES_HEADER_PREFIX, SQL_SEQUENCES_HEADER_PREFIX};
    qb_span remaining = message->headers;
    for (qb_span name, text; qb_headers_next(&remaining, &name, &text);) {
        for (size_t i = 0; i < QB_COUNT(prefixes); i++)
            if (qb_span_starts_with(name, prefixes[i]) &&
                !qb_span_equal_text(qb_span_skip(name, strlen(prefixes[i])),
                                    SQL_SCHEMA_HEADER_VERSION))
                return qb_fail(error, QBR_ITEM,
                               "header \"%.*s\" needs a newer qbridge: this version reads "
                               "%s" SQL_SCHEMA_HEADER_VERSION,
                               QB_SPAN_ARGS(name), prefixes[i]);
        if (qb_span_equal_text(name, expected_name))
            *value = text;
    }
    return QBR_OK;
}

/* Returns the last element of @p tables with the name and the database of @p table, or nullptr. */
static sql_announced_table *find_table(const sql_announced_table_vector *tables,
                                       const sql_announced_table *table)
{
    for (size_t i = tables->count; i-- > 0;) {
        sql_announced_table *other = &tables->items[i];
        if (strcmp(other->definition.name.table, table->definition.name.table) == 0 &&
            strcmp(other->definition.name.schema, table->definition.name.schema) == 0 &&
            qb_span_equal(other->source.database_id, table->source.database_id))
            return other;
    }
    return nullptr;
}

static qbr_status add_arriving_table(sql_announced_table_vector *tables, sql_announced_table table,
                                     qb_batch *batch, qbr_error *error)
{
    if (sql_read_definition(&table.definition, table.json, &batch->arena, error) != QBR_OK)
        return error->status;
    if (!qb_span_equal_text(table.source.schema, table.definition.name.schema) ||
        !qb_span_equal_text(table.source.table, table.definition.name.table))
        return qb_fail(error, QBR_ITEM, "it describes table \"%s\", which is not the change's",
                       table.definition.name.table);
    sql_announced_table *earlier = find_table(tables, &table);
    table.is_arriving = true;
    table.is_redefinition = earlier != nullptr;
    table.is_truncated = qb_is_truncation(&qb_batch_get_item(batch, table.item_index)->message);
    if (earlier)
        earlier->is_truncated |= table.is_truncated;
    if (!earlier || table.is_truncated || !qb_span_equal(earlier->json, table.json))
        QB_VECTOR_ADD(tables, table);
    return QBR_OK;
}

static qbr_status add_other_tables(sql_announced_table_vector *tables, sql_announced_table table,
                                   qb_batch *batch, qbr_error *error)
{
    qb_field_vector elements = {0};
    qbr_status status = qb_json_read(table.json, QB_JSON_ARRAY, &elements, &batch->arena, error);
    for (size_t i = 0; status == QBR_OK && i < elements.count; i++) {
        table.json = elements.items[i].json;
        status = sql_read_definition(&table.definition, table.json, &batch->arena, error);
        if (status == QBR_OK && !find_table(tables, &table))
            QB_VECTOR_ADD(tables, table);
    }
    QB_VECTOR_FREE(&elements);
    return status;
}

static qbr_status read_item(sql_announced_table_vector *tables, qb_batch *batch, size_t index,
                            const char *name, header_fn *add_tables, qbr_error *error)
{
    const qb_message *message = &qb_batch_get_item(batch, index)->message;
    sql_announced_table table = {.item_index = index};
    const qbr_status status = find_header(message, name, &table.json, error);
    if (status != QBR_OK || !table.json.data)
        return status;
    if (sql_read_message_source(&table.source, message, &batch->arena, error) != QBR_OK)
        return error->status;
    if (add_tables(tables, table, batch, error) == QBR_OK)
        return QBR_OK;
    qb_error_add_prefix(error, "header %s is malformed", name);
    return error->status;
}

static qbr_status read_items(sql_announced_table_vector *tables, qb_batch *batch, const char *name,
                             header_fn *add_tables, qbr_error *error)
{
    size_t count = sql_find_first_rejection(batch);
    for (size_t i = 0; i < count; i++) {
        const qbr_status status = read_item(tables, batch, i, name, add_tables, error);
        if (status == QBR_ITEM) {
            qb_batch_reject(batch, qb_batch_get_item(batch, i), error);
            count = i;
        } else if (status != QBR_OK) {
            return status;
        }
    }
    return tables->failed || batch->arena.failed ? qb_fail_memory(error) : QBR_OK;
}

qbr_status sql_read_arriving_tables(sql_announced_table_vector *tables, qb_batch *batch,
                                    qbr_error *error)
{
    return read_items(tables, batch, SQL_DEFINITION_HEADER, add_arriving_table, error);
}

qbr_status sql_read_other_tables(sql_announced_table_vector *tables, qb_batch *batch,
                                 qbr_error *error)
{
    return read_items(tables, batch, SQL_OTHER_TABLES_HEADER_PREFIX SQL_SCHEMA_HEADER_VERSION,
                      add_other_tables, error);
}

#include "sql/replica/sequence_values.h"

#include "format/json.h"
#include "sql/replica/announced_tables.h"
#include "sql/replica/schema_headers.h"
#include "sql/sink/sequence.h"

#define HEADER SQL_SEQUENCES_HEADER_PREFIX SQL_SCHEMA_HEADER_VERSION

enum {
    ELEMENT_SCHEMA,
    ELEMENT_NAME,
    ELEMENT_VALUE,
    ELEMENT_COUNT
};

typedef struct sequence_applier {
    sql_router *router;
    const char *query;
    qb_arena *arena;
    qb_set handled_hashes;
    qb_field_vector sequences;
    qb_field_vector elements;
    bool has_own_transaction;
} sequence_applier;

static qbr_status advance_sequence(sequence_applier *applier, const qb_message *message,
                                   sql_table_name name, int64_t value, qbr_error *error)
{
    sql_session *session = applier->router->session;
    qb_change_source source;
    if (sql_read_message_source(&source, message, applier->arena, error) != QBR_OK)
        return error->status;
    const bool is_local = sql_router_is_local(applier->router, &source);
    source.schema = qb_span_from_text(name.schema);
    sql_rows rows = {.arena = applier->arena, .is_reused = true};
    qbr_status status = sql_fetch_rows(
        session, applier->query,
        SQL_VARS({"schema", is_local ? "" : name.schema}, {"name", name.table},
                 {"is_mirrored", sql_is_mirrored_schema(&source) ? "true" : "false"}),
        &rows, error);
    if (status == QBR_OK && rows.count > 0 && !session->in_tx) {
        applier->has_own_transaction = true;
        status = sql_begin_transaction(session, nullptr, false, error);
    }
    if (status == QBR_OK && rows.count > 0)
        status = sql_advance_sequence(session, sql_get_cell(&rows, 0, 0),
                                      sql_get_cell(&rows, 0, 1) != nullptr, value, error);
    QB_VECTOR_FREE(&rows.cells);
    return status;
}

static bool is_name(const qb_field *field)
{
    return field->type == QB_FIELD_STRING && !qb_span_contains(field->text, '\0');
}

static qbr_status apply_header(sequence_applier *applier, const qb_message *message, qb_span json,
                               qbr_error *error)
{
    qb_arena *arena = applier->arena;
    if (qb_json_read(json, QB_JSON_ARRAY, &applier->sequences, arena, error) != QBR_OK)
        return error->status;
    for (size_t i = 0; i < applier->sequences.count; i++) {
        const qb_span sequence = applier->sequences.items[i].json;
        int64_t value = 0;
        if (qb_json_read(sequence, QB_JSON_ARRAY, &applier->elements, arena, error) != QBR_OK)
            return error->status;
        const qb_field *elements = applier->elements.items;
        if (applier->elements.count != ELEMENT_COUNT || !is_name(&elements[ELEMENT_SCHEMA]) ||
            !is_name(&elements[ELEMENT_NAME]) ||
            !qb_span_to_int(elements[ELEMENT_VALUE].json, &value))
            return qb_fail(error, QBR_ITEM, "%.*s is not a schema, a name and a value",
                           QB_SPAN_ARGS(sequence));
        const sql_table_name name = {qb_arena_copy(arena, elements[ELEMENT_SCHEMA].text).data,
                                     qb_arena_copy(arena, elements[ELEMENT_NAME].text).data};
        if (qb_set_contains(&applier->handled_hashes, sql_hash_table_name(name)))
            continue;
        (void)qb_set_add(&applier->handled_hashes, sql_hash_table_name(name));
        if (advance_sequence(applier, message, name, value, error) != QBR_OK)
            return error->status;
    }
    return QBR_OK;
}

qbr_status sql_apply_sequence_values(sql_router *router, qb_batch *batch, qbr_error *error)
{
    sequence_applier applier = {
        .router = router,
        .query = sql_get_dialect_file(router->session->dialect, "replica/find_sequence.sql"),
        .arena = &batch->arena};
    qbr_status status = QBR_OK;
    /* Only the last value of each sequence is needed. */
    for (size_t i = sql_find_first_rejection(batch);
         applier.query && status == QBR_OK && i-- > 0;) {
        qb_item *item = qb_batch_get_item(batch, i);
        const qb_span json = qb_headers_find(item->message.headers, qb_span_from_text(HEADER));
        status = json.data ? apply_header(&applier, &item->message, json, error) : QBR_OK;
        if (status == QBR_ITEM) {
            qb_error_add_prefix(error, "header " HEADER " is malformed");
            qb_batch_reject(batch, item, error);
            status = QBR_OK;
        }
    }
    if (applier.has_own_transaction)
        sql_rollback_transaction(router->session);
    qb_set_free(&applier.handled_hashes);
    QB_VECTOR_FREE(&applier.sequences);
    QB_VECTOR_FREE(&applier.elements);
    return status;
}

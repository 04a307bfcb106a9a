#include "sql/commit/identity.h"

#include <inttypes.h>
#include <stdio.h>

#include "sql/commit/marker.h"

/* FNV-1a over the parts, each followed by a NUL. */
static sql_identity hash_parts(const qb_span *parts, size_t part_count)
{
    uint64_t hash = 0xcbf29ce484222325U;
    for (size_t i = 0; i < part_count; i++) {
        for (size_t offset = 0; offset < parts[i].size; offset++)
            hash = (hash ^ (unsigned char)parts[i].data[offset]) * 0x100000001b3U;
        hash *= 0x100000001b3U;
    }
    sql_identity id;
    snprintf(id.text, sizeof id.text, "%016" PRIx64, hash);
    return id;
}

/* Sets @p out to the hash of @p prefix and the single value that @p query selects. */
static qbr_status hash_query_result(sql_session *session, const char *query, qb_span prefix,
                                    sql_identity *out, qbr_error *error)
{
    qb_arena arena = {0};
    sql_rows rows = {.arena = &arena};
    const qbr_status status = sql_fetch_rows(
        session, query, SQL_VARS({"identity", session->identity}, {"history", session->history}),
        &rows, error);
    *out = hash_parts((const qb_span[]){prefix, qb_span_from_text(sql_get_cell(&rows, 0, 0))}, 2);
    QB_VECTOR_FREE(&rows.cells);
    qb_arena_free(&arena);
    return status;
}

qbr_status sql_read_database_id(sql_session *session, bool create, sql_identity *out,
                                qbr_error *error)
{
    const char *location_query = sql_get_dialect_file(session->dialect, "replica/location.sql");
    const char *marker_table = nullptr;
    *out = (sql_identity){0};
    if (!location_query) {
        *out = hash_parts((const qb_span[]){qb_span_from_text(session->identity)}, 1);
        return QBR_OK;
    }
    if (sql_system_table_find(session, &SQL_MARKER, nullptr, create, &marker_table, error) !=
        QBR_OK)
        return !create && error->cause == QBR_CAUSE_NOT_FOUND ? QBR_OK : error->status;
    qb_buffer marker_id = {0};
    qbr_status status = sql_marker_get_id(session, marker_table, create, &marker_id, error);
    if (status == QBR_OK && marker_id.failed)
        status = qb_fail_memory(error);
    if (status == QBR_OK)
        status =
            hash_query_result(session, location_query, qb_buffer_get_span(&marker_id), out, error);
    qb_buffer_free(&marker_id);
    return status;
}

qbr_status sql_read_instance_id(sql_session *session, sql_identity *out, qbr_error *error)
{
    const char *query = sql_get_dialect_file(session->dialect, "replica/instance.sql");
    *out = (sql_identity){0};
    if (!session->dialect->supports_capture)
        return QBR_OK;
    return query ? hash_query_result(session, query, qb_span_from_text(""), out, error)
                 : sql_read_database_id(session, false, out, error);
}

sql_identity sql_compute_table_id(const sql_identity *instance_id, qb_span schema, qb_span table)
{
    if (!instance_id->text[0])
        return (sql_identity){0};
    return hash_parts((const qb_span[]){qb_span_from_text(instance_id->text), schema, table}, 3);
}

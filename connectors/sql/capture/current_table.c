#include "sql/capture/current_table.h"

static const char *quote_table_name(const sync_layout *layout, qb_arena *arena)
{
    qb_buffer name = {0};
    sql_add_quoted_name(&name, layout->schema, '"');
    qb_buffer_add_char(&name, '.');
    sql_add_quoted_name(&name, layout->table, '"');
    return qb_arena_take_text(arena, &name);
}

qbr_status sync_describe_current_table(sync_log *log, const sync_layout *layout, sql_table *out,
                                       qbr_error *error)
{
    const char *name = quote_table_name(layout, &out->arena);
    if (out->arena.failed)
        return qb_fail_memory(error);
    const qbr_status status = sql_table_describe(log->session, name, out, error);
    if (status == QBR_OK || status == QBR_TRANSIENT)
        return status;
    out->column_count = out->key_count = 0;
    return qb_error_set_status(error, QBR_OK);
}

static bool is_key_column(const sync_layout *layout, qb_span name)
{
    for (size_t i = 0; i < layout->key_count; i++)
        if (qb_span_equal(layout->columns[layout->key[i]].name, name))
            return true;
    return false;
}

qbr_status sync_check_obsolete_key(sync_log *log, const sync_layout *layout, bool *is_obsolete,
                                   qbr_error *error)
{
    sql_table table = {0};
    const qbr_status status = sync_describe_current_table(log, layout, &table, error);
    *is_obsolete = status == QBR_OK && table.column_count > 0 && table.key_count == 0;
    for (size_t i = 0; status == QBR_OK && i < table.key_count; i++)
        *is_obsolete |= !is_key_column(layout, table.columns[table.key[i]].name);
    sql_table_free(&table);
    return status;
}

qbr_status sync_read_key_version(sql_session *session, const sync_layout *layout, uint64_t *out,
                                 qb_arena *arena, qbr_error *error)
{
    const char *table = quote_table_name(layout, arena);
    uint64_t hash = 0;
    if (arena->failed)
        return qb_fail_memory(error);
    const qbr_status status = sql_execute_template(
        session, sql_get_dialect_file(session->dialect, "sync/key_version.sql"),
        SQL_VARS({"table", table}, {"bare_schema", layout->schema.data},
                 {"name", layout->table.data}),
        &(sql_statement){.on_row = sql_hash_row,
                         .context = &hash,
                         .is_reused = session->dialect == &sql_postgresql},
        error);
    *out = hash | 1;
    return status;
}

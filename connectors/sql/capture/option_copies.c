#include "sql/capture/option_copies.h"

#include <inttypes.h>
#include <stdio.h>

#include "sql/capture/record.h"

#define WHERE_COPY " WHERE log = '{log}' AND state = '{state}' AND source = {:source}"

/* The cells of a schema's `definition`. */
enum {
    SCHEMA_FORMAT,
    SCHEMA_COLUMNS,
    SCHEMA_WHERE,
    SCHEMA_CELL_COUNT
};

static const char SCHEMA_FORMAT_VERSION[] = "1";

typedef struct copy_log_name {
    char text[SYNC_NAME_SIZE];
} copy_log_name;

/* The same in both capture modes. */
static copy_log_name format_log_name(const sync_log *log)
{
    copy_log_name name;
    snprintf(name.text, sizeof name.text, "qbridge_options_%016" PRIx64,
             sync_hash_text(log->destination));
    return name;
}

static qbr_status write_copy(sync_log *log, sync_capture copy, qbr_error *error)
{
    const copy_log_name name = format_log_name(log);
    const sql_var *vars =
        SQL_VARS({"registry", log->registry}, {"log", name.text}, {"destination", log->destination},
                 {"source", copy.source}, {"state", copy.state}, {"reached", copy.last_key},
                 {"definition", copy.definition});
    qbr_status status = sql_begin_transaction(log->session, nullptr, false, error);
    if (status == QBR_OK)
        status = sql_execute_template(log->session, "DELETE FROM {registry}" WHERE_COPY, vars,
                                      nullptr, error);
    if (status == QBR_OK && copy.definition)
        status = sql_execute_template(
            log->session,
            "INSERT INTO {registry} (id, log, destination, source, state, reached, definition)"
            " SELECT COALESCE(MAX(id), 0) + 1, '{log}', {:destination}, {:source}, '{state}',"
            " '{reached}', {:definition} FROM {registry} WHERE log = '{log}'",
            vars, &(sql_statement){.effect = sql_expect_exactly(SQL_INSERT_ROWS, 1)}, error);
    return sync_end_transaction(log, status, error);
}

static qbr_status parse_selection(const char *definition, sync_selection *out, qb_arena *arena,
                                  qbr_error *error)
{
    qb_span_vector cells = {0};
    const bool is_valid = record_read(qb_span_from_text(definition), &cells, arena) &&
                          cells.count == SCHEMA_CELL_COUNT &&
                          qb_span_equal_text(cells.items[SCHEMA_FORMAT], SCHEMA_FORMAT_VERSION);
    if (is_valid)
        *out = (sync_selection){qb_arena_copy(arena, cells.items[SCHEMA_COLUMNS]).data,
                                qb_arena_copy(arena, cells.items[SCHEMA_WHERE]).data};
    QB_VECTOR_FREE(&cells);
    if (arena->failed)
        return qb_fail_memory(error);
    return is_valid ? QBR_OK
                    : qb_fail(error, QBR_FAILED,
                              "table " SYNC_REGISTRY " has options of a schema that are damaged or "
                              "need a newer qbridge");
}

qbr_status sync_read_schema_copy(sync_log *log, const char *schema, sync_selection *out,
                                 qb_arena *arena, qbr_error *error)
{
    const copy_log_name name = format_log_name(log);
    const char *definition = nullptr;
    bool has_registry = false;
    *out = (sync_selection){0};
    if (sync_find_table(log, log->registry, &has_registry, error) != QBR_OK ||
        (has_registry && sync_read_cell(log, "SELECT definition FROM {registry}" WHERE_COPY,
                                        SQL_VARS({"registry", log->registry}, {"log", name.text},
                                                 {"state", "schema"}, {"source", schema}),
                                        &definition, arena, error) != QBR_OK))
        return error->status;
    return definition ? parse_selection(definition, out, arena, error) : QBR_OK;
}

qbr_status sync_write_schema_copy(sync_log *log, const char *schema, sync_selection selection,
                                  qbr_error *error)
{
    qb_buffer record = {0};
    record_add(&record, qb_span_from_text(SCHEMA_FORMAT_VERSION));
    record_add(&record, qb_span_from_text(selection.columns));
    record_add(&record, qb_span_from_text(selection.where));
    const sync_capture copy = {
        .source = schema,
        .state = "schema",
        .last_key = "",
        .definition = sync_get_given_options(selection) ? qb_buffer_get_text(&record) : nullptr};
    const qbr_status status = record.failed ? qb_fail_memory(error) : write_copy(log, copy, error);
    qb_buffer_free(&record);
    return status;
}

static qbr_status write_with_flags(sync_log *log, sync_capture copy, unsigned options,
                                   qbr_error *error)
{
    char flags[16];
    snprintf(flags, sizeof flags, "%u", options);
    copy.last_key = flags;
    return write_copy(log, copy, error);
}

qbr_status sync_write_table_copy(sync_log *log, const char *source, const char *definition,
                                 unsigned own_options, qbr_error *error)
{
    return write_with_flags(
        log, (sync_capture){.source = source, .state = "former", .definition = definition},
        own_options, error);
}

qbr_status sync_read_own_options_copy(sync_log *log, const char *source, unsigned *options,
                                      qbr_error *error)
{
    const copy_log_name name = format_log_name(log);
    int64_t flags = 0;
    const qbr_status status = sql_execute_template(
        log->session, "SELECT reached FROM {registry}" WHERE_COPY,
        SQL_VARS({"registry", log->registry}, {"log", name.text}, {"state", "own"},
                 {"source", source}),
        &(sql_statement){.on_row = sql_on_integer_row, .context = &flags}, error);
    *options |= (unsigned)flags;
    return status;
}

qbr_status sync_add_own_options_copy(sync_log *log, const char *source, unsigned options,
                                     qbr_error *error)
{
    unsigned recorded_options = 0;
    if (sync_read_own_options_copy(log, source, &recorded_options, error) != QBR_OK)
        return error->status;
    return (options & ~recorded_options) == 0
               ? QBR_OK
               : write_with_flags(
                     log, (sync_capture){.source = source, .state = "own", .definition = ""},
                     options | recorded_options, error);
}

qbr_status sync_delete_unused_copies(sync_log *log, qbr_error *error)
{
    const copy_log_name name = format_log_name(log);
    const sql_var *vars = SQL_VARS({"registry", log->registry}, {"log", name.text},
                                   {"destination", log->destination});
    const char *row = nullptr;
    if (sync_read_cell(log,
                       "SELECT 1 FROM {registry} WHERE destination = {:destination} AND log <> "
                       "'{log}' LIMIT 1",
                       vars, &row, &log->arena, error) != QBR_OK)
        return error->status;
    return row ? QBR_OK
               : sql_execute_template(log->session, "DELETE FROM {registry} WHERE log = '{log}'",
                                      vars, nullptr, error);
}

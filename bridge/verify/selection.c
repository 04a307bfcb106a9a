/* Chooses the tables, columns and rows to compare. */
#include "verify/run.h"

#include "base/wait.h"
#include "node/sync_progress.h"
#include "sql/capture/record.h"
#include "sql/capture/selection_options.h"
#include "sql/core/lexer.h"

enum {
    MARIADB_TABLE_ACCESS_DENIED = 1142
};

static qbr_status load_syncs(verify_run *run, qbr_error *error)
{
    sync_inventory *inventory = &run->inventory;
    qbr_error warning;
    inventory->session = run->databases[VERIFY_SOURCE].session;
    qbr_status status = sync_inventory_load(inventory, nullptr, &warning);
    if (status == QBR_OK && inventory->unreadable_registries.count > 0) {
        warning = inventory->unreadable_registries.items[0].error;
        status = QBR_FAILED;
    }
    if (status != QBR_OK && inventory->session->connection->is_broken) {
        *error = warning;
        return status;
    }
    run->has_hidden_sync = status != QBR_OK;
    if (run->has_hidden_sync) {
        qb_error_add_prefix(&warning, "a sync's --columns, --where and progress are unknown");
        verify_warn(run, &warning);
    }
    run->monitors =
        qb_arena_alloc_array(&run->arena, inventory->entries.count + 1, sizeof *run->monitors);
    if (!run->monitors)
        return qb_fail_memory(error);
    for (size_t i = 0; i < inventory->entries.count; i++)
        run->monitors[i].entry = &inventory->entries.items[i];
    return sync_resolve_queue_name(run->delivery.node, run->options.to, &run->queue, &run->arena,
                                   error);
}

/* MariaDB's catalog omits the tables on which the user has no privilege. Only a user with a
 * privilege on the whole database is told that a table does not exist. */
static qbr_status check_tables_visible(sql_session *session, const char *schema, qb_arena *arena,
                                       qbr_error *error)
{
    if (session->dialect != &sql_mariadb)
        return QBR_OK;
    const qbr_status status = sql_execute_template(
        session, "SELECT 1 FROM {schema}.qbridge_absent_table",
        SQL_VARS({"schema", sync_quote_name(session, schema, arena)}), nullptr, error);
    if (session->connection->native_code != MARIADB_TABLE_ACCESS_DENIED)
        return status == QBR_TRANSIENT ? status : QBR_OK;
    (void)qb_fail(error, QBR_FAILED, "user %s may not see every table of database \"%s\"",
                  session->user, schema);
    qb_error_set_hint(error, "grant SELECT on the whole database, or name each table with --table");
    return QBR_FAILED;
}

static qbr_status list_schema_tables(verify_run *run, sync_name_vector *names, qbr_error *error)
{
    sync_log log = {.session = run->databases[VERIFY_SOURCE].session,
                    .options.schema = run->options.schema};
    const char *schema = nullptr;
    if (sync_list_schema_tables(&log, names, &run->arena, error) != QBR_OK ||
        sync_resolve_schema(&log, &schema, &run->arena, error) != QBR_OK ||
        check_tables_visible(log.session, schema, &run->arena, error) != QBR_OK)
        return error->status;
    const qb_span_vector schemas = {.items = (qb_span[]){qb_span_from_text(schema)}, .count = 1};
    if (sync_read_sequences(&run->sequences, log.session, &schemas, error) != QBR_OK)
        return error->status;
    run->sequences_read_at = qb_monotonic_ms();
    return names->count > 0
               ? QBR_OK
               : qb_fail(error, QBR_FAILED, "schema \"%s\" has no table", run->options.schema);
}

qbr_status verify_list_tables(verify_run *run, qbr_error *error)
{
    sync_name_vector names = {0};
    qbr_status status = run->options.schema ? list_schema_tables(run, &names, error) : QBR_OK;
    for (const char *const *name = run->options.tables; name && *name; name++)
        QB_VECTOR_ADD(&names, *name);
    run->tables = qb_arena_alloc_array(&run->arena, names.count + 1, sizeof *run->tables);
    if (status == QBR_OK && (names.failed || !run->tables))
        status = qb_fail_memory(error);
    for (size_t i = 0; i < names.count && status == QBR_OK; i++)
        run->tables[run->table_count++] =
            (verify_table){.run = run, .result.table = names.items[i]};
    QB_VECTOR_FREE(&names);
    return status == QBR_OK ? load_syncs(run, error) : status;
}

static qbr_status fail_conflict(const char *option, qbr_error *error)
{
    (void)qb_fail(error, QBR_FAILED, "the table's syncs differ in their %s", option);
    qb_error_set_hint(error, "name the queue that feeds this replica with --to, or give %s",
                      option);
    return QBR_FAILED;
}

static qbr_status choose_condition(verify_table *table, qbr_error *error)
{
    const verify_run *run = table->run;
    const verify_stored_selection *stored = &table->selection;
    verify_condition *condition = &table->pair.sides[VERIFY_SOURCE].condition;
    if (run->options.where) {
        if (!sync_is_keyword(run->options.where, "true"))
            condition->text = run->options.where;
        return sql_check_fragment("--where", run->options.where,
                                  &run->inventory.session->dialect->syntax, error);
    }
    if (stored->has_conflicting_conditions)
        return fail_conflict("--where", error);
    if (stored->layout.condition.size == 0)
        return QBR_OK;
    const qb_span settings = stored->layout.condition_settings;
    *condition = (verify_condition){
        .text = stored->layout.condition.data,
        .settings = settings.size > 0 ? qb_arena_copy(&table->pair.arena, settings).data : nullptr,
        .is_stored = true};
    return verify_check_stored_condition(&run->inventory, stored, error);
}

/* Leaves @p names empty for every column. */
static qbr_status choose_columns(verify_table *table, qb_span_vector *names, qbr_error *error)
{
    const char *option = table->run->options.columns;
    const qb_span stored_names = table->selection.layout.sent_columns;
    qb_arena *arena = &table->pair.arena;
    if (!option && table->selection.has_conflicting_columns)
        return fail_conflict("--columns", error);
    if (!option && stored_names.size > 0 && !record_read(stored_names, names, arena))
        return qb_fail(error, QBR_FAILED, "cannot read the sync's stored --columns");
    for (const char *remaining = option && !sync_is_keyword(option, "*") ? option : nullptr;
         remaining;) {
        bool is_quoted = false;
        const char *name = sql_parse_name(&remaining, ',', &is_quoted, arena);
        QB_VECTOR_ADD(names, qb_span_from_text(name));
    }
    if (names->count > 0)
        table->result.columns = record_join_cells(names, arena);
    return names->failed || arena->failed ? qb_fail_memory(error) : QBR_OK;
}

qbr_status verify_open_table(verify_table *table, qbr_error *error)
{
    verify_run *run = table->run;
    verify_pair *pair = &table->pair;
    if (verify_pair_open_source(pair, &run->databases[VERIFY_SOURCE], table->result.table, error) !=
        QBR_OK) {
        error->cause = QBR_CAUSE_OTHER;
        return error->status;
    }
    table->result.table = pair->source_table.quoted;
    if (verify_find_selection(&run->inventory, run->queue, pair, &table->selection, error) !=
            QBR_OK ||
        choose_condition(table, error) != QBR_OK)
        return error->status;
    if (table->selection.has_ignored_option)
        verify_warn_about_table(
            table, "a sync's --columns and --where are ignored, since the owner of " SYNC_REGISTRY
                   " lacks the rights of the table's owner; pass them to verify");
    if (run->queue && table->selection.entries.count == 0 && !run->has_hidden_sync)
        return qb_fail(error, QBR_FAILED, "the table has no sync to queue \"%s\"", run->queue);
    table->result.where = pair->sides[VERIFY_SOURCE].condition.text;
    qb_span_vector names = {0};
    qbr_status status = choose_columns(table, &names, error);
    if (status == QBR_OK)
        status = verify_pair_open_replica(pair, &run->databases[VERIFY_REPLICA], &run->rules,
                                          names.count > 0 ? &names : nullptr, error);
    QB_VECTOR_FREE(&names);
    if (status == QBR_OK)
        table->result.replica_table = pair->sides[VERIFY_REPLICA].table->quoted;
    return status;
}

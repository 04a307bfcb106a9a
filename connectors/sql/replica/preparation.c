#include "sql/replica/preparation.h"

#include "sql/replica/sequence_values.h"
#include "sql/replica/table_plan.h"

typedef struct preparation {
    sql_router *router;
    sql_replica_settings *settings;
    qb_batch *batch;
    sql_change_details *details;
    sql_announced_table_vector tables;
    QB_VECTOR(sql_table_plan) plans;
    bool is_started; /* A table of `plans` has received a change. */
    bool has_error;
    qb_set column_hashes; /* See load_column_names(). */
} preparation;

static bool is_first_report(sql_replica_settings *settings, const char *text)
{
    const uint64_t hash = qb_span_hash(qb_span_from_text(text), 0);
    if (qb_set_contains(&settings->reported_hashes, hash))
        return false;
    (void)qb_set_add(&settings->reported_hashes, hash);
    return true;
}

void sql_warn_once(sql_replica_settings *settings, const char *line)
{
    if (is_first_report(settings, line))
        settings->warn(settings->context, line);
}

static void report_problem(sql_replica_settings *settings, const sql_problem *problem)
{
    qbr_error line;
    qb_error_set(&line, QBR_CAUSE_OTHER, "%s%s%s", problem->text, *problem->hint ? "; " : "",
                 problem->hint);
    sql_warn_once(settings, line.message);
}

static qbr_status add_plan(preparation *self, const sql_announced_table *table, qbr_error *error)
{
    qb_arena *arena = &self->batch->arena;
    if (qb_set_contains(&self->settings->planned_hashes,
                        sql_hash_table_name(table->definition.name)))
        return QBR_OK;
    sql_table_plan *plan = QB_VECTOR_PUSH(&self->plans);
    if (!plan)
        return qb_fail_memory(error);
    plan->table = *table;
    plan->postpones_changes = self->batch->is_extended;
    if (sql_plan_table(plan, self->router, arena, error) != QBR_OK)
        return error->status;
    for (const sql_table_plan *earlier = self->plans.items; earlier < plan; earlier++)
        sql_check_shared_target(plan, earlier, self->router->session->dialect, arena);
    if (plan->key_mismatch.text)
        sql_set_key_mismatch(&self->details[table->item_index],
                             qb_batch_get_item(self->batch, table->item_index)->message.id,
                             plan->key_mismatch.text, plan->key_mismatch.hint, arena);
    self->is_started |= plan->is_bound;
    self->has_error |= plan->has_error;
    return QBR_OK;
}

static uint64_t hash_column(sql_table_name table, const char *column)
{
    return qb_span_hash(qb_span_from_text(column), sql_hash_table_name(table));
}

/* One query is much faster than describing each table. */
static qbr_status load_column_names(preparation *self, qbr_error *error)
{
    sql_session *session = self->router->session;
    sql_rows rows = {.arena = &self->batch->arena};
    const qbr_status status =
        sql_fetch_rows(session, sql_get_dialect_file(session->dialect, "replica/column_names.sql"),
                       nullptr, &rows, error);
    for (size_t i = 0; status == QBR_OK && i < rows.count; i++) {
        const sql_table_name table = {sql_get_cell(&rows, i, 0), sql_get_cell(&rows, i, 1)};
        (void)qb_set_add(&self->column_hashes, hash_column(table, sql_get_cell(&rows, i, 2)));
    }
    QB_VECTOR_FREE(&rows.cells);
    return status;
}

static bool has_all_columns(preparation *self, const sql_announced_table *table)
{
    const sql_table_definition *definition = &table->definition;
    qb_arena *arena = &self->batch->arena;
    const qb_change_source source = sql_get_announced_source(self->router, table, arena);
    const sql_table_name name = sql_router_get_new_name(self->router, &source, arena);
    for (size_t i = 0; i < definition->column_count; i++) {
        const char *field = definition->columns[i].name;
        const char *column =
            sql_mapping_find_column(&self->settings->mapping, definition->name, field);
        if (!qb_set_contains(&self->column_hashes, hash_column(name, column ? column : field)))
            return false;
    }
    return true;
}

/* Each run of a sync lists its tables. Once the replica has started, they are compared only if
 * --create-tables may have work, or if the apply stops anyway. */
static qbr_status plan_other_tables(preparation *self, qbr_error *error)
{
    const bool compares_all =
        self->router->dry_run || self->has_error || (self->plans.count > 0 && !self->is_started);
    const size_t start = self->tables.count;
    if (self->router->table_option || self->settings->has_selector ||
        (!compares_all && !self->settings->creates_tables))
        return QBR_OK;
    if (sql_read_other_tables(&self->tables, self->batch, error) != QBR_OK ||
        (!compares_all && self->tables.count > start && load_column_names(self, error) != QBR_OK))
        return error->status;
    /* Without a plan, the batch continues a listing, and an earlier batch has been applied. */
    self->is_started |= self->plans.count == 0;
    for (size_t i = start; i < self->tables.count; i++)
        if ((compares_all || !has_all_columns(self, &self->tables.items[i])) &&
            add_plan(self, &self->tables.items[i], error) != QBR_OK)
            return error->status;
    return QBR_OK;
}

/* Sets @p out to the errors of all plans. If there are several, each is reported as a warning. */
static void summarize_errors(const preparation *self, qbr_error *out)
{
    QB_VECTOR(sql_problem) errors = {0};
    for (size_t i = 0; i < self->plans.count; i++)
        for (size_t k = 0; k < self->plans.items[i].problems.count; k++)
            if (!self->plans.items[i].problems.items[k].is_warning)
                QB_VECTOR_ADD(&errors, self->plans.items[i].problems.items[k]);
    if (errors.count == 1) {
        (void)qb_fail(out, QBR_FAILED, "%s", errors.items[0].text);
        qb_error_set_hint(out, "%s", errors.items[0].hint);
    } else {
        for (size_t i = 0; i < errors.count; i++)
            report_problem(self->settings, &errors.items[i]);
        (void)qb_fail(out, QBR_FAILED,
                      "the replica has %zu mismatches with its source, of which the first is: %s",
                      errors.count, errors.count > 0 ? errors.items[0].text : "");
        qb_error_set_hint(out, "the preceding warnings list each mismatch with its fix");
    }
    QB_VECTOR_FREE(&errors);
}

static qbr_status print_statements(preparation *self, const sql_table_plan *plan, qbr_error *error)
{
    sql_replica_settings *settings = self->settings;
    for (size_t i = 0; i < plan->statements.count; i++)
        if (is_first_report(settings, plan->statements.items[i]) &&
            settings->print_ddl(settings->context, plan->statements.items[i], error) != QBR_OK)
            return error->status;
    return qb_set_add(&settings->planned_hashes, sql_hash_table_name(plan->table.definition.name))
               ? QBR_OK
               : qb_fail_memory(error);
}

static qbr_status run_statements(preparation *self, const sql_table_plan *plan, qbr_error *error)
{
    sql_router *router = self->router;
    if (router->dry_run)
        return print_statements(self, plan, error);
    if (router->session->in_tx)
        return sql_fail_open_transaction(error);
    sql_router_clear_cache(router);
    if (sql_ddl_execute(router->session, &plan->statements, error) == QBR_OK)
        return QBR_OK;
    qb_error_add_prefix(error, "table \"%s\"", plan->table.definition.name.table);
    return error->status;
}

/* Returns the index of the first message whose own table has an error, or SIZE_MAX. */
static size_t find_blocked_item(const preparation *self)
{
    for (size_t i = 0; i < self->plans.count; i++)
        if (self->plans.items[i].has_error && self->plans.items[i].table.is_arriving)
            return self->plans.items[i].table.item_index;
    return SIZE_MAX;
}

static qbr_status execute_plans(preparation *self, qbr_error *error)
{
    const bool fails_batch = self->has_error && (!self->is_started || self->router->dry_run);
    const size_t blocked_index = find_blocked_item(self);
    for (size_t i = 0; i < self->plans.count; i++) {
        const sql_table_plan *plan = &self->plans.items[i];
        for (size_t k = 0; k < plan->problems.count; k++)
            if (plan->problems.items[k].is_warning || (!fails_batch && blocked_index == SIZE_MAX))
                report_problem(self->settings, &plan->problems.items[k]);
        if (plan->statements.count > 0 && !plan->has_error &&
            (!fails_batch || self->router->dry_run) && run_statements(self, plan, error) != QBR_OK)
            return error->status;
    }
    if (!fails_batch && blocked_index == SIZE_MAX)
        return QBR_OK;
    summarize_errors(self, error);
    if (fails_batch)
        return QBR_FAILED;
    qb_batch_reject(self->batch, qb_batch_get_item(self->batch, blocked_index), error);
    return QBR_OK;
}

static void clear_plans(preparation *self)
{
    for (size_t i = 0; i < self->plans.count; i++)
        sql_table_plan_free(&self->plans.items[i]);
    self->plans.count = 0;
    self->has_error = false;
}

static qbr_status prepare_tables(preparation *self, qbr_error *error)
{
    const size_t arriving_count = self->tables.count;
    for (size_t i = 0; i < arriving_count; i++)
        if (!self->tables.items[i].is_redefinition &&
            add_plan(self, &self->tables.items[i], error) != QBR_OK)
            return error->status;
    if (plan_other_tables(self, error) != QBR_OK || execute_plans(self, error) != QBR_OK)
        return error->status;
    self->is_started = true;
    for (size_t i = 0; i < arriving_count; i++) {
        const sql_announced_table *table = &self->tables.items[i];
        if (!table->is_redefinition || table->item_index >= sql_find_first_rejection(self->batch))
            continue;
        clear_plans(self);
        if (add_plan(self, table, error) != QBR_OK || execute_plans(self, error) != QBR_OK)
            return error->status;
    }
    return QBR_OK;
}

qbr_status sql_prepare_tables(sql_router *router, qb_batch *batch, sql_change_details *details,
                              qbr_error *error)
{
    preparation self = {
        .router = router, .settings = router->settings, .batch = batch, .details = details};
    if (self.settings->creates_tables && !sql_ddl_is_supported(router->session->dialect))
        return qb_fail(error, QBR_FAILED,
                       "--create-tables needs a replica on PostgreSQL, MariaDB or SQLite");
    pthread_mutex_lock(&self.settings->mutex);
    qbr_status status = sql_router_read_instance_id(router, error);
    if (status == QBR_OK)
        status = sql_read_arriving_tables(&self.tables, batch, error);
    if (status == QBR_OK)
        status = prepare_tables(&self, error);
    pthread_mutex_unlock(&self.settings->mutex);
    clear_plans(&self);
    QB_VECTOR_FREE(&self.plans);
    QB_VECTOR_FREE(&self.tables);
    qb_set_free(&self.column_hashes);
    return status == QBR_ITEM ? qb_error_set_status(error, QBR_FAILED) : status;
}

/* Sets @p is_found if the column at @p index has a value that a conversion to text would give
 * another format than an apply does. */
static qbr_status find_reformatted_value(const sql_ddl *ddl, const sql_table *table, size_t index,
                                         bool *is_found, qbr_error *error)
{
    sql_rows rows = {.arena = ddl->arena};
    const qbr_status status =
        sql_ddl_keeps_text_format(ddl, table, index)
            ? QBR_OK
            : sql_fetch_rows(
                  ddl->session, "SELECT 1 FROM {table} WHERE {column} IS NOT NULL LIMIT 1",
                  SQL_VARS({"table", table->quoted}, {"column", table->sql[index].quoted}), &rows,
                  error);
    *is_found = rows.count > 0;
    QB_VECTOR_FREE(&rows.cells);
    return status;
}

/* Runs the statement of @p ddl, which makes the column at @p index text, and requests a retry. If
 * that would reformat a value, it only prints the statement. */
static qbr_status run_text_conversion(sql_router *router, sql_target *target, size_t index,
                                      const sql_ddl *ddl, qbr_error *error)
{
    const sql_table *table = &target->replica.table;
    const char *column = table->sql[index].quoted;
    bool has_value = false;
    qbr_error text;
    if (find_reformatted_value(ddl, table, index, &has_value, error) != QBR_OK)
        return error->status;
    if (has_value) {
        qb_error_set(&text, QBR_CAUSE_OTHER,
                     "column %s of table %s cannot hold a value, and as text its earlier values "
                     "would differ from the source's; run the sync with --resnapshot after: %s;",
                     column, table->quoted, ddl->statements.items[0]);
        report_problem(router->settings, &(sql_problem){text.message, "", true});
        return QBR_OK;
    }
    if (router->session->in_tx)
        return sql_fail_open_transaction(error);
    /* The ALTER TABLE waits for the other worker's transaction, which may add a value. */
    if (sql_router_check_version(router, target, error) != QBR_OK ||
        sql_ddl_execute(router->session, &ddl->statements, error) != QBR_OK ||
        find_reformatted_value(ddl, table, index, &has_value, error) != QBR_OK)
        return error->status;
    qb_error_set(&text, QBR_CAUSE_OTHER,
                 "column %s of table %s could not hold a value, and is now text", column,
                 table->quoted);
    if (has_value) {
        (void)qb_fail(error, QBR_FAILED, "%s, but its earlier values have another format",
                      text.message);
        qb_error_set_hint(error, "run the sync with --resnapshot");
        return QBR_FAILED;
    }
    report_problem(router->settings, &(sql_problem){text.message, "", true});
    return qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_OUTDATED, "%s", text.message);
}

/* Turns the column of @p target that has refused a value into text, if --create-tables made it. */
static qbr_status widen_to_text(sql_router *router, sql_target *target, qb_arena *arena,
                                qbr_error *error)
{
    const size_t index = target->replica.row_reader.failed_column_number - 1;
    sql_ddl ddl = {router->session,
                   &router->settings->mapping,
                   {router->session->dialect, target->batch_binding.source.connector,
                    &(sql_table_definition){.column_count = 0}},
                   arena,
                   {0}};
    target->replica.row_reader.failed_column_number = 0;
    qbr_status status = sql_ddl_convert_to_text(&ddl, &target->replica.table, index, error);
    if (status == QBR_OK && ddl.statements.count > 0)
        status = run_text_conversion(router, target, index, &ddl, error);
    QB_VECTOR_FREE(&ddl.statements);
    return status;
}

static qbr_status adapt_tables(sql_router *router, qb_batch *batch, qbr_error *error)
{
    for (sql_target *target = router->targets; target; target = target->next)
        if (target->replica.row_reader.failed_column_number > 0 &&
            widen_to_text(router, target, &batch->arena, error) != QBR_OK)
            return error->status;
    /* The other worker may be about to create the table for an earlier batch. */
    const size_t index = sql_find_first_rejection(batch);
    const qb_item *item =
        index < qb_batch_get_count(batch) ? qb_batch_get_item(batch, index) : nullptr;
    if (!item || (item->cause != QBR_CAUSE_NOT_FOUND && item->cause != QBR_CAUSE_MISFIT) ||
        qb_id_equal(&item->message.id, &router->settings->retried_id))
        return QBR_OK;
    router->settings->retried_id = item->message.id;
    return qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_OUTDATED, "%s", item->rejection);
}

qbr_status sql_complete_staging(sql_router *router, qb_batch *batch, qbr_error *error)
{
    qbr_status status = QBR_OK;
    if (router->dry_run)
        return QBR_OK;
    if (router->settings->creates_tables) {
        pthread_mutex_lock(&router->settings->mutex);
        status = adapt_tables(router, batch, error);
        pthread_mutex_unlock(&router->settings->mutex);
    }
    return status == QBR_OK ? sql_apply_sequence_values(router, batch, error) : status;
}

#include "sql/replica/table_plan.h"

#include "sql/replica/privileges.h"

/* The columns of replica/ancestors.sql. */
enum {
    ANCESTOR_SCHEMA,
    ANCESTOR_NAME,
    ANCESTOR_ID
};

typedef struct table_planner {
    sql_table_plan *plan;
    sql_router *router;
    qb_change_source source;
    sql_ddl ddl;
    qb_arena *arena;
} table_planner;

static void add_problem(sql_table_plan *plan, sql_problem problem, qb_arena *arena)
{
    const sql_table_name name = plan->table.definition.name;
    qb_buffer text = {0};
    qb_buffer_printf(&text, "table \"%s%s%s\": %s", name.schema, *name.schema ? "." : "",
                     name.table, problem.text);
    problem.text = qb_arena_take_text(arena, &text);
    problem.hint = qb_arena_copy_text(arena, problem.hint);
    plan->has_error |= !problem.is_warning;
    QB_VECTOR_ADD(&plan->problems, problem);
    arena->failed |= plan->problems.failed;
}

QB_PRINTF(4, 5)
static void add_error(sql_table_plan *plan, qb_arena *arena, const char *hint, const char *format,
                      ...)
{
    qbr_error text;
    va_list arguments;
    va_start(arguments, format);
    qb_error_vset(&text, QBR_CAUSE_OTHER, format, arguments);
    va_end(arguments);
    add_problem(plan, (sql_problem){text.message, hint, false}, arena);
}

static bool names_equal(const sql_dialect *dialect, const char *first, const char *second,
                        bool is_column)
{
    const bool ignores_case = dialect == &sql_sqlite || (is_column && dialect != &sql_postgresql);
    return ignores_case ? qb_span_equal_fold(qb_span_from_text(first), qb_span_from_text(second))
                        : strcmp(first, second) == 0;
}

/* Adds an error unless the replica can have a new column for @p column. */
static void check_column_name(table_planner *planner, const sql_column_definition *column)
{
    static const char hint[] = "choose another name with --map";
    const sql_dialect *dialect = planner->router->session->dialect;
    const char *name = sql_ddl_get_column_name(&planner->ddl, column);
    const char *reason = sql_ddl_check_name(dialect, name);
    if (reason)
        add_error(planner->plan, planner->arena, hint, "the name of column \"%s\" %s", name,
                  reason);
    for (const sql_column_definition *other = planner->ddl.types.table->columns; other < column;
         other++)
        if (names_equal(dialect, name, sql_ddl_get_column_name(&planner->ddl, other), true))
            add_error(planner->plan, planner->arena, hint,
                      "columns \"%s\" and \"%s\" would have the same name", other->name,
                      column->name);
}

/* A table that is created after some of its changes were applied would lack their rows. */
static qbr_status check_no_binding(table_planner *planner, sql_table_name name, qbr_error *error)
{
    sql_session *session = planner->router->session;
    const char *binding_table = nullptr;
    sql_binding binding;
    qb_buffer schema = {0};
    sql_add_quoted_name(&schema, qb_span_from_text(name.schema), '"');
    const char *quoted_schema = qb_arena_take_text(planner->arena, &schema);
    if (sql_binding_find_table(session, *name.schema ? quoted_schema : nullptr, false,
                               &binding_table, error) != QBR_OK ||
        sql_binding_read(session, binding_table, name.table, &binding, planner->arena, error) !=
            QBR_OK)
        return error->status;
    planner->plan->is_bound = binding.exists;
    if (binding.exists && !planner->plan->table.is_truncated)
        add_error(planner->plan, planner->arena,
                  "restore the table, or run the sync with --resnapshot and delete the table's row "
                  "from " SQL_BINDING_TABLE,
                  "replica table \"%s\" has been dropped or renamed, and a new one would lack its "
                  "rows",
                  name.table);
    return QBR_OK;
}

static qbr_status plan_creation(table_planner *planner, qbr_error *error)
{
    sql_table_plan *plan = planner->plan;
    sql_router *router = planner->router;
    const sql_table_name name = sql_router_get_new_name(router, &planner->source, planner->arena);
    const char *reason = sql_ddl_check_name(router->session->dialect, name.table);
    bool has_schema = true;
    if (!reason && *name.schema)
        reason = sql_ddl_check_name(router->session->dialect, name.schema);
    if (strcmp(name.schema, "information_schema") == 0 || strcmp(name.schema, "pg_catalog") == 0)
        reason = "is in a schema of the database's catalog";
    if (reason)
        add_error(plan, planner->arena, "choose another name with --map-table", "the name %s",
                  reason);
    for (size_t i = 0; i < plan->table.definition.column_count; i++)
        check_column_name(planner, &plan->table.definition.columns[i]);
    if (check_no_binding(planner, name, error) != QBR_OK ||
        (*name.schema && router->session->dialect == &sql_postgresql &&
         sql_router_find_schema(router, name.schema, &has_schema, error) != QBR_OK))
        return error->status;
    plan->new_name = name;
    sql_ddl_create_table(&planner->ddl, name, !has_schema);
    return QBR_OK;
}

/* Sets @p is_resolved if --create-tables removes @p mismatch. */
static qbr_status resolve_mismatch(table_planner *planner, const sql_mismatch *mismatch,
                                   bool *is_resolved, qbr_error *error)
{
    const sql_table *table = &planner->plan->target->replica.table;
    const size_t previous_count = planner->ddl.statements.count;
    if (mismatch->type == SQL_MISMATCH_MISSING_COLUMN &&
        mismatch->source_column->key_position == 0) {
        check_column_name(planner, mismatch->source_column);
        sql_ddl_add_column(&planner->ddl, table, mismatch->source_column);
    } else if (mismatch->type == SQL_MISMATCH_NARROWER ||
               mismatch->type == SQL_MISMATCH_NO_CONVERSION) {
        if (sql_ddl_widen_column(&planner->ddl, table, mismatch->replica_index,
                                 mismatch->source_column, error) != QBR_OK)
            return error->status;
    }
    *is_resolved = planner->ddl.statements.count > previous_count;
    return QBR_OK;
}

/* Widens each created column that is not narrower than its source's, but would change its values.
 * resolve_mismatch() handles the columns of @p mismatches. */
static qbr_status replace_outdated_types(table_planner *planner,
                                         const sql_mismatch_vector *mismatches, qbr_error *error)
{
    const sql_table_definition *definition = &planner->plan->table.definition;
    const sql_table *table = &planner->plan->target->replica.table;
    for (size_t i = 0; i < definition->column_count; i++) {
        const sql_column_definition *source = &definition->columns[i];
        bool has_mismatch = false;
        for (size_t k = 0; k < mismatches->count; k++)
            has_mismatch |= mismatches->items[k].source_column == source &&
                            mismatches->items[k].type != SQL_MISMATCH_NOT_NULL;
        if (has_mismatch)
            continue;
        const size_t index =
            sql_mapping_resolve_field(planner->ddl.mapping, definition->name, source->name, table);
        const sql_column_definition current = sql_define_column(table, index);
        if (sql_ddl_changes_values(&planner->ddl, &current, source) &&
            sql_ddl_widen_column(&planner->ddl, table, index, source, error) != QBR_OK)
            return error->status;
    }
    return QBR_OK;
}

static qbr_status check_privileges(table_planner *planner, qbr_error *error)
{
    sql_session *session = planner->router->session;
    const sql_table *table = &planner->plan->target->replica.table;
    const char *missing = nullptr;
    if (sql_find_missing_privileges(session, table, &missing, planner->arena, error) != QBR_OK)
        return error->status;
    if (!missing)
        return QBR_OK;
    qb_buffer hint = {0};
    qb_buffer_printf(&hint, "have the table's owner run: GRANT %s ON %s TO %s;", missing,
                     table->quoted, session->user);
    add_error(planner->plan, planner->arena, qb_arena_take_text(planner->arena, &hint),
              "%s lacks %s on %s", session->user, missing, table->quoted);
    return QBR_OK;
}

static void add_partition_error(sql_table_plan *plan, const char *partition, const char *ancestor,
                                qb_arena *arena)
{
    add_error(plan, arena,
              "detach the partition in the replica, as at the source, or use --map-table",
              "replica table \"%s\" is a partition of \"%s\", which has another source", partition,
              ancestor);
}

/* A partition that the source has detached arrives as a new table, or after a truncation. */
static qbr_status check_ancestors(table_planner *planner, qbr_error *error)
{
    sql_table_plan *plan = planner->plan;
    sql_session *session = planner->router->session;
    const sql_table *table = &plan->target->replica.table;
    const char *query = sql_get_dialect_file(session->dialect, "replica/ancestors.sql");
    sql_rows *rows = &plan->ancestors;
    *rows = (sql_rows){.arena = planner->arena, .is_reused = true};
    if (!query || (plan->is_bound && !plan->table.is_truncated))
        return QBR_OK;
    if (sql_fetch_rows(session, query, SQL_VARS({"id", table->id}), rows, error) != QBR_OK)
        return error->status;
    for (size_t i = 0; i < rows->count; i++) {
        const char *name = sql_get_cell(rows, i, ANCESTOR_NAME);
        sql_binding binding;
        if (sql_binding_read_in_schema(session, sql_get_cell(rows, i, ANCESTOR_SCHEMA), name,
                                       &binding, planner->arena, error) != QBR_OK)
            return error->status;
        if (binding.exists)
            add_partition_error(plan, table->name, name, planner->arena);
    }
    return QBR_OK;
}

static bool is_partition_of(const sql_table_plan *plan, const sql_table_plan *other)
{
    for (size_t i = 0; i < plan->ancestors.count && other->target && !other->is_bound; i++)
        if (qb_text_equal(sql_get_cell(&plan->ancestors, i, ANCESTOR_ID),
                          other->target->replica.table.id))
            return true;
    return false;
}

/* Warnings and privileges are left out for a table that has received changes, since each run of a
 * sync announces the table again. */
static qbr_status compare_target(table_planner *planner, qbr_error *error)
{
    sql_table_plan *plan = planner->plan;
    const sql_router *router = planner->router;
    const bool is_thorough = router->dry_run || !plan->is_bound;
    sql_mismatch_vector mismatches = {0};
    qbr_status status =
        sql_compare_definition(&plan->table.definition, &plan->target->replica.table,
                               &router->settings->mapping, &mismatches, planner->arena, error);
    for (size_t i = 0; i < mismatches.count && status == QBR_OK; i++) {
        const sql_mismatch *mismatch = &mismatches.items[i];
        const bool is_warning = sql_mismatch_is_warning(mismatch);
        bool is_resolved = false;
        if (router->settings->creates_tables)
            status = resolve_mismatch(planner, mismatch, &is_resolved, error);
        if (is_warning && mismatch->source_column &&
            mismatch->source_column->traits & SQL_TRAIT_APPROXIMATE)
            continue;
        const bool may_be_replaced = plan->postpones_changes && plan->is_bound;
        const bool is_replaceable = may_be_replaced && sql_mismatch_fails_changes(mismatch);
        if (may_be_replaced && mismatch->type == SQL_MISMATCH_KEY && plan->table.is_arriving) {
            plan->key_mismatch = *mismatch;
            continue;
        }
        if (!is_resolved && (is_thorough || !is_warning))
            add_problem(plan,
                        (sql_problem){mismatch->text, mismatch->hint, is_warning || is_replaceable},
                        planner->arena);
    }
    if (status == QBR_OK && router->settings->creates_tables)
        status = replace_outdated_types(planner, &mismatches, error);
    QB_VECTOR_FREE(&mismatches);
    if (status == QBR_OK)
        status = check_ancestors(planner, error);
    if (status == QBR_OK && is_thorough)
        status = check_privileges(planner, error);
    /* The description may be from the cache. */
    if (status == QBR_OK && (plan->has_error || planner->ddl.statements.count > 0))
        status = sql_router_check_version(router, plan->target, error);
    return status;
}

static qbr_status plan_table(table_planner *planner, qbr_error *error)
{
    sql_table_plan *plan = planner->plan;
    sql_target *target = nullptr;
    const qbr_status status =
        sql_router_find_target(planner->router, &planner->source, &target, error);
    if (status == QBR_TRANSIENT)
        return status;
    if (status != QBR_OK && error->cause == QBR_CAUSE_NOT_FOUND &&
        planner->router->settings->creates_tables)
        return plan_creation(planner, error);
    if (status != QBR_OK) {
        add_problem(plan, (sql_problem){error->message, error->hint, false}, planner->arena);
        return QBR_OK;
    }
    plan->target = target;
    plan->is_bound = target->stored_binding.exists;
    if (sql_binding_accepts(&target->stored_binding, &planner->source))
        return compare_target(planner, error);
    /* For an arriving change, sql_router_route_change() reports this. */
    if (!plan->table.is_arriving)
        add_error(plan, planner->arena, "choose another table with --map-table",
                  "replica table \"%s\" is bound to another source", target->replica.table.name);
    return QBR_OK;
}

qb_change_source sql_get_announced_source(const sql_router *router,
                                          const sql_announced_table *table, qb_arena *arena)
{
    qb_change_source source = table->source;
    source.schema = qb_span_from_text(table->definition.name.schema);
    source.table = qb_span_from_text(table->definition.name.table);
    if (sql_router_is_local(router, &table->source)) {
        const sql_identity id =
            sql_compute_table_id(&router->instance_id, source.schema, source.table);
        source.lineage = qb_span_from_text(qb_arena_copy_text(arena, id.text));
    }
    return source;
}

qbr_status sql_plan_table(sql_table_plan *plan, sql_router *router, qb_arena *arena,
                          qbr_error *error)
{
    table_planner planner = {
        .plan = plan,
        .router = router,
        .source = sql_get_announced_source(router, &plan->table, arena),
        .ddl = {router->session,
                &router->settings->mapping,
                {router->session->dialect, plan->table.source.connector, &plan->table.definition},
                arena,
                {0}},
        .arena = arena};
    const qbr_status status = plan_table(&planner, error);
    plan->statements = planner.ddl.statements;
    return arena->failed ? qb_fail_memory(error) : status;
}

void sql_check_shared_target(sql_table_plan *plan, const sql_table_plan *earlier,
                             const sql_dialect *dialect, qb_arena *arena)
{
    const sql_table_name other = earlier->table.definition.name;
    const bool shares_new_table =
        plan->new_name.table && earlier->new_name.table &&
        names_equal(dialect, plan->new_name.schema, earlier->new_name.schema, false) &&
        names_equal(dialect, plan->new_name.table, earlier->new_name.table, false);
    const bool shares_target = plan->target && plan->target == earlier->target && !plan->is_bound;
    if (shares_target) {
        plan->problems.count = plan->statements.count = 0;
        plan->has_error = false;
    }
    const sql_table_plan *partition = is_partition_of(plan, earlier) ? plan : earlier;
    const sql_table_plan *ancestor = partition == plan ? earlier : plan;
    if (is_partition_of(partition, ancestor))
        add_partition_error(plan, partition->target->replica.table.name,
                            ancestor->target->replica.table.name, arena);
    /* For two arriving tables, sql_router_route_change() reports a shared target. */
    if (shares_new_table || (shares_target && !plan->table.is_arriving))
        add_error(plan, arena, "give one of the two another table with --map-table",
                  "it would have the same replica table as \"%s%s%s\"", other.schema,
                  *other.schema ? "." : "", other.table);
}

void sql_table_plan_free(sql_table_plan *plan)
{
    QB_VECTOR_FREE(&plan->ancestors.cells);
    QB_VECTOR_FREE(&plan->problems);
    QB_VECTOR_FREE(&plan->statements);
}

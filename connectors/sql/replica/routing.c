#include "sql/replica/routing.h"

#include <stdlib.h>
#include <strings.h>

#include "sql/core/label_key.h"
#include "sql/replica/side_effects.h"
#include "sql/replica/table_definition.h"

/* The target of every change whose source has these names. */
typedef struct sql_route {
    struct sql_route *next;
    qb_change_source source;
    sql_target *target;
} sql_route;

static bool is_qbridge_table(const char *name)
{
    static const char *const names[] = {"qbridge_marker",    "qbridge_inbox",   "qbridge_capture",
                                        "qbridge_directory", SQL_BINDING_TABLE, "qbridge_offset"};
    static const char log_prefix[] = "qbridge_log_";
    enum {
        LOG_HASH_DIGITS = 12
    };
    for (size_t i = 0; i < QB_COUNT(names); i++)
        if (strcasecmp(name, names[i]) == 0)
            return true;
    return strncasecmp(name, log_prefix, strlen(log_prefix)) == 0 &&
           strspn(name + strlen(log_prefix), "0123456789abcdefABCDEF") >= LOG_HASH_DIGITS;
}

static qbr_status fail_internal_table(const char *owner, qbr_error *error)
{
    (void)qb_fail(error, QBR_FAILED,
                  "the table is an internal table of %s, which --apply never changes", owner);
    qb_error_set_hint(error,
                      "name another table with --table, or remove the change from the head of "
                      "the queue with \"qbridge receive\"");
    return QBR_FAILED;
}

static qbr_status check_user_table(const sql_table *table, qbr_error *error)
{
    if (is_qbridge_table(table->name))
        return fail_internal_table("qbridge", error);
    if (strcmp(table->catalog_name.schema, "pg_catalog") == 0 ||
        strcmp(table->catalog_name.schema, "information_schema") == 0)
        return fail_internal_table("the database", error);
    if (table->key_count == 0)
        return qb_fail(error, QBR_FAILED,
                       "the table has no primary or unique key, which --apply needs");
    return QBR_OK;
}

/* A DELETE skips the rows that a policy hides, and reports no error. */
static qbr_status check_row_security(sql_session *session, const sql_table *table, qbr_error *error)
{
    const char *query = sql_get_dialect_file(session->dialect, "replica/row_security.sql");
    if (!query)
        return QBR_OK;
    qb_arena arena = {0};
    sql_rows rows = {.arena = &arena};
    qbr_status status = sql_fetch_rows(session, query, SQL_VARS({"id", table->id}), &rows, error);
    if (status == QBR_OK && rows.count > 0) {
        status = qb_fail(error, QBR_FAILED,
                         "row-level security restricts %s on %s for role %s, so a change could "
                         "miss the target row",
                         sql_get_cell(&rows, 0, 0), table->quoted, session->user);
        qb_error_set_hint(
            error,
            "apply as a role with BYPASSRLS, or exempt this role from each restrictive "
            "policy and run: CREATE POLICY qbridge_apply ON %s TO %s USING (true);",
            table->quoted, session->user);
    }
    QB_VECTOR_FREE(&rows.cells);
    qb_arena_free(&arena);
    return status;
}

static qbr_status open_readers(const sql_router *router, sql_replica_table *replica,
                               qbr_error *error)
{
    sql_table *table = &replica->table;
    qb_column *key = qb_arena_alloc_array(&table->arena, table->key_count, sizeof *key);
    replica->cells =
        qb_arena_alloc_array(&table->arena, table->column_count, sizeof *replica->cells);
    replica->has_value =
        qb_arena_alloc_array(&table->arena, table->column_count, sizeof *replica->has_value);
    /* No key is unique across inheritance children, so they are not part of the replica's table. */
    if (table->has_inheritance)
        table->only = qb_arena_join(&table->arena, qb_span_from_text("ONLY "),
                                    qb_span_from_text(table->quoted))
                          .data;
    if (table->arena.failed)
        return qb_fail_memory(error);
    /* SQLite enforces no declared length, so a source with the same definition can exceed that
     * length. */
    for (size_t i = 0; i < table->column_count; i++) {
        const sql_column_definition column = sql_define_column(table, i);
        table->columns[i].is_in_replica = true;
        table->columns[i].accepts_non_canonical = router->allows_loss;
        if (table->columns[i].is_dynamic)
            table->columns[i].width = 0;
        if (column.family == SQL_FAMILY_DECIMAL && column.size > 0)
            table->columns[i].max_integer_digits = sql_count_integer_digits(&column);
    }
    for (size_t i = 0; i < table->key_count; i++) {
        qb_column *column = &table->columns[table->key[i]];
        column->is_replica_key = column->selects_row = true;
        table->may_need_read_back |= column->kind == QB_ARRAY;
        key[i] = *column;
        key[i].is_required = true;
        key[i].is_generated = false;
    }
    replica->row_reader = (qb_row_reader){.columns = table->columns,
                                          .count = table->column_count,
                                          .allows_rounding = router->allows_rounding};
    replica->key_reader =
        (qb_row_reader){.columns = key, .count = table->key_count, .ignores_unknown_keys = true};
    return QBR_OK;
}

static void free_target(sql_target *target)
{
    qb_row_reader_free(&target->replica.row_reader);
    qb_row_reader_free(&target->replica.key_reader);
    sql_table_free(&target->replica.table);
    free(target);
}

static qbr_status describe_target(sql_router *router, const char *name, sql_target *target,
                                  qbr_error *error)
{
    sql_replica_table *replica = &target->replica;
    if (sql_table_describe_versioned(router->session, name, &replica->table, &replica->version,
                                     error) != QBR_OK ||
        check_user_table(&replica->table, error) != QBR_OK ||
        sql_clear_label_collations(router->session, &replica->table, error) != QBR_OK)
        return error->status;
    if (!router->session->is_read_only &&
        (check_row_security(router->session, &replica->table, error) != QBR_OK ||
         (!router->fires_triggers &&
          sql_disable_side_effects(router->session, replica, error) != QBR_OK)))
        return error->status;
    return open_readers(router, replica, error);
}

qbr_status sql_router_open_target(sql_router *router, const char *name, sql_target **out,
                                  qbr_error *error)
{
    if (is_qbridge_table(name))
        return fail_internal_table("qbridge", error);
    sql_target *target = calloc(1, sizeof *target);
    if (!target)
        return qb_fail_memory(error);
    const qbr_status status = describe_target(router, name, target, error);
    if (status != QBR_OK) {
        free_target(target);
        return status;
    }
    for (*out = router->targets; *out; *out = (*out)->next) {
        if (strcmp((*out)->replica.table.quoted, target->replica.table.quoted) == 0) {
            free_target(target);
            return QBR_OK;
        }
    }
    target->next = router->targets;
    *out = router->targets = target;
    return QBR_OK;
}

static bool is_not_found(qbr_status status, const qbr_error *error)
{
    return status == QBR_FAILED && error->cause == QBR_CAUSE_NOT_FOUND;
}

static qbr_status open_exact_name(sql_router *router, qb_span schema, qb_span table,
                                  sql_target **out, qbr_error *error)
{
    qb_buffer name = {0};
    if (schema.size > 0) {
        sql_add_quoted_name(&name, schema, '"');
        qb_buffer_add_char(&name, '.');
    }
    sql_add_quoted_name(&name, table, '"');
    const char *text = qb_buffer_get_text(&name);
    const qbr_status status =
        name.failed ? qb_fail_memory(error) : sql_router_open_target(router, text, out, error);
    qb_buffer_free(&name);
    return status;
}

/* Tries @p table as spelled, and then in lower case. An empty @p schema is the default. */
static qbr_status open_in_schema(sql_router *router, qb_span schema, qb_span table,
                                 sql_target **out, qbr_error *error)
{
    const qbr_status status = open_exact_name(router, schema, table, out, error);
    if (!is_not_found(status, error))
        return status;
    char folded[SQL_BINDING_MAX_NAME];
    for (size_t i = 0; i < table.size; i++) {
        const char letter = table.data[i];
        folded[i] = (char)(letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter);
    }
    const qb_span folded_table = {folded, table.size};
    return qb_span_equal(folded_table, table)
               ? status
               : open_exact_name(router, schema, folded_table, out, error);
}

qbr_status sql_router_read_instance_id(sql_router *router, qbr_error *error)
{
    if (!router->has_instance_id &&
        sql_read_instance_id(router->session, &router->instance_id, error) != QBR_OK)
        return error->status;
    router->has_instance_id = true;
    return QBR_OK;
}

bool sql_router_is_local(const sql_router *router, const qb_change_source *source)
{
    const sql_identity id =
        sql_compute_table_id(&router->instance_id, source->schema, source->table);
    return id.text[0] && qb_span_equal_text(qb_change_get_table_id(source), id.text);
}

static qbr_status load_binding(sql_router *router, sql_target *target, qbr_error *error)
{
    const sql_table *table = &target->replica.table;
    target->table_id =
        sql_compute_table_id(&router->instance_id, qb_span_from_text(table->catalog_name.schema),
                             qb_span_from_text(table->name));
    if (sql_binding_find_table(router->session, table->schema, false, &target->binding_table,
                               error) != QBR_OK ||
        sql_binding_read(router->session, target->binding_table, table->name,
                         &target->stored_binding, &router->arena, error) != QBR_OK)
        return error->status;
    target->batch_binding = target->stored_binding;
    return QBR_OK;
}

bool sql_is_mirrored_schema(const qb_change_source *source)
{
    return qb_span_equal_text(source->connector, "postgresql") &&
           !qb_span_equal_text(source->schema, "public");
}

qbr_status sql_router_find_schema(const sql_router *router, const char *schema, bool *exists,
                                  qbr_error *error)
{
    const char *query = sql_get_dialect_file(router->session->dialect, "replica/schema_exists.sql");
    int64_t count = 0;
    const qbr_status status =
        query && schema && *schema
            ? sql_execute_template(
                  router->session, query, SQL_VARS({"schema", schema}),
                  &(sql_statement){.on_row = sql_on_integer_row, .context = &count}, error)
            : QBR_OK;
    *exists = count > 0;
    return status;
}

static bool creates_source_schema(const sql_router *router, const qb_change_source *source)
{
    return router->settings->creates_tables && router->session->dialect == &sql_postgresql &&
           sql_is_mirrored_schema(source) && !sql_router_is_local(router, source);
}

/* Creating a schema must not redirect a source that already has a table on the search path. */
static qbr_status open_in_created_schema(sql_router *router, const qb_change_source *source,
                                         sql_target **out, qbr_error *error)
{
    qbr_status status = open_in_schema(router, source->schema, source->table, out, error);
    if (!is_not_found(status, error))
        return status;
    const qbr_error missing = *error;
    status = open_in_schema(router, (qb_span){0}, source->table, out, error);
    if (status == QBR_OK && !(*out)->replica.is_in_batch)
        status = load_binding(router, *out, error);
    if (status == QBR_TRANSIENT || (status == QBR_OK && (*out)->stored_binding.exists &&
                                    sql_binding_accepts(&(*out)->stored_binding, source)))
        return status;
    *error = missing;
    return error->status;
}

static qbr_status open_by_source_name(sql_router *router, const qb_change_source *source,
                                      sql_target **out, qbr_error *error)
{
    const qb_span default_schema = {0};
    bool schema_exists = false;
    if (is_qbridge_table(source->table.data))
        return fail_internal_table("qbridge", error);
    if (creates_source_schema(router, source))
        return open_in_created_schema(router, source, out, error);
    if (sql_router_find_schema(router, source->schema.data, &schema_exists, error) != QBR_OK)
        return error->status;
    if (!schema_exists)
        return open_in_schema(router, default_schema, source->table, out, error);
    if (sql_router_is_local(router, source)) {
        const qbr_status status = open_in_schema(router, default_schema, source->table, out, error);
        if (!is_not_found(status, error))
            return status;
    }
    const qbr_status status = open_in_schema(router, source->schema, source->table, out, error);
    return is_not_found(status, error) && !sql_is_mirrored_schema(source)
               ? open_in_schema(router, default_schema, source->table, out, error)
               : status;
}

/* The spans of @p source must end in a NUL, or be empty. */
static sql_table_name get_source_name(const qb_change_source *source)
{
    return (sql_table_name){source->schema.size > 0 ? source->schema.data : "",
                            source->table.size > 0 ? source->table.data : ""};
}

sql_table_name sql_router_get_new_name(const sql_router *router, const qb_change_source *source,
                                       qb_arena *arena)
{
    const sql_table_name name = get_source_name(source);
    const sql_mapping_rule *rule = sql_mapping_find_table(&router->settings->mapping, name);
    if (router->table_option)
        return sql_parse_table_name(router->table_option, arena);
    if (rule)
        return rule->target;
    return (sql_table_name){creates_source_schema(router, source) ? name.schema : "", name.table};
}

static qbr_status open_route_target(sql_router *router, sql_route *route, qbr_error *error)
{
    const qb_change_source *source = &route->source;
    if (router->table_option)
        return sql_router_open_target(router, router->table_option, &route->target, error);
    if (source->table.size == 0)
        return qb_fail(error, QBR_ITEM, "the change does not name a source table");
    const sql_mapping_rule *rule =
        sql_mapping_find_table(&router->settings->mapping, get_source_name(source));
    const qbr_status status =
        rule ? sql_router_open_target(router, rule->spelling, &route->target, error)
             : open_by_source_name(router, source, &route->target, error);
    if (status != QBR_OK && rule)
        qb_error_add_prefix(error, "mapped to %s", rule->spelling);
    if (is_not_found(status, error))
        qb_error_set_hint(error,
                          router->settings->creates_tables
                              ? "the message has no definition of its table: create the "
                                "table, or purge the queue and run the sync with --resnapshot"
                              : "create the table, or use --create-tables or --map-table");
    return status == QBR_FAILED ? qb_error_set_status(error, QBR_ITEM) : status;
}

static void map_fields(sql_router *router, const sql_route *route)
{
    sql_replica_table *replica = &route->target->replica;
    size_t count = 0;
    const qb_field_alias *aliases = sql_mapping_list_aliases(
        &router->settings->mapping, get_source_name(&route->source), &count, &router->arena);
    qb_row_reader_set_aliases(&replica->row_reader, aliases, count);
    qb_row_reader_set_aliases(&replica->key_reader, aliases, count);
    route->target->mapped_route = route;
}

static sql_route *get_cached_route(const sql_router *router, const qb_change_source *source)
{
    sql_route *route = router->routes;
    while (route && !qb_change_source_names_equal(&route->source, source))
        route = route->next;
    return route;
}

static qbr_status find_route(sql_router *router, const qb_change_source *source, sql_route **out,
                             qbr_error *error)
{
    if ((*out = get_cached_route(router, source)))
        return QBR_OK;
    sql_route *route = qb_arena_alloc_array(&router->arena, 1, sizeof *route);
    sql_binding copy = {0};
    sql_binding_merge(&copy, source, &router->arena);
    if (router->arena.failed)
        return qb_fail_memory(error);
    route->source = copy.source;
    if (open_route_target(router, route, error) != QBR_OK ||
        (!route->target->replica.is_in_batch && !router->session->is_read_only &&
         load_binding(router, route->target, error) != QBR_OK))
        return error->status;
    route->next = router->routes;
    *out = router->routes = route;
    return QBR_OK;
}

static qbr_status check_source_members(const qb_change_source *source, qbr_error *error)
{
    const struct {
        const char *name;
        qb_span value;
        size_t max_size;
    } members[] = {{"connector", source->connector, SQL_BINDING_MAX_NAME},
                   {"database_id", source->database_id, SQL_BINDING_MAX_NAME},
                   {"schema", source->schema, SQL_BINDING_MAX_NAME},
                   {"table", source->table, SQL_BINDING_MAX_NAME},
                   {"lineage", source->lineage, SQL_BINDING_MAX_LINEAGE}};
    for (size_t i = 0; i < QB_COUNT(members); i++)
        if (members[i].value.size > members[i].max_size || qb_span_contains(members[i].value, '\0'))
            return qb_fail(error, QBR_ITEM, "source.%s contains a NUL or exceeds %zu bytes",
                           members[i].name, members[i].max_size);
    return QBR_OK;
}

qbr_status sql_router_find_target(sql_router *router, const qb_change_source *source,
                                  sql_target **out, qbr_error *error)
{
    sql_route *route = nullptr;
    if (check_source_members(source, error) != QBR_OK ||
        find_route(router, source, &route, error) != QBR_OK)
        return error->status;
    *out = route->target;
    return QBR_OK;
}

/* Returns the name of @p source for an error message, in @p arena. */
static const char *format_source(const qb_change_source *source, qb_arena *arena)
{
    qb_buffer text = {0};
    qb_buffer_printf(&text, "\"%.*s%s%.*s\"", QB_SPAN_ARGS(source->schema),
                     source->schema.size > 0 ? "." : "", QB_SPAN_ARGS(source->table));
    if (source->connector.size > 0)
        qb_buffer_printf(&text, " of %.*s", QB_SPAN_ARGS(source->connector));
    if (source->database_id.size > 0)
        qb_buffer_printf(&text, " database %.*s", QB_SPAN_ARGS(source->database_id));
    const char *copy = qb_arena_copy_text(arena, qb_buffer_get_text(&text));
    qb_buffer_free(&text);
    return copy;
}

static qbr_status fail_other_source(sql_router *router, const sql_target *target,
                                    const qb_change_source *source, qbr_error *error)
{
    const char *name = target->replica.table.name;
    const char *bound_source = format_source(&target->batch_binding.source, &router->arena);
    const char *other_source = format_source(source, &router->arena);
    if (sql_binding_accepts(&target->stored_binding, source)) {
        /* The two sources are in one batch, and the table is bound to neither. */
        (void)qb_fail(error, QBR_FAILED,
                      "the queue has changes of both %s and %s, and table \"%s\" can have only "
                      "one source",
                      bound_source, other_source, name);
        qb_error_set_hint(error, "on a queue that has selectors, select one source with --subject; "
                                 "or sync each source to a "
                                 "separate queue, and apply each queue to a separate --table");
        return QBR_FAILED;
    }
    qb_buffer literal = {0};
    for (const char *character = name; *character; character++)
        qb_buffer_add(&literal, (const char[]){*character, '\''}, *character == '\'' ? 2 : 1);
    (void)qb_fail(error, QBR_ITEM, "table \"%s\" is bound to source %s, but the change is from %s",
                  name, bound_source, other_source);
    qb_error_set_hint(
        error,
        "apply each source to a separate table; to replace the source of this table, run: "
        "DELETE FROM %s WHERE target_table = '%s';",
        target->binding_table ? target->binding_table : SQL_BINDING_TABLE,
        qb_buffer_get_text(&literal));
    qb_buffer_free(&literal);
    return QBR_ITEM;
}

static qbr_status check_no_cycle(sql_router *router, const sql_target *target,
                                 const qb_change_source *source, qbr_error *error)
{
    /* A source that is twice in its lineage shows a cycle through a target that has no table id. */
    if (qb_change_count_in_lineage(source, qb_span_from_text(target->table_id.text)) == 0 &&
        qb_change_count_in_lineage(source, qb_change_get_table_id(source)) <= 1)
        return QBR_OK;
    (void)qb_fail(error, QBR_ITEM,
                  "replication cycle: table \"%s\" is the source of this change from %s, or is "
                  "upstream of that table",
                  target->replica.table.name, format_source(source, &router->arena));
    qb_error_set_hint(
        error, "replicate in one direction: remove one sync of the cycle with --remove, "
               "purge that sync's queue, and delete the replica's row from " SQL_BINDING_TABLE);
    return QBR_ITEM;
}

void sql_router_begin_batch(sql_router *router)
{
    for (sql_target *target = router->targets; target; target = target->next) {
        target->replica.is_in_batch = target->replica.is_key_validated = false;
        target->replica.column_set = nullptr;
        target->batch_binding = target->stored_binding;
    }
}

qbr_status sql_router_route_change(sql_router *router, const qb_change_source *source,
                                   sql_target **out, qbr_error *error)
{
    sql_route *route = nullptr;
    *out = nullptr;
    if (check_source_members(source, error) != QBR_OK)
        return error->status;
    if (router->dry_run && qb_set_contains(&router->settings->planned_hashes,
                                           sql_hash_table_spans(source->schema, source->table)))
        return QBR_OK;
    if (find_route(router, source, &route, error) != QBR_OK) {
        if (!router->table_option && source->table.size > 0)
            qb_error_add_prefix(error, "table \"%.*s%s%.*s\"", QB_SPAN_ARGS(source->schema),
                                source->schema.size > 0 ? "." : "", QB_SPAN_ARGS(source->table));
        return error->status;
    }
    sql_target *target = *out = route->target;
    target->replica.is_in_batch = true;
    if (check_no_cycle(router, target, source, error) != QBR_OK)
        return error->status;
    if (!sql_binding_accepts(&target->batch_binding, source))
        return fail_other_source(router, target, source, error);
    if (router->settings->mapping.rules.count > 0 && target->mapped_route != route)
        map_fields(router, route);
    sql_binding_merge(&target->batch_binding, source, &router->arena);
    return router->arena.failed ? qb_fail_memory(error) : QBR_OK;
}

sql_target *sql_router_get_bound_target(const sql_router *router, const qb_change_source *source)
{
    const sql_route *route = get_cached_route(router, source);
    if (!route ||
        (router->settings->mapping.rules.count > 0 && route->target->mapped_route != route))
        return nullptr;
    const qb_change_source *bound = &route->target->stored_binding.source;
    return qb_change_source_names_equal(bound, source) &&
                   qb_span_equal(bound->database_id, source->database_id) &&
                   qb_span_equal(bound->lineage, source->lineage)
               ? route->target
               : nullptr;
}

static qbr_status store_binding(sql_session *session, sql_target *target, qbr_error *error)
{
    const sql_table *table = &target->replica.table;
    if (session->in_tx)
        return sql_fail_open_transaction(error);
    if (!target->binding_table && sql_binding_find_table(session, table->schema, true,
                                                         &target->binding_table, error) != QBR_OK)
        return error->status;
    return sql_binding_replace(session, target->binding_table, table->name, &target->stored_binding,
                               &target->batch_binding, error);
}

qbr_status sql_router_store_bindings(sql_router *router, qbr_error *error)
{
    for (sql_target *target = router->targets; target; target = target->next) {
        if (sql_binding_equals(&target->stored_binding, &target->batch_binding))
            continue;
        if (!router->dry_run && store_binding(router->session, target, error) != QBR_OK)
            return error->status;
        target->stored_binding = target->batch_binding;
    }
    return QBR_OK;
}

qbr_status sql_router_check_version(const sql_router *router, const sql_target *target,
                                    qbr_error *error)
{
    return sql_check_version_of_table(router->session, &target->replica.table,
                                      target->replica.version, error);
}

static qbr_status verify_target(const sql_router *router, const sql_target *target,
                                qbr_error *error)
{
    const sql_table *table = &target->replica.table;
    if (sql_router_check_version(router, target, error) != QBR_OK)
        return error->status;
    if (!router->fires_triggers &&
        sql_check_no_new_trigger(router->session, &target->replica, error) != QBR_OK)
        return error->status;
    return router->dry_run ? QBR_OK
                           : sql_binding_verify(router->session, target->binding_table, table->name,
                                                &target->stored_binding, error);
}

qbr_status sql_router_verify_targets(sql_router *router, qbr_error *error)
{
    for (const sql_target *target = router->targets; target; target = target->next)
        if (target->replica.is_in_batch && verify_target(router, target, error) != QBR_OK)
            return error->status;
    return QBR_OK;
}

void sql_router_clear_cache(sql_router *router)
{
    while (router->targets) {
        sql_target *target = router->targets;
        router->targets = target->next;
        free_target(target);
    }
    router->routes = nullptr;
    qb_arena_free(&router->arena);
}

void sql_router_free(sql_router *router)
{
    sql_router_clear_cache(router);
    *router = (sql_router){0};
}

#include "sql/verify/pair.h"

#include <sys/stat.h>

#include "message/row.h"

/* A file can have several paths. */
static qbr_status read_file_id(verify_database *database, const char *path, qbr_error *error)
{
    struct stat file;
    if (!path || stat(path, &file) != 0)
        return qb_fail(error, QBR_FAILED, "cannot identify the file of %s",
                       database->session->connection->address);
    database->instance_id = sql_compute_table_id(
        &(sql_identity){"file"}, (qb_span){(const char *)&file.st_dev, sizeof file.st_dev},
        (qb_span){(const char *)&file.st_ino, sizeof file.st_ino});
    return QBR_OK;
}

qbr_status verify_database_open(verify_database *out, sql_connect_fn *connect, const char *address,
                                qbr_error *error)
{
    if (sql_session_open_read_only(&out->session, connect, address, error) != QBR_OK)
        return error->status;
    sql_session *session = out->session;
    if (!session->dialect->supports_capture)
        return qb_fail(error, QBR_FAILED, "verify works on PostgreSQL, MariaDB and SQLite");
    session->for_triggers = true;
    sql_rows rows = {.arena = &session->arena};
    const char *setup = sql_get_dialect_file(session->dialect, "verify/read_only.sql");
    if (setup)
        sql_defer_statement(session, setup, nullptr);
    const char *query = sql_get_dialect_file(session->dialect, "verify/session.sql");
    if (!query)
        query = sql_get_dialect_file(session->dialect, "sync/condition_settings.sql");
    const qbr_status status = sql_fetch_rows(session, query, nullptr, &rows, error);
    const char *property = sql_get_cell(&rows, 0, 0);
    QB_VECTOR_FREE(&rows.cells);
    if (status != QBR_OK)
        return status;
    if (session->dialect == &sql_sqlite)
        return read_file_id(out, property, error);
    out->settings = property;
    return sql_read_instance_id(session, &out->instance_id, error);
}

void verify_database_close(verify_database *database)
{
    sql_session_close(database->session);
    *database = (verify_database){0};
}

static qbr_status check_rows_visible(const verify_side *side, qbr_error *error)
{
    sql_session *session = side->database->session;
    sql_table *table = side->table;
    const char *query = sql_get_dialect_file(session->dialect, "replica/row_security.sql");
    sql_rows rows = {.arena = &table->arena};
    qbr_status status =
        query ? sql_fetch_rows(session, query, SQL_VARS({"id", table->id}), &rows, error) : QBR_OK;
    if (status == QBR_OK &&
        qb_span_equal_text(qb_span_from_text(sql_get_cell(&rows, 0, 0)), "SELECT")) {
        status = qb_fail(error, QBR_FAILED, "row-level security could hide rows of %s from role %s",
                         table->quoted, session->user);
        qb_error_set_hint(error, "verify as a role with BYPASSRLS");
    }
    QB_VECTOR_FREE(&rows.cells);
    return status;
}

static qbr_status prepare_side(verify_side *side, qbr_error *error)
{
    const qbr_status status = check_rows_visible(side, error);
    return status == QBR_OK
               ? sql_escapes_prepare(&side->escapes, side->table, side->database->session, error)
               : status;
}

qbr_status verify_pair_open_source(verify_pair *pair, const verify_database *source,
                                   const char *name, qbr_error *error)
{
    verify_side *side = &pair->sides[VERIFY_SOURCE];
    side->database = source;
    side->table = &pair->source_table;
    if (sql_table_describe(source->session, name, side->table, error) != QBR_OK)
        return error->status;
    if (side->table->has_inheritance)
        return qb_fail(error, QBR_FAILED,
                       "the table has child tables, across which no key is unique");
    if (side->table->key_count == 0)
        return qb_fail(error, QBR_FAILED,
                       "the table has no primary or unique key by which to match rows");
    return prepare_side(side, error);
}

static sql_identity compute_table_id(const verify_side *side)
{
    return sql_compute_table_id(&side->database->instance_id,
                                qb_span_from_text(side->table->catalog_name.schema),
                                qb_span_from_text(side->table->name));
}

static qbr_status find_replica_table(verify_pair *pair, const verify_database *replica,
                                     qbr_error *error)
{
    const verify_side *source = &pair->sides[VERIFY_SOURCE];
    verify_side *side = &pair->sides[VERIFY_REPLICA];
    const sql_identity source_id = compute_table_id(source);
    const qb_change_source names = {.connector =
                                        qb_span_from_text(source->database->session->dialect->name),
                                    .schema = qb_span_from_text(source->table->catalog_name.schema),
                                    .table = qb_span_from_text(source->table->name),
                                    .lineage = qb_span_from_text(source_id.text)};
    sql_target *target = nullptr;
    pair->router = (sql_router){.session = replica->session,
                                .settings = &pair->rules->settings,
                                .allows_rounding = pair->rules->allows_rounding,
                                .allows_loss = pair->rules->allows_loss,
                                .has_instance_id = true,
                                .instance_id = replica->instance_id};
    if (sql_router_find_target(&pair->router, &names, &target, error) != QBR_OK)
        return error->status == QBR_ITEM ? qb_error_set_status(error, QBR_FAILED) : error->status;
    side->database = replica;
    side->table = &target->replica.table;
    if (strcmp(compute_table_id(side).text, source_id.text) != 0)
        return prepare_side(side, error);
    (void)qb_fail(error, QBR_FAILED, "the replica's table is the source table itself");
    qb_error_set_hint(error, "name another database with --replica, or a table with --map-table");
    return QBR_FAILED;
}

/* MariaDB's catalog omits the columns on which the user has no privilege. */
static qbr_status check_columns_visible(const verify_side *side, qbr_error *error)
{
    return side->database->session->dialect == &sql_mariadb
               ? sql_execute_template(side->database->session, "SELECT * FROM {table} LIMIT 0",
                                      SQL_VARS({"table", side->table->quoted}), nullptr, error)
               : QBR_OK;
}

static bool contains_index(const qb_index_vector *indexes, size_t index)
{
    for (size_t i = 0; i < indexes->count; i++)
        if (indexes->items[i] == index)
            return true;
    return false;
}

static void add_index_once(qb_index_vector *indexes, size_t index)
{
    if (!contains_index(indexes, index))
        QB_VECTOR_ADD(indexes, index);
}

/* Sets @p out to the indexes of the key and of the columns in @p names, in that order. */
static qbr_status select_columns(const verify_side *side, const qb_span_vector *names,
                                 qb_index_vector *out, qbr_error *error)
{
    const sql_table *table = side->table;
    QB_VECTOR_ADD_ALL(out, table->key, table->key_count);
    if (!names) {
        for (size_t i = 0; i < table->column_count; i++)
            add_index_once(out, i);
        return check_columns_visible(side, error);
    }
    for (size_t i = 0; i < names->count; i++) {
        const size_t index = qb_column_find(table->columns, table->column_count, names->items[i]);
        if (index == table->column_count)
            return qb_fail(error, QBR_FAILED, "the source has no column \"%.*s\" of --columns",
                           QB_SPAN_ARGS(names->items[i]));
        add_index_once(out, index);
    }
    return QBR_OK;
}

/* Fills the `cells` of both sides from @p definition, whose columns are those at @p indexes. */
static void match_columns(verify_pair *pair, const sql_table_definition *definition,
                          const size_t *indexes)
{
    verify_side *source = &pair->sides[VERIFY_SOURCE];
    verify_side *replica = &pair->sides[VERIFY_REPLICA];
    const sql_table *table = replica->table;
    pair->key_count = source->table->key_count;
    for (size_t i = 0; i < definition->column_count; i++) {
        const size_t index = sql_mapping_resolve_field(
            &pair->rules->settings.mapping, definition->name, definition->columns[i].name, table);
        const bool is_in_key = i < pair->key_count;
        if (index == table->column_count && is_in_key)
            return;
        if (index == table->column_count || (table->columns[index].is_row_version && !is_in_key))
            continue;
        QB_VECTOR_ADD(&source->cells, indexes[i]);
        QB_VECTOR_ADD(&replica->cells, index);
    }
    pair->column_count = source->cells.count;
    for (size_t i = 0; i < table->key_count; i++)
        add_index_once(&replica->cells, table->key[i]);
}

static qbr_status compare_definitions(verify_pair *pair, const qb_index_vector *indexes,
                                      qbr_error *error)
{
    const sql_table *source = &pair->source_table;
    sql_table_definition definition = {
        .name = {source->catalog_name.schema, source->name},
        .column_count = indexes->count,
        .columns = qb_arena_alloc_array(&pair->arena, indexes->count, sizeof *definition.columns)};
    if (!definition.columns || indexes->failed)
        return qb_fail_memory(error);
    for (size_t i = 0; i < indexes->count; i++)
        definition.columns[i] = sql_define_column(source, indexes->items[i]);
    match_columns(pair, &definition, indexes->items);
    if (pair->sides[VERIFY_SOURCE].cells.failed || pair->sides[VERIFY_REPLICA].cells.failed)
        return qb_fail_memory(error);
    return sql_compare_definition(&definition, pair->sides[VERIFY_REPLICA].table,
                                  &pair->rules->settings.mapping, &pair->mismatches, &pair->arena,
                                  error);
}

qbr_status verify_pair_open_replica(verify_pair *pair, const verify_database *replica,
                                    verify_rules *rules, const qb_span_vector *column_names,
                                    qbr_error *error)
{
    qb_index_vector indexes = {0};
    pair->rules = rules;
    qbr_status status = select_columns(&pair->sides[VERIFY_SOURCE], column_names, &indexes, error);
    if (status == QBR_OK)
        status = find_replica_table(pair, replica, error);
    if (status == QBR_OK)
        status = compare_definitions(pair, &indexes, error);
    QB_VECTOR_FREE(&indexes);
    return status;
}

void verify_pair_free(verify_pair *pair)
{
    for (size_t i = 0; i < VERIFY_SIDE_COUNT; i++)
        QB_VECTOR_FREE(&pair->sides[i].cells);
    QB_VECTOR_FREE(&pair->mismatches);
    sql_table_free(&pair->source_table);
    sql_router_free(&pair->router);
    qb_arena_free(&pair->arena);
    *pair = (verify_pair){0};
}

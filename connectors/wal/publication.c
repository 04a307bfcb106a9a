/* Adds relations to the publication, and removes them. Only leaves are published, each with REPLICA
 * IDENTITY FULL: a partition that was published through its parent would start without that. */
#include "wal/state.h"

/* The columns of wal/leaves.sql. */
enum {
    LEAF_ID,
    LEAF_NAME,
    LEAF_ROLE,
    LEAF_MEMBERSHIP,
    LEAF_IDENTITY,
    LEAF_VERSION,
    LEAF_RESTORE_CLAUSE,
    LEAF_IS_OWNED,
    LEAF_BREAKS_WRITES,
    LEAF_PROBLEM,
    LEAF_FIX
};

/* The result of wal/leaves.sql for one table. */
typedef struct relation_list {
    wal_source *source;
    const char *table;
    qb_arena arena;
    sql_rows rows;
} relation_list;

typedef bool relation_predicate(const relation_list *list, size_t index);

static const char *format_write_conflicts(const sync_log *log, qb_arena *arena)
{
    return sql_format_template(
        sql_get_dialect_file(log->session->dialect, "wal/write_conflicts.sql"), nullptr, arena);
}

/* The sync works without the trigger, so a failure to install that is only a warning. */
qbr_status wal_install_guard(wal_source *source, qbr_error *error)
{
    sync_log *log = &source->log;
    qb_arena arena = {0};
    const char *state = nullptr;
    const sql_var *vars = SQL_VARS({"write_conflicts", format_write_conflicts(log, &arena)});
    qbr_status status = arena.failed ? qb_fail_memory(error)
                                     : sync_read_cell_from_file(log, "wal/guard_state.sql", nullptr,
                                                                &state, &arena, error);
    if (status == QBR_OK && !state &&
        (status = sync_run_script(log, "wal/guard.sql", vars, error)) == QBR_FAILED) {
        qb_error_add_prefix(error, "cannot install event trigger qbridge_wal_guard");
        log->options.warn(log->options.context, error->message);
        status = QBR_OK;
    }
    qb_arena_free(&arena);
    return status;
}

static qbr_status read_relations(relation_list *list, const char *identities, qbr_error *error)
{
    sync_log *log = &list->source->log;
    qb_buffer sources = {0};
    qb_buffer_add_text(&sources, "{NULL");
    for (size_t i = 0; sync_get_capture(log, i); i++) {
        if (!sync_is_current(sync_get_capture(log, i)))
            continue;
        qb_buffer_add_char(&sources, ',');
        qb_array_add_element(&sources, qb_span_from_text(sync_get_capture(log, i)->source));
    }
    qb_buffer_add_char(&sources, '}');
    const sql_var *vars =
        SQL_VARS({"table", list->table}, {"identities", identities}, {"log_name", log->name},
                 {"write_conflicts", format_write_conflicts(log, &list->arena)},
                 {"sources", qb_arena_take_text(&list->arena, &sources)});
    list->rows = (sql_rows){.arena = &list->arena, .is_reused = true};
    return sql_fetch_rows(log->session,
                          sql_get_dialect_file(log->session->dialect, "wal/leaves.sql"), vars,
                          &list->rows, error);
}

static void free_relations(relation_list *list)
{
    QB_VECTOR_FREE(&list->rows.cells);
    qb_arena_free(&list->arena);
}

static bool has_value(const relation_list *list, size_t index, size_t column, const char *value)
{
    return qb_span_equal_text(qb_span_from_text(sql_get_cell(&list->rows, index, column)), value);
}

static bool is_leaf(const relation_list *list, size_t index)
{
    return has_value(list, index, LEAF_ROLE, "leaf");
}

static qbr_status check_relations(const relation_list *list, qbr_error *error)
{
    for (size_t i = 0; i < list->rows.count; i++) {
        if (has_value(list, i, LEAF_ROLE, "covered")) {
            (void)qb_fail(error, QBR_FAILED, "the table is a partition of a table that is synced");
            qb_error_set_hint(error, "name only the partitioned table");
            return QBR_FAILED;
        }
        if (is_leaf(list, i) && sql_get_cell(&list->rows, i, LEAF_PROBLEM)) {
            (void)qb_fail(error, QBR_FAILED, "%s", sql_get_cell(&list->rows, i, LEAF_PROBLEM));
            qb_error_set_hint(error, "%s", sql_get_cell(&list->rows, i, LEAF_FIX));
            return QBR_FAILED;
        }
    }
    return QBR_OK;
}

qbr_status wal_check_leaves(wal_source *source, sync_table *table, qbr_error *error)
{
    relation_list list = {.source = source, .table = table->table.quoted};
    qbr_status status = read_relations(&list, "{}", error);
    if (status == QBR_OK)
        status = check_relations(&list, error);
    free_relations(&list);
    return status;
}

/* Runs @p file on the relation at @p index, with the lock timeout of sync_run_trigger_script(). */
static qbr_status alter_relation(relation_list *list, size_t index, const char *file,
                                 qbr_error *error)
{
    sync_log *log = &list->source->log;
    const char *name = sql_get_cell(&list->rows, index, LEAF_NAME);
    return sync_run_trigger_script(
        log, file,
        SQL_VARS({"table", name}, {"table_in_body", sync_escape_identifier(name, &list->arena)},
                 {"log_name", log->name},
                 {"identity", sql_get_cell(&list->rows, index, LEAF_RESTORE_CLAUSE)}),
        error);
}

/* Locking partitions one by one would conflict with each transaction that writes to two of them. */
static qbr_status lock_if_several(relation_list *list, relation_predicate *is_altered,
                                  qbr_error *error)
{
    size_t count = 0;
    for (size_t i = 0; i < list->rows.count; i++)
        count += is_leaf(list, i) && is_altered(list, i) ? 1 : 0;
    const sql_var *vars =
        SQL_VARS({"table", list->table},
                 {"table_in_body", sync_escape_identifier(list->table, &list->arena)});
    return count > 1
               ? sync_run_trigger_script(&list->source->log, "sync/lock_table.sql", vars, error)
               : QBR_OK;
}

static bool needs_publishing(const relation_list *list, size_t index)
{
    return is_leaf(list, index) && !(has_value(list, index, LEAF_MEMBERSHIP, "whole") &&
                                     has_value(list, index, LEAF_IDENTITY, "f"));
}

static qbr_status publish_relation(relation_list *list, size_t index, qbr_error *error)
{
    if ((!has_value(list, index, LEAF_IDENTITY, "f") &&
         alter_relation(list, index, "wal/set_identity.sql", error) != QBR_OK) ||
        (has_value(list, index, LEAF_MEMBERSHIP, "filtered") &&
         alter_relation(list, index, "wal/unpublish.sql", error) != QBR_OK))
        return error->status;
    return has_value(list, index, LEAF_MEMBERSHIP, "whole")
               ? QBR_OK
               : alter_relation(list, index, "wal/publish.sql", error);
}

/* Keeps the original identities of the relations for which @p is_kept is true. */
static qbr_status store_identities(relation_list *list, relation_predicate *is_kept,
                                   qbr_error *error)
{
    sync_log *log = &list->source->log;
    qb_buffer current = {0};
    qb_buffer_add_char(&current, '{');
    for (size_t i = 0; i < list->rows.count; i++)
        if (is_kept(list, i))
            qb_buffer_printf(&current, "%s\"%s\":\"%s\"", current.size > 1 ? "," : "",
                             sql_get_cell(&list->rows, i, LEAF_ID),
                             sql_get_cell(&list->rows, i, LEAF_IDENTITY));
    qb_buffer_add_char(&current, '}');
    const sql_var *vars =
        SQL_VARS({"registry", log->registry}, {"log_name", log->name}, {"table", list->table},
                 {"current", qb_arena_take_text(&list->arena, &current)});
    if (list->arena.failed)
        return qb_fail_memory(error);
    return log->script ? QBR_OK : sync_run_script(log, "wal/identities.sql", vars, error);
}

static qbr_status publish_relations(relation_list *list, qbr_error *error)
{
    if (check_relations(list, error) != QBR_OK ||
        store_identities(list, is_leaf, error) != QBR_OK ||
        lock_if_several(list, needs_publishing, error) != QBR_OK)
        return error->status;
    for (size_t i = 0; i < list->rows.count; i++)
        if (needs_publishing(list, i) && publish_relation(list, i, error) != QBR_OK)
            return error->status;
    return QBR_OK;
}

qbr_status wal_publish_leaves(wal_source *source, sync_table *table, const char *identities,
                              qbr_error *error)
{
    relation_list list = {.source = source, .table = table->table.quoted};
    qbr_status status = read_relations(&list, identities, error);
    if (status == QBR_OK)
        status = publish_relations(&list, error);
    free_relations(&list);
    return status;
}

/* A partition that is newer than the last publishing is left to the next check. */
static qbr_status add_leaves(const relation_list *list, wal_table_state *out, qbr_error *error)
{
    for (size_t i = 0; i < list->rows.count; i++) {
        if (!is_leaf(list, i) || needs_publishing(list, i))
            continue;
        const wal_leaf leaf = {
            .id = (uint32_t)strtoul(sql_get_cell(&list->rows, i, LEAF_ID), nullptr, 10),
            .version = sync_hash_text(sql_get_cell(&list->rows, i, LEAF_VERSION)),
            .name = qb_arena_copy_text(&out->arena, sql_get_cell(&list->rows, i, LEAF_NAME))};
        QB_VECTOR_ADD(&out->leaves, leaf);
    }
    return out->leaves.failed || out->arena.failed ? qb_fail_memory(error) : QBR_OK;
}

static bool has_any(const relation_list *list, relation_predicate *matches)
{
    for (size_t i = 0; i < list->rows.count; i++)
        if (matches(list, i))
            return true;
    return false;
}

qbr_status wal_read_leaves(wal_source *source, sync_table *table, wal_table_state *out,
                           bool *has_unpublished, qbr_error *error)
{
    relation_list list = {.source = source, .table = table->table.quoted};
    qbr_status status = read_relations(&list, "{}", error);
    if (status == QBR_OK && (status = check_relations(&list, error)) == QBR_OK)
        status = add_leaves(&list, out, error);
    *has_unpublished = has_any(&list, needs_publishing);
    free_relations(&list);
    return status;
}

static qbr_status release_relation(relation_list *list, size_t index, qbr_error *error)
{
    if (sql_get_cell(&list->rows, index, LEAF_RESTORE_CLAUSE) &&
        alter_relation(list, index, "wal/restore_identity.sql", error) != QBR_OK)
        return error->status;
    return has_value(list, index, LEAF_MEMBERSHIP, "none")
               ? QBR_OK
               : alter_relation(list, index, "wal/unpublish.sql", error);
}

/* Only a relation with a stored identity belongs to the capture. */
static bool is_owned(const relation_list *list, size_t index)
{
    return has_value(list, index, LEAF_IS_OWNED, "1");
}

static bool is_former(const relation_list *list, size_t index)
{
    return is_owned(list, index) &&
           (!is_leaf(list, index) || has_value(list, index, LEAF_BREAKS_WRITES, "1"));
}

static bool is_retained(const relation_list *list, size_t index)
{
    return is_owned(list, index) && !is_former(list, index);
}

static qbr_status release_relations(relation_list *list, relation_predicate *is_released,
                                    qbr_error *error)
{
    if (sync_run_script(&list->source->log, "wal/bypass_guard.sql", nullptr, error) != QBR_OK ||
        lock_if_several(list, is_released, error) != QBR_OK)
        return error->status;
    for (size_t i = 0; i < list->rows.count; i++)
        if (is_released(list, i) && release_relation(list, i, error) != QBR_OK)
            return error->status;
    return QBR_OK;
}

qbr_status wal_release_all(wal_source *source, const sync_capture *capture, qbr_error *error)
{
    relation_list list = {.source = source, .table = capture->source};
    qbr_status status = read_relations(&list, capture->last_key, error);
    if (status == QBR_OK)
        status = release_relations(&list, is_owned, error);
    free_relations(&list);
    return status;
}

static bool is_covered(const relation_list *list, size_t index)
{
    return has_value(list, index, LEAF_ROLE, "covered");
}

qbr_status wal_release_former(wal_source *source, const sync_capture *capture, wal_table *table,
                              qbr_error *error)
{
    sync_log *log = &source->log;
    relation_list list = {.source = source, .table = capture->source};
    qbr_status status = read_relations(&list, capture->last_key, error);
    table->is_partition = has_any(&list, is_covered);
    table->leaves_version = sql_hash_cells(list.rows.cells.items, list.rows.cells.count, 0);
    if (status == QBR_OK && has_any(&list, is_former)) {
        if ((status = sql_begin_transaction(log->session, nullptr, false, error)) == QBR_OK &&
            (status = release_relations(&list, is_former, error)) == QBR_OK)
            status = store_identities(&list, is_retained, error);
        status = sync_end_trigger_change(
            log, SQL_VARS({"table", capture->source}, {"name", capture->source}), status, error);
    }
    free_relations(&list);
    return status;
}

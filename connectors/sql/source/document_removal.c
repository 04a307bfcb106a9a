/* Deletes the children of a batch's rows. */
#include "sql/source/document.h"

static void select_rows(sql_documents *documents, const qb_batch *batch, qb_range range)
{
    sql_document_level *root = documents->levels;
    root->selected_indexes.count = 0;
    for (size_t i = 0; i < root->rows.count && root->rows.items[i].item_index < range.to; i++) {
        const size_t item_index = root->rows.items[i].item_index;
        if (item_index >= range.from && !qb_batch_get_item(batch, item_index)->rejection)
            QB_VECTOR_ADD(&root->selected_indexes, i);
    }
    for (sql_document_level *level = root + 1; level < root + documents->level_count; level++) {
        const qb_index_vector *parents = &root[level->link->parent].selected_indexes;
        level->selected_indexes.count = 0;
        level->selected_indexes.failed |= parents->failed;
        for (size_t i = 0; i < parents->count; i++)
            for (size_t index = level->first_indexes[parents->items[i]]; index != SQL_NO_ROW;
                 index = level->rows.items[index].next_index)
                QB_VECTOR_ADD(&level->selected_indexes, index);
    }
}

/* The result is invalid if `documents->cells.failed` is set. */
static sql_locators collect_locators(sql_documents *documents, const sql_document_level *level,
                                     const size_t *indexes, size_t count)
{
    documents->cells.count = 0;
    for (size_t i = 0; i < count; i++)
        QB_VECTOR_ADD_ALL(&documents->cells, level->rows.items[indexes[i]].locator,
                          level->query->locator_width);
    return (sql_locators){documents->cells.items, count, &documents->scratch};
}

/* Each of these builds the DELETE for as many of the @p count rows at @p indexes as fit in one
 * statement, and returns that number. */

static size_t delete_by_locator(sql_documents *documents, const sql_document_level *level,
                                const size_t *indexes, size_t count)
{
    count = qb_min(count, level->query->max_rows);
    const sql_locators rows = collect_locators(documents, level, indexes, count);
    if (!documents->cells.failed)
        sql_query_remove(level->query, &documents->builder, rows);
    return count;
}

static size_t delete_by_foreign_key(sql_documents *documents, const sql_document_level *level,
                                    const size_t *indexes, size_t count)
{
    sql_table table = *level->query->table;
    table.key = level->link->child_columns;
    table.key_count = level->link->key->column_count;
    const size_t max_keys = sql_get_max_keys(level->query->dialect, &table);
    size_t key_count = 0;
    size_t row_count = 0;
    for (; row_count < count; row_count++) {
        const sql_document_row *row = &level->rows.items[indexes[row_count]];
        if (level->first_indexes[row->parent_index] != indexes[row_count])
            continue;
        if (key_count == max_keys)
            break;
        QB_VECTOR_ADD_ALL(&documents->cells, row->foreign_key, table.key_count);
        key_count++;
    }
    qb_buffer_printf(&documents->builder.text, "DELETE FROM %s WHERE ", table.quoted);
    if (!documents->cells.failed)
        sql_add_key_in(&documents->builder, &table, documents->cells.items, key_count);
    /* InnoDB checks each row as it is deleted, and a row usually references an earlier one. */
    const sql_table *keyed_table = level->query->table;
    for (size_t i = 0; table.is_referenced && i < keyed_table->key_count; i++)
        qb_buffer_printf(&documents->builder.text, "%s%s DESC", i > 0 ? ", " : " ORDER BY ",
                         table.sql[keyed_table->key[i]].quoted);
    return row_count;
}

static qbr_status delete_selected_rows(sql_documents *documents, sql_session *session,
                                       const sql_document_level *level, qbr_error *error)
{
    const qb_index_vector *selected = &level->selected_indexes;
    for (size_t offset = 0, count; offset < selected->count; offset += count) {
        documents->cells.count = 0;
        sql_builder_reset(&documents->builder, session->connection);
        count = (level->deletes_by_foreign_key ? delete_by_foreign_key : delete_by_locator)(
            documents, level, selected->items + offset, selected->count - offset);
        if (documents->cells.failed)
            return qb_fail_memory(error);
        if (sql_run_builder(session, &documents->builder,
                            &(sql_statement){.effect = sql_expect_exactly(SQL_DELETE_ROWS, count)},
                            error) != QBR_OK)
            return error->status;
    }
    return QBR_OK;
}

static qbr_status delete_level(sql_documents *documents, sql_session *session,
                               sql_document_level *level, qbr_error *error)
{
    const sql_table *table = level->query->table;
    const bool is_guarded = sql_is_loss_guard_enabled(documents->levels[0].query->options);
    int64_t deletion_count = 0;
    if (level->selected_indexes.failed)
        return qb_fail_memory(error);
    if (level->selected_indexes.count == 0)
        return QBR_OK;
    if ((is_guarded && sql_count_deletions(&level->loss_watch, session, table, &deletion_count,
                                           error) != QBR_OK) ||
        delete_selected_rows(documents, session, level, error) != QBR_OK ||
        (is_guarded && sql_check_deletions(&level->loss_watch, session, table, deletion_count,
                                           level->selected_indexes.count, error) != QBR_OK)) {
        qb_error_add_prefix(error, "table \"%s\"", table->name);
        return error->status;
    }
    return QBR_OK;
}

/* Counts the rows of @p level that reference a selected row of its parent's level. */
static qbr_status count_children(sql_documents *documents, sql_session *session,
                                 const sql_document_level *level, int64_t *out, qbr_error *error)
{
    const sql_document_level *parent = &documents->levels[level->link->parent];
    const qb_index_vector *selected = &parent->selected_indexes;
    *out = 0;
    for (size_t offset = 0, count; offset < selected->count; offset += count) {
        int64_t child_count = 0;
        count = qb_min(parent->query->max_rows, selected->count - offset);
        const sql_child_selection selection = {
            .link = level->link,
            .parent_query = parent->query,
            .parents = collect_locators(documents, parent, selected->items + offset, count)};
        if (documents->cells.failed)
            return qb_fail_memory(error);
        sql_builder_reset(&documents->builder, session->connection);
        sql_query_count_children(level->query, &documents->builder, selection);
        if (sql_run_builder(session, &documents->builder,
                            &(sql_statement){.on_row = sql_on_integer_row, .context = &child_count},
                            error) != QBR_OK)
            return error->status;
        *out += child_count;
    }
    return QBR_OK;
}

/* Fails if a trigger has given a selected row of the level at @p index a child that a cascade would
 * reach. */
static qbr_status check_no_new_child(sql_documents *documents, sql_session *session, size_t index,
                                     qbr_error *error)
{
    if (!sql_is_loss_guard_enabled(documents->levels[0].query->options) ||
        !sql_needs_stable_locator(documents->schema, index))
        return QBR_OK;
    for (size_t i = index + 1; i < documents->level_count; i++) {
        const sql_document_level *level = &documents->levels[i];
        const char *side_effect = level->link->key->delete_side_effect;
        int64_t remaining_count = 0;
        if (level->link->parent == index && side_effect &&
            count_children(documents, session, level, &remaining_count, error) != QBR_OK)
            return error->status;
        if (remaining_count > 0)
            return qb_fail(error, QBR_ITEM,
                           "a trigger has added children that are not in the message, so deleting "
                           "their parent would %s",
                           side_effect);
    }
    return QBR_OK;
}

qbr_status sql_delete_children(sql_documents *documents, sql_session *session,
                               const qb_batch *batch, qb_range range, qbr_error *error)
{
    select_rows(documents, batch, range);
    for (size_t i = documents->level_count - 1; i > 0; i--)
        if (check_no_new_child(documents, session, i, error) != QBR_OK ||
            delete_level(documents, session, &documents->levels[i], error) != QBR_OK)
            return error->status;
    return check_no_new_child(documents, session, 0, error);
}

bool sql_needs_cascade_check(const sql_documents *documents)
{
    for (size_t i = 1; i < documents->level_count; i++)
        if (documents->levels[i].link->key->delete_side_effect)
            return documents->levels[0].query->dialect->has_unchecked_writers &&
                   sql_is_loss_guard_enabled(documents->levels[0].query->options);
    return false;
}

qbr_status sql_check_cascades(sql_documents *documents, sql_session *observer, qbr_error *error)
{
    for (size_t i = 1; i < documents->level_count; i++) {
        const sql_document_level *level = &documents->levels[i];
        int64_t committed_count = 0;
        if (level->link->key->delete_side_effect &&
            count_children(documents, observer, level, &committed_count, error) != QBR_OK)
            return error->status;
        if ((size_t)committed_count > level->selected_indexes.count)
            return qb_fail(error, QBR_TRANSIENT,
                           "a writer with foreign keys disabled has added a row to table \"%s\" "
                           "after its parent was read",
                           level->query->table->name);
    }
    return QBR_OK;
}

#include "sql/core/label_key.h"

#include "base/set.h"

/* Whether a label is empty or repeated. May be true wrongly. */
static bool has_ambiguous_label(const qb_column *column)
{
    qb_set hashes = {0};
    bool is_ambiguous = false;
    for (size_t i = 0; i < column->label_count && !is_ambiguous; i++) {
        const uint64_t hash = sql_hash_cells(&column->labels[i], 1, 0);
        is_ambiguous = column->labels[i].size == 0 || qb_set_contains(&hashes, hash) ||
                       !qb_set_add(&hashes, hash);
    }
    qb_set_free(&hashes);
    return is_ambiguous;
}

qbr_status sql_check_label_keys(const sql_table *table, qbr_error *error)
{
    for (size_t i = 0; i < table->key_count; i++) {
        if (!has_ambiguous_label(&table->columns[table->key[i]]))
            continue;
        (void)qb_fail(error, QBR_FAILED,
                      "two rows could have keys with the same text, since column %s has an empty "
                      "or a repeated label",
                      table->sql[table->key[i]].quoted);
        qb_error_set_hint(error, "give each label a distinct text that is not empty");
        return QBR_FAILED;
    }
    return QBR_OK;
}

/* The name of a collation begins with that of its character set. */
static qbr_status count_distinct_labels(sql_session *session, const qb_column *column,
                                        const char *collation, int64_t *out, qbr_error *error)
{
    sql_builder *builder = &session->builder;
    sql_builder_reset(builder, session->connection);
    qb_buffer_printf(&builder->text,
                     "SELECT COUNT(DISTINCT CONVERT(label USING %.*s) COLLATE %s) FROM (",
                     (int)strcspn(collation, "_"), collation, collation);
    for (size_t i = 0; i < column->label_count; i++)
        sql_add_param(builder, i > 0 ? " UNION ALL SELECT {value}" : "SELECT {value} AS label",
                      (sql_param){column->labels[i], SQL_AS_TEXT});
    sql_add_text(builder, ") labels");
    return sql_run_builder(session, builder,
                           &(sql_statement){.on_row = sql_on_integer_row, .context = out}, error);
}

qbr_status sql_clear_label_collations(sql_session *session, sql_table *table, qbr_error *error)
{
    for (size_t i = 0; i < table->key_count; i++) {
        const qb_column *column = &table->columns[table->key[i]];
        sql_column *sql = &table->sql[table->key[i]];
        int64_t distinct_count = (int64_t)column->label_count;
        if (!column->labels || !sql->collation)
            continue;
        /* No label ends in a space. */
        if (strcmp(sql->collation, "rtrim") != 0 &&
            count_distinct_labels(session, column, sql->collation, &distinct_count, error) !=
                QBR_OK)
            return error->status;
        if ((size_t)distinct_count == column->label_count)
            sql->collation = nullptr;
    }
    return QBR_OK;
}

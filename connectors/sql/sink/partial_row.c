#include "sql/sink/partial_row.h"

bool sql_is_partial(const sql_table *table, const sql_column_set *column_set)
{
    size_t key_count = 0;
    size_t writable_count = 0;
    if (column_set->count == table->column_count)
        return false;
    for (size_t i = 0; i < column_set->count; i++)
        key_count += table->sql[column_set->columns[i]].in_key;
    for (size_t i = 0; i < table->column_count; i++)
        writable_count += !table->columns[i].is_generated;
    return key_count == table->key_count && column_set->count < writable_count;
}

const qb_column *sql_find_missing_column(const sql_table *table, const sql_column_set *column_set)
{
    /* A column set is in the table's order. */
    for (size_t i = 0, set_index = 0; i < table->column_count; i++) {
        if (set_index < column_set->count && column_set->columns[set_index] == i)
            set_index++;
        else if (table->columns[i].is_required)
            return &table->columns[i];
    }
    return nullptr;
}

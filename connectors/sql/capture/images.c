/* The SQL with which MariaDB and SQLite format a row as a list of literals: see literal_list.h. A
 * trigger's cost depends on the number of its functions, so each database's own quoting is used. */
#include "sql/capture/log.h"

enum {
    MAX_PRINTF_VALUES = 100 /* SQLite limits a function to 127 arguments. */
};

/* Returns @p template with @p value as {value}. */
static const char *wrap_value(sql_table *table, const char *template, const char *value)
{
    return sql_format_template(template, SQL_VARS({"value", value}), &table->arena);
}

static const char *qualify_column(sql_table *table, const char *row, size_t index)
{
    return sql_format_template("{row}.{column}",
                               SQL_VARS({"row", row}, {"column", table->sql[index].quoted}),
                               &table->arena);
}

/* printf() returns NULL for a result that is too long, and zeroblob() then raises that error. */
const char *sync_format_sqlite_image(sql_table *table, const char *row, const size_t *indexes,
                                     size_t count)
{
    qb_buffer out = {0};
    qb_buffer_add_text(&out, "ifnull(");
    for (size_t first = 0; first < count; first += MAX_PRINTF_VALUES) {
        const size_t end = qb_min(first + MAX_PRINTF_VALUES, count);
        qb_buffer_add_text(&out, first == 0 ? "printf('" : " || printf('");
        for (size_t i = first; i < end; i++)
            qb_buffer_add_text(&out, i == 0 ? "[%Q" : ",%Q");
        qb_buffer_add_text(&out, end == count ? "]'" : "'");
        for (size_t i = first; i < end; i++) {
            const size_t index = indexes ? indexes[i] : i;
            qb_buffer_printf(&out, ",\n        %s",
                             wrap_value(table, table->sql[index].read_template,
                                        qualify_column(table, row, index)));
        }
        qb_buffer_add_char(&out, ')');
    }
    qb_buffer_add_text(&out, ", zeroblob(1 << 31))");
    return qb_arena_take_text(&table->arena, &out);
}

static bool is_number_or_time(qb_kind kind)
{
    return (kind >= QB_INTEGER && kind <= QB_BOOLEAN) || (kind >= QB_DATE && kind <= QB_ZONED);
}

/* Returns the value of the column at @p index, with any text as UTF-8 bytes. */
static const char *format_mariadb_value(sync_table *source, const char *row, size_t index)
{
    sql_table *table = &source->table;
    const char *column = qualify_column(table, row, index);
    if (source->legacy_templates[index]) {
        const char *converted = wrap_value(table, "REGEXP_REPLACE({value}, '(*FAIL)', '')", column);
        return sql_format_template(
            sql_get_dialect_file(&sql_mariadb, "sync/legacy_image.sql"),
            SQL_VARS({"value", column}, {"converted", converted},
                     {"round_trip", wrap_value(table, source->legacy_templates[index], converted)}),
            &table->arena);
    }
    const char *value = wrap_value(table, table->sql[index].read_template, column);
    const qb_kind kind = table->columns[index].kind;
    if (is_number_or_time(kind))
        return value;
    return wrap_value(table,
                      kind == QB_BINARY ? "CAST({value} AS BINARY)"
                                        : "CAST(CONVERT({value} USING utf8mb4) AS BINARY)",
                      value);
}

const char *sync_format_image(sql_session *session, sync_table *source, const char *row)
{
    sql_table *table = &source->table;
    if (session->dialect == &sql_sqlite)
        return sync_format_sqlite_image(table, row, nullptr, table->column_count);
    if (session->dialect != &sql_mariadb)
        return "";
    qb_buffer out = {0};
    qb_buffer_add_text(&out, "CONCAT_WS(x'2c'");
    for (size_t i = 0; i < table->column_count; i++)
        qb_buffer_printf(&out, ",\n        QUOTE(%s)", format_mariadb_value(source, row, i));
    qb_buffer_add_char(&out, ')');
    return qb_arena_take_text(&table->arena, &out);
}

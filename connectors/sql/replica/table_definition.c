/* Derives a definition from a table's description. */
#include "sql/replica/table_definition.h"

#include "format/number.h"

typedef struct type_size {
    const char *prefix; /* Of the declared type. */
    int64_t size;
} type_size;

static const sql_type_family FAMILY_OF_KIND[QB_KIND_COUNT] = {
    [QB_TEXT] = SQL_FAMILY_TEXT,       [QB_INTEGER] = SQL_FAMILY_INTEGER,
    [QB_DECIMAL] = SQL_FAMILY_DECIMAL, [QB_FLOAT] = SQL_FAMILY_FLOAT,
    [QB_DOUBLE] = SQL_FAMILY_FLOAT,    [QB_SINGLE] = SQL_FAMILY_FLOAT,
    [QB_BOOLEAN] = SQL_FAMILY_BOOLEAN, [QB_BINARY] = SQL_FAMILY_BINARY,
    [QB_HEX] = SQL_FAMILY_BINARY,      [QB_BITS] = SQL_FAMILY_BITS,
    [QB_JSON] = SQL_FAMILY_JSON,       [QB_DATE] = SQL_FAMILY_DATE,
    [QB_TIME] = SQL_FAMILY_TIME,       [QB_TIMESTAMP] = SQL_FAMILY_TIMESTAMP,
    [QB_ZONED] = SQL_FAMILY_TIMESTAMP, [QB_LITERAL] = SQL_FAMILY_LITERAL,
    [QB_ARRAY] = SQL_FAMILY_LITERAL,   [QB_ZONED_LIST] = SQL_FAMILY_LITERAL,
    [QB_ANY] = SQL_FAMILY_ANY,
};

static sql_type_family get_family(const qb_column *column)
{
    if (column->accepts_integers)
        return SQL_FAMILY_INTEGER;
    if (column->is_uuid)
        return SQL_FAMILY_UUID;
    /* Of the databases with a time type, only MariaDB has `is_finite`. */
    if (column->kind == QB_TIME && column->is_finite)
        return SQL_FAMILY_DURATION;
    return FAMILY_OF_KIND[column->kind];
}

/* Returns the size that the name of @p type implies, or else its first argument, or else 0. */
static int64_t parse_size(const char *type)
{
    static const type_size sizes[] = {{"tinyint", 8},          {"smallint", 16},  {"year", 16},
                                      {"mediumint", 24},       {"int", 32},       {"oid", 32},
                                      {"bigint", 64},          {"tinyblob", 255}, {"blob", 65535},
                                      {"mediumblob", 16777215}};
    for (size_t i = 0; i < QB_COUNT(sizes); i++)
        if (qb_span_starts_with(qb_span_from_text(type), sizes[i].prefix))
            return sizes[i].size;
    qb_span arguments = qb_span_from_text(type);
    int64_t size = 0;
    qb_span_split(&arguments, '(');
    if (arguments.data)
        qb_span_to_int(qb_consume_digits(&arguments), &size);
    return size;
}

static int64_t get_size(const qb_column *column, sql_type_family family, const char *type)
{
    if (family == SQL_FAMILY_FLOAT)
        return column->is_single_precision || column->kind == QB_SINGLE ? 32 : 64;
    const int64_t size = column->is_dynamic ? 0 : parse_size(type);
    switch (family) {
    case SQL_FAMILY_INTEGER:
        return size > 0 ? size : 64;
    case SQL_FAMILY_TEXT:
    case SQL_FAMILY_BINARY:
    case SQL_FAMILY_BITS:
        return column->width > 0 && !column->is_dynamic ? (int64_t)column->width : size;
    case SQL_FAMILY_DECIMAL:
        return size;
    default:
        return 0;
    }
}

static unsigned get_traits(const qb_column *column, const sql_column *sql, const char *type)
{
    const bool is_unsigned =
        column->is_unsigned || column->is_bit_field || strstr(type, " unsigned") != nullptr;
    return (sql->is_not_null ? SQL_TRAIT_NOT_NULL : 0U) |
           (column->is_generated ? SQL_TRAIT_GENERATED : 0U) |
           (sql->sequence || column->generates_for_null ? SQL_TRAIT_AUTO_INCREMENT : 0U) |
           (is_unsigned ? SQL_TRAIT_UNSIGNED : 0U) |
           (column->kind == QB_ZONED ? SQL_TRAIT_TIME_ZONE : 0U) |
           (column->counts_bytes ? SQL_TRAIT_COUNTS_BYTES : 0U) |
           (column->is_dynamic ? SQL_TRAIT_DYNAMIC : 0U) |
           (column->has_text_affinity ? SQL_TRAIT_TEXT_AFFINITY : 0U);
}

sql_column_definition sql_define_column(const sql_table *table, size_t index)
{
    const qb_column *column = &table->columns[index];
    const sql_column *sql = &table->sql[index];
    const char *type = sql->declared_type ? sql->declared_type : "";
    const sql_type_family family = get_family(column);
    size_t key_position = table->key_count;
    while (key_position > 0 && table->key[key_position - 1] != index)
        key_position--;
    return (sql_column_definition){.name = column->name.data,
                                   .family = family,
                                   .size = get_size(column, family, type),
                                   .scale = column->scale,
                                   .traits = get_traits(column, sql, type),
                                   .source_type = type,
                                   .key_position = key_position,
                                   .collation = key_position > 0 ? sql->collation : nullptr};
}

bool sql_define_table(sql_table_definition *out, const sql_table *table, qb_arena *arena)
{
    *out = (sql_table_definition){
        .name = {table->catalog_name.schema, table->name},
        .columns = qb_arena_alloc_array(arena, table->column_count, sizeof *out->columns)};
    for (size_t i = 0; out->columns && i < table->column_count; i++)
        out->columns[out->column_count++] = sql_define_column(table, i);
    return !arena->failed;
}

const sql_column_definition *sql_find_defined_column(const sql_table_definition *definition,
                                                     qb_span name)
{
    for (size_t i = 0; i < definition->column_count; i++)
        if (qb_span_equal_text(name, definition->columns[i].name))
            return &definition->columns[i];
    return nullptr;
}

int64_t sql_count_integer_digits(const sql_column_definition *column)
{
    if (column->size == 0)
        return INT32_MAX;
    if (column->family == SQL_FAMILY_DECIMAL)
        return column->size - (column->scale == QB_ANY_SCALE ? 0 : column->scale);
    const int64_t bit_count = column->traits & SQL_TRAIT_UNSIGNED ? column->size : column->size - 1;
    return bit_count * 30103 / 100000 + 1; /* The factor is the decimal logarithm of 2. */
}

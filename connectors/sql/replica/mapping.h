/* The names that --map-table and --map give to a source's tables and columns in a replica. */
#ifndef QB_SQL_REPLICA_MAPPING_H
#define QB_SQL_REPLICA_MAPPING_H

#include "message/row.h"
#include "sql/core/table.h"

/** A table's name, unquoted. `schema` is "" if there is none. */
typedef struct sql_table_name {
    const char *schema;
    const char *table;
} sql_table_name;

static inline uint64_t sql_hash_table_spans(qb_span schema, qb_span table)
{
    return qb_span_hash(table, qb_span_hash(schema, 0));
}

static inline uint64_t sql_hash_table_name(sql_table_name name)
{
    return sql_hash_table_spans(qb_span_from_text(name.schema), qb_span_from_text(name.table));
}

/** Parses "[SCHEMA.]TABLE" into @p arena. Any other @p text is the name of a table. */
sql_table_name sql_parse_table_name(const char *text, qb_arena *arena);

/** One value of --map-table or --map. In `source`, "" matches every schema or table. */
typedef struct sql_mapping_rule {
    sql_table_name source;
    const char *field;     /* "" for --map-table. */
    sql_table_name target; /* For --map-table. */
    const char *spelling;  /* The target table in SQL syntax, or the target column unquoted. */
} sql_mapping_rule;

/** A zeroed mapping renames nothing. */
typedef struct sql_mapping {
    QB_VECTOR(sql_mapping_rule) rules;
    qb_arena arena;
} sql_mapping;

/** Parses @p tables, each "[SCHEMA.]TABLE=[SCHEMA.]TABLE", and @p columns, each
 * "[[SCHEMA.]TABLE.]FIELD=COLUMN", into a zeroed @p out. Either list is nullptr or ends in nullptr.
 * A name may be in double quotes. Fails with QBR_USAGE. Free @p out whatever the result. */
qbr_status sql_mapping_parse(sql_mapping *out, const char *const *tables,
                             const char *const *columns, qbr_error *error);

/** Returns the most specific --map-table rule for @p source, or nullptr. */
const sql_mapping_rule *sql_mapping_find_table(const sql_mapping *mapping, sql_table_name source);

/** Returns the column of the most specific --map rule for @p field of @p source, or nullptr. */
const char *sql_mapping_find_column(const sql_mapping *mapping, sql_table_name source,
                                    const char *field);

/** Returns the --map rules that apply to @p source, in @p arena, and sets @p count. */
qb_field_alias *sql_mapping_list_aliases(const sql_mapping *mapping, sql_table_name source,
                                         size_t *count, qb_arena *arena);

/** Returns the index of the column of @p replica that receives @p field of @p source, or
 * `replica->column_count`. */
size_t sql_mapping_resolve_field(const sql_mapping *mapping, sql_table_name source,
                                 const char *field, const sql_table *replica);

void sql_mapping_free(sql_mapping *mapping);

#endif

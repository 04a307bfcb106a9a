/* A table's columns and key, in terms that are the same for every database. */
#ifndef QB_SQL_REPLICA_TABLE_DEFINITION_H
#define QB_SQL_REPLICA_TABLE_DEFINITION_H

#include "sql/replica/mapping.h"

typedef enum sql_type_family {
    SQL_FAMILY_TEXT,
    SQL_FAMILY_INTEGER,
    SQL_FAMILY_DECIMAL,
    SQL_FAMILY_FLOAT,
    SQL_FAMILY_BOOLEAN,
    SQL_FAMILY_BINARY,
    SQL_FAMILY_BITS,
    SQL_FAMILY_JSON,
    SQL_FAMILY_DATE,
    SQL_FAMILY_TIME,
    SQL_FAMILY_DURATION, /* MariaDB's TIME, from -838 to 838 hours. */
    SQL_FAMILY_TIMESTAMP,
    SQL_FAMILY_UUID,
    SQL_FAMILY_LITERAL, /* See QB_LITERAL. */
    SQL_FAMILY_ANY,
    SQL_FAMILY_COUNT
} sql_type_family;

typedef enum sql_column_trait {
    SQL_TRAIT_NOT_NULL = 1 << 0,
    SQL_TRAIT_GENERATED = 1 << 1,
    SQL_TRAIT_AUTO_INCREMENT = 1 << 2, /* A sequence or a counter supplies its default. */
    SQL_TRAIT_UNSIGNED = 1 << 3,
    SQL_TRAIT_TIME_ZONE = 1 << 4,
    SQL_TRAIT_COUNTS_BYTES = 1 << 5, /* This and the following are as in qb_column. */
    SQL_TRAIT_DYNAMIC = 1 << 6,
    SQL_TRAIT_TEXT_AFFINITY = 1 << 7,
    SQL_TRAIT_APPROXIMATE = 1 << 8 /* The source's own type may be narrower. */
} sql_column_trait;

typedef struct sql_column_definition {
    const char *name;
    sql_type_family family;
    /* The length of text, binary or a bit string, the digits of a decimal, or the bits of an
     * integer or a float. 0 if there is no limit. */
    int64_t size;
    int64_t scale;           /* The decimal places of a number or a second, or QB_ANY_SCALE. */
    unsigned traits;         /* sql_column_trait flags. */
    const char *source_type; /* As its own database spells the type, or "". */
    size_t key_position;     /* From 1, or 0 if the column is not in the key. */
    const char *collation;   /* For a column of the key: see sql_column. */
} sql_column_definition;

typedef struct sql_table_definition {
    sql_table_name name;
    size_t column_count;
    sql_column_definition *columns;
} sql_table_definition;

/* table_definition.c */

/** The result points into @p table. */
sql_column_definition sql_define_column(const sql_table *table, size_t index);

/** Sets @p out to the definition of @p table, in @p arena and pointing into @p table. To omit a
 * column outside the key, remove its element. Returns false if allocation fails. */
bool sql_define_table(sql_table_definition *out, const sql_table *table, qb_arena *arena);

/** Returns the column of @p definition whose name is exactly @p name, or nullptr. */
const sql_column_definition *sql_find_defined_column(const sql_table_definition *definition,
                                                     qb_span name);

/** Returns the decimal digits before the point that a value of the integer or decimal @p column can
 * have, or INT32_MAX. */
int64_t sql_count_integer_digits(const sql_column_definition *column);

/* definition_json.c */

/** Appends @p definition as a JSON object. docs/replicas.md has the format. */
void sql_write_definition(qb_buffer *out, const sql_table_definition *definition);

/** Parses untrusted @p json into @p arena. Fails with QBR_ITEM. */
qbr_status sql_read_definition(sql_table_definition *out, qb_span json, qb_arena *arena,
                               qbr_error *error);

/* definition_comparison.c */

/** From SQL_MISMATCH_NARROWER on, a mismatch affects only some values, and is a warning. */
typedef enum sql_mismatch_type {
    SQL_MISMATCH_MISSING_COLUMN,
    SQL_MISMATCH_SHARED_COLUMN,   /* Two columns of the source have one column of the replica. */
    SQL_MISMATCH_REQUIRED_COLUMN, /* The replica needs a value that the source lacks. */
    SQL_MISMATCH_KEY,
    SQL_MISMATCH_NO_CONVERSION,
    SQL_MISMATCH_NARROWER,
    SQL_MISMATCH_NOT_NULL
} sql_mismatch_type;

typedef struct sql_mismatch {
    sql_mismatch_type type;
    const sql_column_definition *source_column; /* Or nullptr. */
    size_t replica_index;                       /* Of the column, or SIZE_MAX. */
    const char *text;
    const char *hint;
} sql_mismatch;

typedef QB_VECTOR(sql_mismatch) sql_mismatch_vector;

static inline bool sql_mismatch_is_warning(const sql_mismatch *mismatch)
{
    return mismatch->type >= SQL_MISMATCH_NARROWER;
}

/** Whether a change that @p mismatch affects would fail by itself. */
static inline bool sql_mismatch_fails_changes(const sql_mismatch *mismatch)
{
    return mismatch->type != SQL_MISMATCH_SHARED_COLUMN && mismatch->type != SQL_MISMATCH_KEY;
}

/** Whether the type of @p replica lacks the length, the range or the precision of @p source. NaN,
 * the infinities and the range of years are ignored. */
bool sql_is_narrower(const sql_column_definition *replica, const sql_column_definition *source);

/** Appends every mismatch between @p source and @p replica to @p out, with texts in @p arena. */
qbr_status sql_compare_definition(const sql_table_definition *source, const sql_table *replica,
                                  const sql_mapping *mapping, sql_mismatch_vector *out,
                                  qb_arena *arena, qbr_error *error);

#endif

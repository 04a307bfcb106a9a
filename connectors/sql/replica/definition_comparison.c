/* Compares a source's definition with a replica's table. */
#include "sql/replica/table_definition.h"

#include <float.h>

#include "format/conversion.h"

enum {
    MAX_UTF8_BYTES = 4,
    MAX_TIME_SCALE = 6
};

typedef struct table_comparison {
    const sql_table_definition *source;
    const sql_table *replica;
    /* For each column of `replica`, the column of `source` that it receives, or nullptr. */
    const sql_column_definition **inputs;
    sql_mismatch_vector *mismatches;
    qb_arena *arena;
} table_comparison;

static const qb_source_type SOURCE_TYPE_OF_FAMILY[SQL_FAMILY_COUNT] = {
    [SQL_FAMILY_TEXT] = QB_FROM_TEXT,       [SQL_FAMILY_INTEGER] = QB_FROM_NUMBER,
    [SQL_FAMILY_DECIMAL] = QB_FROM_NUMBER,  [SQL_FAMILY_FLOAT] = QB_FROM_NUMBER,
    [SQL_FAMILY_BOOLEAN] = QB_FROM_BOOLEAN, [SQL_FAMILY_BINARY] = QB_FROM_BINARY,
    [SQL_FAMILY_BITS] = QB_FROM_BITS,       [SQL_FAMILY_JSON] = QB_FROM_JSON,
    [SQL_FAMILY_DATE] = QB_FROM_TIME,       [SQL_FAMILY_TIME] = QB_FROM_TIME,
    [SQL_FAMILY_DURATION] = QB_FROM_TIME,   [SQL_FAMILY_TIMESTAMP] = QB_FROM_TIME,
    [SQL_FAMILY_UUID] = QB_FROM_LITERAL,    [SQL_FAMILY_LITERAL] = QB_FROM_LITERAL,
    [SQL_FAMILY_ANY] = QB_FROM_TEXT};

static bool is_shorter(int64_t replica_size, int64_t source_size)
{
    return replica_size > 0 && (source_size == 0 || source_size > replica_size);
}

static bool is_text_narrower(const sql_column_definition *replica,
                             const sql_column_definition *source)
{
    if (source->family != SQL_FAMILY_TEXT)
        return source->family == SQL_FAMILY_BINARY;
    const bool needs_bytes = replica->traits & ~source->traits & SQL_TRAIT_COUNTS_BYTES;
    return is_shorter(replica->size, needs_bytes ? MAX_UTF8_BYTES * source->size : source->size);
}

static bool is_integer_narrower(const sql_column_definition *replica,
                                const sql_column_definition *source)
{
    if (source->family == SQL_FAMILY_DECIMAL)
        return source->scale > 0 || (replica->traits & SQL_TRAIT_UNSIGNED) ||
               sql_count_integer_digits(source) >= sql_count_integer_digits(replica);
    if (source->family != SQL_FAMILY_INTEGER)
        return source->family != SQL_FAMILY_BOOLEAN;
    if (replica->traits & SQL_TRAIT_UNSIGNED)
        return !(source->traits & SQL_TRAIT_UNSIGNED) || replica->size < source->size;
    return source->traits & SQL_TRAIT_UNSIGNED ? replica->size <= source->size
                                               : replica->size < source->size;
}

/* Whether a binary float with @p digit_count exact digits rounds a value of @p source. */
static bool exceeds_digits(const sql_column_definition *source, int64_t digit_count)
{
    if (source->family == SQL_FAMILY_INTEGER)
        return sql_count_integer_digits(source) > digit_count;
    if (source->family == SQL_FAMILY_DECIMAL)
        return is_shorter(digit_count, source->size);
    return source->family != SQL_FAMILY_BOOLEAN && source->family != SQL_FAMILY_FLOAT;
}

static bool is_decimal_narrower(const sql_column_definition *replica,
                                const sql_column_definition *source)
{
    if ((replica->traits & SQL_TRAIT_DYNAMIC) && !(replica->traits & SQL_TRAIT_TEXT_AFFINITY))
        return source->family == SQL_FAMILY_INTEGER
                   ? source->size == 64 && (source->traits & SQL_TRAIT_UNSIGNED)
                   : exceeds_digits(source, DBL_DIG);
    if (source->family == SQL_FAMILY_FLOAT)
        return replica->size > 0;
    if (source->family != SQL_FAMILY_INTEGER && source->family != SQL_FAMILY_DECIMAL)
        return source->family != SQL_FAMILY_BOOLEAN;
    return replica->scale < (source->family == SQL_FAMILY_INTEGER ? 0 : source->scale) ||
           sql_count_integer_digits(replica) < sql_count_integer_digits(source);
}

static bool has_fewer_fraction_digits(const sql_column_definition *replica,
                                      const sql_column_definition *source)
{
    return replica->scale < source->scale && replica->scale < MAX_TIME_SCALE;
}

bool sql_is_narrower(const sql_column_definition *replica, const sql_column_definition *source)
{
    const bool is_same_family = replica->family == source->family;
    switch (replica->family) {
    case SQL_FAMILY_TEXT:
        return is_text_narrower(replica, source);
    case SQL_FAMILY_INTEGER:
        return is_integer_narrower(replica, source);
    case SQL_FAMILY_DECIMAL:
        return !(is_same_family && replica->traits & source->traits & SQL_TRAIT_DYNAMIC) &&
               is_decimal_narrower(replica, source);
    case SQL_FAMILY_FLOAT:
        return is_same_family ? replica->size < source->size
                              : exceeds_digits(source, replica->size > 32 ? DBL_DIG : FLT_DIG);
    case SQL_FAMILY_BINARY:
    case SQL_FAMILY_BITS:
        return is_shorter(replica->size, source->size);
    case SQL_FAMILY_TIMESTAMP:
        return is_same_family ? has_fewer_fraction_digits(replica, source)
                              : source->family != SQL_FAMILY_DATE;
    case SQL_FAMILY_TIME:
    case SQL_FAMILY_DURATION:
        return (!is_same_family && source->family != SQL_FAMILY_TIME) ||
               has_fewer_fraction_digits(replica, source);
    case SQL_FAMILY_LITERAL:
        return !is_same_family && source->family != SQL_FAMILY_DURATION;
    default:
        return !is_same_family && replica->family != SQL_FAMILY_ANY;
    }
}

QB_PRINTF(3, 4)
static void add_mismatch(table_comparison *comparison, sql_mismatch mismatch, const char *format,
                         ...)
{
    qbr_error text;
    va_list arguments;
    va_start(arguments, format);
    qb_error_vset(&text, QBR_CAUSE_MISFIT, format, arguments);
    va_end(arguments);
    mismatch.text = qb_arena_copy_text(comparison->arena, text.message);
    QB_VECTOR_ADD(comparison->mismatches, mismatch);
}

static void compare_types(table_comparison *comparison, const sql_column_definition *source,
                          size_t index)
{
    const sql_column_definition replica = sql_define_column(comparison->replica, index);
    sql_mismatch mismatch = {SQL_MISMATCH_NARROWER, source, index,
                             .hint = "change the column's type"};
    /* In SQLite the declared type says little about the values. */
    if (!(source->traits & SQL_TRAIT_DYNAMIC) &&
        !qb_has_conversion(SOURCE_TYPE_OF_FAMILY[source->family],
                           &comparison->replica->columns[index])) {
        mismatch.type = SQL_MISMATCH_NO_CONVERSION;
        add_mismatch(comparison, mismatch,
                     "column \"%s\" has type %s, to which the source's type %s has no conversion",
                     replica.name, replica.source_type, source->source_type);
    } else if (sql_is_narrower(&replica, source)) {
        add_mismatch(comparison, mismatch,
                     "column \"%s\" has type %s, which cannot hold every value of the source's "
                     "type %s",
                     replica.name, replica.source_type, source->source_type);
    }
    if ((replica.traits & ~source->traits & SQL_TRAIT_NOT_NULL) && source->key_position == 0 &&
        !(replica.traits & SQL_TRAIT_GENERATED))
        add_mismatch(comparison,
                     (sql_mismatch){SQL_MISMATCH_NOT_NULL, source, index,
                                    .hint = "drop the column's NOT NULL constraint"},
                     "column \"%s\" is NOT NULL, and the source's is nullable", replica.name);
}

static void compare_source_column(table_comparison *comparison, const sql_column_definition *source,
                                  size_t index)
{
    const sql_table *replica = comparison->replica;
    if (index == replica->column_count) {
        add_mismatch(comparison,
                     (sql_mismatch){SQL_MISMATCH_MISSING_COLUMN, source, SIZE_MAX,
                                    .hint = "add the column, or use --create-tables or --map"},
                     "the table has no column \"%s\"", source->name);
    } else if (comparison->inputs[index]) {
        add_mismatch(comparison,
                     (sql_mismatch){SQL_MISMATCH_SHARED_COLUMN, source, index,
                                    .hint = "rename one of the two with --map"},
                     "column \"%s\" would receive both \"%s\" and \"%s\"",
                     replica->columns[index].name.data, comparison->inputs[index]->name,
                     source->name);
    } else {
        comparison->inputs[index] = source;
        compare_types(comparison, source, index);
    }
    if (source->key_position > 0 && index < replica->column_count && !replica->sql[index].in_key)
        add_mismatch(comparison,
                     (sql_mismatch){SQL_MISMATCH_KEY, source, index,
                                    .hint = "give the table the source's key"},
                     "the key of \"%s\" lacks column \"%s\" of the source's key, so two rows could "
                     "be merged",
                     replica->name, source->name);
}

static void compare_replica_column(table_comparison *comparison, size_t index)
{
    const sql_table *replica = comparison->replica;
    const sql_column_definition *source = comparison->inputs[index];
    const sql_column *sql = &replica->sql[index];
    const char *name = replica->columns[index].name.data;
    if (!source && sql->in_key)
        add_mismatch(comparison,
                     (sql_mismatch){SQL_MISMATCH_KEY, nullptr, index,
                                    .hint = "give the table the source's key, or use --map"},
                     "the source has no value for column \"%s\" of the key", name);
    else if (!source && replica->columns[index].is_required)
        add_mismatch(comparison,
                     (sql_mismatch){SQL_MISMATCH_REQUIRED_COLUMN, nullptr, index,
                                    .hint = "make the column nullable, or use --map"},
                     "the source has no value for column \"%s\", which is NOT NULL and has no "
                     "default",
                     name);
    else if (sql->in_key && sql->collation &&
             (!source->collation || strcmp(source->collation, sql->collation) != 0))
        add_mismatch(comparison,
                     (sql_mismatch){SQL_MISMATCH_KEY, source, index,
                                    .hint =
                                        "make the column a plain varchar; in MariaDB add COLLATE "
                                        "utf8mb4_nopad_bin, and in MySQL utf8mb4_0900_bin"},
                     "column \"%s\" in the key of \"%s\" compares loosely (%s) and unlike the "
                     "source column, so two rows could be merged",
                     name, replica->name, sql->collation);
}

qbr_status sql_compare_definition(const sql_table_definition *source, const sql_table *replica,
                                  const sql_mapping *mapping, sql_mismatch_vector *out,
                                  qb_arena *arena, qbr_error *error)
{
    table_comparison comparison = {source, replica, .mismatches = out, .arena = arena};
    comparison.inputs = (const sql_column_definition **)qb_arena_alloc_array(
        arena, replica->column_count, sizeof *comparison.inputs);
    if (arena->failed)
        return qb_fail_memory(error);
    for (size_t i = 0; i < source->column_count; i++)
        compare_source_column(
            &comparison, &source->columns[i],
            sql_mapping_resolve_field(mapping, source->name, source->columns[i].name, replica));
    for (size_t i = 0; i < replica->column_count; i++)
        compare_replica_column(&comparison, i);
    return out->failed || arena->failed ? qb_fail_memory(error) : QBR_OK;
}

#include "sql/replica/column_types.h"

#include <float.h>
#include <inttypes.h>
#include <stdio.h>

#include "format/number.h"

enum {
    MAX_TIME_SCALE = 6,
    UUID_LENGTH = 36,
    MAX_UTF8_BYTES = 4,
    POSTGRESQL_MAX_LENGTH = 10 << 20,
    POSTGRESQL_MAX_PRECISION = 1000,
    MARIADB_MAX_PRECISION = 65,
    MARIADB_MAX_SCALE = 30,
    MARIADB_MAX_VARCHAR = 1000,
    /* The limits of InnoDB. Those of a row are 8,126 and 65,535 bytes, less space for later
     * columns. */
    MARIADB_MAX_KEY_BYTES = 3072,
    MARIADB_MAX_PAGE_BYTES = 7000,
    MARIADB_MAX_ROW_BYTES = 60'000,
    MARIADB_MAX_INLINE_BYTES = 255, /* A longer column can be stored outside its row's page. */
    MARIADB_FIXED_BYTES = 41        /* An upper bound for such a column, or for any other type. */
};

static const char *const POSTGRESQL_TYPES =
    "smallint,integer,bigint,numeric,real,double precision,boolean,text,character varying,"
    "character,bpchar,bytea,bit,bit varying,json,jsonb,jsonpath,xml,uuid,date,"
    "time without time zone,time with time zone,timestamp without time zone,"
    "timestamp with time zone,interval,inet,cidr,macaddr,macaddr8,tsvector,tsquery,pg_lsn,"
    "point,line,lseg,box,path,polygon,circle,int4range,int8range,numrange,tsrange,tstzrange,"
    "daterange,int4multirange,int8multirange,nummultirange,tsmultirange,tstzmultirange,"
    "datemultirange";

static const char *const MARIADB_TYPES =
    "tinyint,tinyint unsigned,smallint,smallint unsigned,mediumint,mediumint unsigned,int,"
    "int unsigned,bigint,bigint unsigned,decimal,float,double,bit,year,date,time,datetime,uuid,"
    "inet4,inet6,geometry,point,linestring,polygon,multipoint,multilinestring,multipolygon,"
    "geometrycollection";

/* Whether @p type, without its numeric arguments, is one of the comma-separated @p names. */
static bool is_known_type(qb_span type, const char *names)
{
    char name[64];
    qb_span suffix = type;
    const qb_span prefix = qb_span_split(&suffix, '(');
    if (suffix.data) {
        qb_span arguments = qb_span_split(&suffix, ')');
        const bool has_precision = qb_consume_digits(&arguments).size > 0;
        if (qb_span_starts_with(arguments, ",")) {
            arguments = qb_span_skip(arguments, qb_span_starts_with(arguments, ",-") ? 2 : 1);
            qb_consume_digits(&arguments);
        }
        if (!suffix.data || !has_precision || arguments.size > 0)
            return false;
    }
    return type.size < sizeof name &&
           snprintf(name, sizeof name, "%.*s%.*s", QB_SPAN_ARGS(prefix), QB_SPAN_ARGS(suffix)) >
               0 &&
           sql_has_trait(names, name);
}

static bool has_same_database(const sql_type_request *request)
{
    return qb_span_equal_text(request->connector, request->dialect->name);
}

static int64_t get_time_scale(const sql_column_definition *column)
{
    return column->scale >= 0 && column->scale < MAX_TIME_SCALE ? column->scale : MAX_TIME_SCALE;
}

/* The bits of a signed integer that holds every value of @p column. */
static int64_t count_signed_bits(const sql_column_definition *column)
{
    return column->traits & SQL_TRAIT_UNSIGNED ? column->size + 1 : column->size;
}

static int64_t get_decimal_scale(const sql_column_definition *column)
{
    return column->scale > 0 ? column->scale : 0;
}

/* Returns at least INT32_MAX if there is no limit. */
static int64_t get_decimal_precision(const sql_column_definition *column)
{
    const int64_t digit_count = sql_count_integer_digits(column);
    return (digit_count > 0 ? digit_count : 0) + get_decimal_scale(column);
}

static void add_decimal(qb_buffer *out, const char *name, const sql_column_definition *column)
{
    qb_buffer_printf(out, "%s(%" PRId64 ",%" PRId64 ")", name, get_decimal_precision(column),
                     get_decimal_scale(column));
}

static const char *get_integer_name(int64_t bit_count)
{
    if (bit_count <= 32)
        return bit_count <= 16 ? "smallint" : "integer";
    return bit_count <= 64 ? "bigint" : "numeric(20,0)";
}

static bool keeps_postgresql_type(const sql_type_request *request,
                                  const sql_column_definition *column)
{
    qb_span type = qb_span_from_text(column->source_type);
    if (type.size > 2 && strcmp(type.data + type.size - 2, "[]") == 0)
        type.size -= 2;
    /* A key may compare loosely only in the same way as the source's. */
    return has_same_database(request) && is_known_type(type, POSTGRESQL_TYPES) &&
           (!column->collation || strcmp(column->collation, "rtrim") == 0);
}

static void add_postgresql_type(qb_buffer *out, const sql_type_request *request,
                                const sql_column_definition *column)
{
    static const char *const names[SQL_FAMILY_COUNT] = {
        [SQL_FAMILY_DECIMAL] = "numeric", [SQL_FAMILY_BOOLEAN] = "boolean",
        [SQL_FAMILY_BINARY] = "bytea",    [SQL_FAMILY_BITS] = "bit varying",
        [SQL_FAMILY_JSON] = "json",       [SQL_FAMILY_DATE] = "date",
        [SQL_FAMILY_TIME] = "time",       [SQL_FAMILY_DURATION] = "interval",
        [SQL_FAMILY_UUID] = "uuid"};
    const sql_type_family family = column->family;
    if (keeps_postgresql_type(request, column))
        qb_buffer_add_text(out, column->source_type);
    else if (family == SQL_FAMILY_LITERAL && strncmp(column->source_type, "interval ", 9) == 0)
        qb_buffer_add_text(out, "interval");
    else if (family == SQL_FAMILY_TEXT && column->size > 0 &&
             column->size <= POSTGRESQL_MAX_LENGTH && !(column->traits & SQL_TRAIT_COUNTS_BYTES))
        qb_buffer_printf(out, "character varying(%" PRId64 ")", column->size);
    else if (family == SQL_FAMILY_INTEGER)
        qb_buffer_add_text(out, get_integer_name(count_signed_bits(column)));
    else if (family == SQL_FAMILY_DECIMAL &&
             get_decimal_precision(column) <= POSTGRESQL_MAX_PRECISION)
        add_decimal(out, "numeric", column);
    else if (family == SQL_FAMILY_FLOAT)
        qb_buffer_add_text(out, column->size <= 32 ? "real" : "double precision");
    else if (family == SQL_FAMILY_TIMESTAMP)
        qb_buffer_add_text(out, column->traits & SQL_TRAIT_TIME_ZONE
                                    ? "timestamp with time zone"
                                    : "timestamp without time zone");
    else
        qb_buffer_add_text(out, names[family] ? names[family] : "text");
}

static bool keeps_mariadb_type(const sql_type_request *request, const sql_column_definition *column)
{
    return has_same_database(request) &&
           is_known_type(qb_span_from_text(column->source_type), MARIADB_TYPES);
}

/* Returns the maximum bytes of @p column as a MariaDB string, INT64_MAX if there is no maximum, or
 * 0 if the column gets another type. */
static int64_t count_string_bytes(const sql_type_request *request,
                                  const sql_column_definition *column)
{
    if (keeps_mariadb_type(request, column))
        return 0;
    switch (column->family) {
    case SQL_FAMILY_BINARY:
        return column->size > 0 ? column->size : INT64_MAX;
    case SQL_FAMILY_TEXT:
    case SQL_FAMILY_BITS:
        return column->size > 0 ? MAX_UTF8_BYTES * column->size : INT64_MAX;
    case SQL_FAMILY_UUID:
        return (int64_t)MAX_UTF8_BYTES * UUID_LENGTH;
    case SQL_FAMILY_DECIMAL:
        return (column->traits & SQL_TRAIT_DYNAMIC) ||
                       (get_decimal_precision(column) <= MARIADB_MAX_PRECISION &&
                        column->scale <= MARIADB_MAX_SCALE)
                   ? 0
                   : INT64_MAX;
    case SQL_FAMILY_JSON:
    case SQL_FAMILY_LITERAL:
    case SQL_FAMILY_ANY:
        return INT64_MAX;
    default:
        return 0;
    }
}

static int64_t count_key_bytes(const sql_type_request *request, int64_t max_column_bytes)
{
    int64_t total = 0;
    for (size_t i = 0; i < request->table->column_count; i++) {
        const sql_column_definition *column = &request->table->columns[i];
        if (column->key_position == 0)
            continue;
        const int64_t size = count_string_bytes(request, column);
        total += size == 0 ? MARIADB_FIXED_BYTES
                           : (int64_t)qb_min((size_t)size, (size_t)max_column_bytes);
    }
    return total;
}

bool sql_is_key_shortened(const sql_type_request *request)
{
    return count_key_bytes(request, MARIADB_MAX_KEY_BYTES + 1) > MARIADB_MAX_KEY_BYTES;
}

/* Returns the most bytes that each string of the key can have. */
static int64_t get_key_column_limit(const sql_type_request *request)
{
    int64_t limit = MARIADB_MAX_KEY_BYTES;
    while (limit > MAX_UTF8_BYTES && count_key_bytes(request, limit) > MARIADB_MAX_KEY_BYTES)
        limit -= MAX_UTF8_BYTES;
    return limit;
}

static bool is_short_string(int64_t size)
{
    return size > 0 && size <= (int64_t)MAX_UTF8_BYTES * MARIADB_MAX_VARCHAR;
}

/* Whether a row fits its limits if every short string is a varchar. */
static bool has_space_for_varchars(const sql_type_request *request)
{
    int64_t page_bytes = 0;
    int64_t row_bytes = MARIADB_MAX_KEY_BYTES;
    for (size_t i = 0; i < request->table->column_count; i++) {
        const int64_t size = count_string_bytes(request, &request->table->columns[i]);
        page_bytes += size > 0 && size <= MARIADB_MAX_INLINE_BYTES ? size + 1 : MARIADB_FIXED_BYTES;
        row_bytes += is_short_string(size) ? size + 2 : MARIADB_FIXED_BYTES;
    }
    return page_bytes <= MARIADB_MAX_PAGE_BYTES && row_bytes <= MARIADB_MAX_ROW_BYTES;
}

static void add_mariadb_string(qb_buffer *out, const sql_type_request *request,
                               const sql_column_definition *column, int64_t size)
{
    const bool is_binary = column->family == SQL_FAMILY_BINARY;
    if (column->key_position > 0)
        size = (int64_t)qb_min((size_t)size, (size_t)get_key_column_limit(request));
    if (column->key_position == 0 && !(is_short_string(size) && has_space_for_varchars(request)))
        qb_buffer_add_text(out, is_binary ? "longblob" : "longtext");
    else if (is_binary)
        qb_buffer_printf(out, "varbinary(%" PRId64 ")", size);
    else
        qb_buffer_printf(out, "varchar(%" PRId64 ")", size / MAX_UTF8_BYTES);
    if (!is_binary)
        qb_buffer_add_text(out, " CHARACTER SET utf8mb4");
    if (!is_binary && column->key_position > 0)
        qb_buffer_add_text(out, request->dialect == &sql_mysql ? " COLLATE utf8mb4_0900_bin"
                                                               : " COLLATE utf8mb4_nopad_bin");
}

static void add_mariadb_type(qb_buffer *out, const sql_type_request *request,
                             const sql_column_definition *column)
{
    const sql_type_family family = column->family;
    const int64_t string_size = count_string_bytes(request, column);
    if (keeps_mariadb_type(request, column))
        qb_buffer_add_text(out, column->source_type);
    else if (family == SQL_FAMILY_JSON && has_same_database(request) && column->key_position == 0)
        qb_buffer_add_text(out, "json"); /* Refuses a value of more than 32 levels. */
    else if (string_size > 0)
        add_mariadb_string(out, request, column, string_size);
    else if (family == SQL_FAMILY_INTEGER)
        qb_buffer_printf(out, "%s%s", get_integer_name(column->size),
                         column->traits & SQL_TRAIT_UNSIGNED ? " unsigned" : "");
    else if (family == SQL_FAMILY_DECIMAL && (column->traits & SQL_TRAIT_DYNAMIC))
        qb_buffer_printf(out, "decimal(%d,%d)", MARIADB_MAX_PRECISION, MARIADB_MAX_SCALE);
    else if (family == SQL_FAMILY_DECIMAL)
        add_decimal(out, "decimal", column);
    else if (family == SQL_FAMILY_FLOAT)
        qb_buffer_add_text(out, column->size <= 32 ? "float" : "double");
    else if (family == SQL_FAMILY_BOOLEAN || family == SQL_FAMILY_DATE)
        qb_buffer_add_text(out, family == SQL_FAMILY_DATE ? "date" : "tinyint(1)");
    else
        qb_buffer_printf(out, "%s(%" PRId64 ")",
                         family == SQL_FAMILY_TIMESTAMP ? "datetime" : "time",
                         get_time_scale(column));
}

/* "TEXT" after another name gives the column text affinity, so that no digit is lost. */
static const char *get_sqlite_type(const sql_type_request *request,
                                   const sql_column_definition *column)
{
    const bool is_dynamic = column->traits & SQL_TRAIT_DYNAMIC;
    /* SQLite cannot widen a column, and a DATE column refuses MariaDB's zero dates. */
    const bool keeps_time = !qb_span_equal_text(request->connector, sql_mariadb.name) &&
                            !(column->traits & SQL_TRAIT_TEXT_AFFINITY);
    const bool is_generated_key = column == sql_find_generated_key(request->table);
    switch (column->family) {
    case SQL_FAMILY_INTEGER:
        if (count_signed_bits(column) > 64 && !is_generated_key)
            return "DECIMAL TEXT";
        /* A key of type INTEGER is the row id, which holds only integers. */
        return is_dynamic && !is_generated_key ? "INT" : "INTEGER";
    case SQL_FAMILY_DECIMAL:
        if (is_dynamic)
            return column->traits & SQL_TRAIT_TEXT_AFFINITY ? "DECIMAL TEXT" : "DECIMAL";
        return get_decimal_precision(column) <= DBL_DIG ? "DECIMAL" : "DECIMAL TEXT";
    case SQL_FAMILY_FLOAT:
        return "REAL";
    case SQL_FAMILY_BOOLEAN:
        return column->traits & SQL_TRAIT_TEXT_AFFINITY ? "TEXT" : "BOOLEAN";
    case SQL_FAMILY_BINARY:
        return "BLOB";
    case SQL_FAMILY_JSON:
        return is_dynamic && !(column->traits & SQL_TRAIT_TEXT_AFFINITY) ? "JSON" : "JSON TEXT";
    case SQL_FAMILY_DATE:
        return keeps_time ? "DATE" : "TEXT";
    case SQL_FAMILY_TIMESTAMP:
        if (!keeps_time)
            return "TEXT";
        return column->traits & SQL_TRAIT_TIME_ZONE ? "TIMESTAMPTZ" : "DATETIME";
    case SQL_FAMILY_ANY:
        return "";
    default:
        return "TEXT";
    }
}

void sql_add_column_type(qb_buffer *out, const sql_type_request *request,
                         const sql_column_definition *column)
{
    if (request->dialect == &sql_postgresql)
        add_postgresql_type(out, request, column);
    else if (request->dialect == &sql_sqlite)
        qb_buffer_add_text(out, get_sqlite_type(request, column));
    else
        add_mariadb_type(out, request, column);
}

const sql_column_definition *sql_find_generated_key(const sql_table_definition *table)
{
    for (size_t i = 0; i < table->column_count; i++) {
        const sql_column_definition *column = &table->columns[i];
        if (column->key_position > 0 && column->family == SQL_FAMILY_INTEGER &&
            (column->traits & SQL_TRAIT_AUTO_INCREMENT))
            return column;
    }
    return nullptr;
}

/* Reading the rows of catalog/columns.sql into the descriptions of a table's columns. */
#include "sql/core/lexer.h"
#include "sql/core/table.h"

enum {
    COLUMN_NAME,
    COLUMN_KIND,
    COLUMN_WIDTH,
    COLUMN_SCALE,
    COLUMN_KEY_POSITION,
    COLUMN_TRAITS,
    COLUMN_READ,
    COLUMN_WRITE,
    COLUMN_TYPE,
    COLUMN_COLLATION,
    COLUMN_MEMBERS_ID,
    COLUMN_SEQUENCE,
    COLUMN_SEQUENCE_RANGE,
    COLUMN_DECLARED_TYPE
};

enum {
    TABLE_ACCESS_DENIED = 1142 /* MariaDB's code. */
};

static int64_t get_number(const sql_rows *rows, size_t row, size_t column, int64_t default_value)
{
    qb_span_to_int(qb_span_from_text(sql_get_cell(rows, row, column)), &default_value);
    return default_value;
}

static const char *get_interval_units(const char *traits)
{
    static const char *const unit_lists[] = {"Y", "YM", "YMWD", "YMWDH", "YMWDHm"};
    for (size_t i = 0; i < QB_COUNT(unit_lists); i++)
        if (sql_has_trait(traits, unit_lists[i]))
            return unit_lists[i];
    return nullptr;
}

static int get_ticks_per_minute(const char *traits)
{
    if (sql_has_trait(traits, "18000 ticks"))
        return 18000;
    return sql_has_trait(traits, "1 tick") ? 1 : 0;
}

static qb_lossy_type get_lossy_type(const char *traits)
{
    for (qb_lossy_type type = QB_NOT_LOSSY + 1; type < QB_LOSSY_TYPE_COUNT; type++)
        if (sql_has_trait(traits, qb_get_lossy_type_name(type)))
            return type;
    return QB_NOT_LOSSY;
}

static char unescape_label_byte(char escaped)
{
    switch (escaped) {
    case 'n':
        return '\n';
    case 'r':
        return '\r';
    case '0':
        return '\0';
    default:
        return escaped;
    }
}

/* @p type reads enum('a','b''c'), with backslash escapes. */
static void parse_labels(qb_column *column, const char *type, qb_arena *arena)
{
    const size_t type_size = strlen(type);
    qb_span *labels = qb_arena_alloc_array(arena, type_size / 3 + 1, sizeof *labels);
    char *bytes = qb_arena_alloc(arena, type_size);
    column->labels = labels;
    for (const char *cursor = type;
         labels && bytes && (cursor = strchr(cursor, '\'')) != nullptr;) {
        size_t size = 0;
        for (cursor++; *cursor && (*cursor != '\'' || cursor[1] == '\''); cursor++) {
            const bool is_escape = (*cursor == '\\' || *cursor == '\'') && cursor[1];
            bytes[size++] = (char)(is_escape ? unescape_label_byte(*++cursor) : *cursor);
        }
        labels[column->label_count++] = (qb_span){bytes, size};
        bytes += size;
        cursor += *cursor ? 1 : 0;
    }
}

static qb_column read_value_traits(const sql_rows *rows, size_t row, const sql_dialect *dialect)
{
    const char *traits = sql_get_cell(rows, row, COLUMN_TRAITS);
    return (qb_column){.name = qb_span_from_text(sql_get_cell(rows, row, COLUMN_NAME)),
                       .kind =
                           qb_kind_parse(qb_span_from_text(sql_get_cell(rows, row, COLUMN_KIND))),
                       .width = (size_t)get_number(rows, row, COLUMN_WIDTH, 0),
                       .scale = get_number(rows, row, COLUMN_SCALE, QB_ANY_SCALE),
                       .is_generated = sql_has_trait(traits, "generated"),
                       .is_row_version = sql_has_trait(traits, "row version"),
                       .is_required = sql_has_trait(traits, "required"),
                       .replaces_null = sql_has_trait(traits, "replaces null"),
                       .generates_for_null = sql_has_trait(traits, "generates for null"),
                       .counts_bytes = sql_has_trait(traits, "bytes"),
                       .is_one_byte = sql_has_trait(traits, "one byte"),
                       .has_fixed_width = sql_has_trait(traits, "fixed width"),
                       .is_padded = sql_has_trait(traits, "padded"),
                       .accepts_nul = sql_has_trait(traits, "nul"),
                       .is_ascii_only = sql_has_trait(traits, "ascii"),
                       .is_single_precision = sql_has_trait(traits, "single"),
                       .rounds_fraction = sql_has_trait(traits, "rounds fraction"),
                       .is_finite = sql_has_trait(traits, "finite"),
                       .is_unsigned = sql_has_trait(traits, "unsigned"),
                       .is_bit_field = sql_has_trait(traits, "bit field"),
                       .is_year = sql_has_trait(traits, "year"),
                       .is_uuid = sql_has_trait(traits, "uuid"),
                       .is_number_array = sql_has_trait(traits, "number array"),
                       .is_opaque = sql_has_trait(traits, "opaque"),
                       .is_zoned_time = sql_has_trait(traits, "zoned time"),
                       .is_interval = sql_has_trait(traits, "interval"),
                       .units = get_interval_units(traits),
                       .ticks_per_minute = get_ticks_per_minute(traits),
                       .accepts_integers = sql_has_trait(traits, "integers"),
                       .validates_json = sql_has_trait(traits, "valid json"),
                       .merges_keys = sql_has_trait(traits, "merges keys"),
                       .is_dynamic = sql_has_trait(traits, "dynamic"),
                       .is_approximate = sql_has_trait(traits, "approximate"),
                       .has_text_affinity = sql_has_trait(traits, "text affinity"),
                       .is_set = sql_has_trait(traits, "set"),
                       .lossy_type = get_lossy_type(traits),
                       .utc_suffix = dialect->utc_suffix};
}

/* Describes the value of each of @p rows, and their members. A type cannot contain itself. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static qbr_status read_value_types(sql_session *session, const sql_name *table_name,
                                   const sql_rows *rows, qb_column **out, qbr_error *error)
{
    qbr_status status = QBR_OK;
    if (!(*out = qb_arena_alloc_array(rows->arena, rows->count, sizeof **out)))
        return qb_fail_memory(error);
    for (size_t i = 0; i < rows->count && status == QBR_OK; i++) {
        const char *traits = sql_get_cell(rows, i, COLUMN_TRAITS);
        const char *members_id = sql_get_cell(rows, i, COLUMN_MEMBERS_ID);
        qb_column *column = &(*out)[i];
        *column = read_value_traits(rows, i, session->dialect);
        if (column->is_set || sql_has_trait(traits, "enum"))
            parse_labels(column, sql_get_cell(rows, i, COLUMN_TYPE), rows->arena);
        if (sql_has_trait(traits, "array"))
            column->syntax = QB_SYNTAX_ARRAY;
        else if (members_id)
            column->syntax = sql_has_trait(traits, "record") ? QB_SYNTAX_RECORD : QB_SYNTAX_TUPLE;
        if (!members_id)
            continue;
        sql_rows member_rows = {.arena = rows->arena};
        qb_column *members = nullptr;
        status = sql_fetch_catalog(session, table_name, members_id, &member_rows, error);
        if (status == QBR_OK)
            status = read_value_types(session, table_name, &member_rows, &members, error);
        /* Inside a literal, money is written in the server's locale and not as a number. */
        for (size_t k = 0; members && k < member_rows.count; k++)
            if (sql_has_trait(sql_get_cell(&member_rows, k, COLUMN_TRAITS), "money"))
                members[k].kind = QB_LITERAL;
        column->members = members;
        column->member_count = member_rows.count;
        column->is_bit_array = column->syntax == QB_SYNTAX_ARRAY && status == QBR_OK && members &&
                               member_rows.count > 0 && members[0].kind == QB_BITS;
        QB_VECTOR_FREE(&member_rows.cells);
    }
    return status;
}

/* Whether a CREATE TABLE has CHECK (json_valid(name)) as part of a column, and not as a CONSTRAINT.
 */
static bool has_json_check(qb_span definition, qb_span name, const sql_syntax *syntax)
{
    static const char *const pattern[] = {"CHECK", "(", "json_valid", "(", nullptr, ")", ")"};
    size_t match_count = 0;
    for (sql_token token; (token = sql_read_token(&definition, syntax)).type != SQL_TOKEN_END;) {
        if (sql_token_is(token, "CONSTRAINT"))
            break; /* Table constraints follow the columns. */
        const bool matches = pattern[match_count] ? sql_token_is(token, pattern[match_count])
                                                  : sql_token_is_name(token, name);
        match_count = matches ? match_count + 1 : 0;
        if (match_count == QB_COUNT(pattern))
            return true;
    }
    return false;
}

/* MariaDB's JSON is text with a check, which its catalog shows only to a user with privileges on
 * the whole database. SHOW CREATE TABLE needs only one on the table. */
static qbr_status find_json_columns(sql_session *session, sql_table *table, const sql_rows *rows,
                                    qbr_error *error)
{
    sql_rows definition = {.arena = &table->arena};
    qbr_status status = QBR_OK;
    for (size_t i = 0; i < rows->count && status == QBR_OK; i++) {
        if (!sql_has_trait(sql_get_cell(rows, i, COLUMN_TRAITS), "json if checked"))
            continue;
        if (definition.count == 0)
            status = sql_fetch_rows(session, "SHOW CREATE TABLE {table}",
                                    SQL_VARS({"table", table->quoted}), &definition, error);
        if (has_json_check(qb_span_from_text(sql_get_cell(&definition, 0, 1)),
                           table->columns[i].name, &session->dialect->syntax))
            table->columns[i].kind = QB_JSON;
    }
    QB_VECTOR_FREE(&definition.cells);
    /* With only column privileges, JSON columns are treated as text. */
    return status == QBR_FAILED && session->connection->native_code == TABLE_ACCESS_DENIED ? QBR_OK
                                                                                           : status;
}

static qbr_status find_view_json_columns(sql_session *session, sql_table *table, qbr_error *error)
{
    const char *query = sql_get_dialect_file(session->dialect, "catalog/json_column.sql");
    const bool needs_probe = session->dialect == &sql_mariadb && table->is_unprotected;
    for (size_t i = 0; needs_probe && i < table->column_count; i++) {
        const sql_column *sql = &table->sql[i];
        int64_t is_json = 0;
        if (table->columns[i].kind == QB_TEXT &&
            (strstr(sql->declared_type, "text") || strstr(sql->declared_type, "varchar")) &&
            sql_execute_template(
                session, query, SQL_VARS({"table", table->quoted}, {"column", sql->quoted}),
                &(sql_statement){.on_row = sql_on_integer_row, .context = &is_json},
                error) != QBR_OK)
            return error->status;
        if (is_json)
            table->columns[i].kind = QB_JSON;
    }
    return QBR_OK;
}

static sql_param_type get_param_type(const qb_column *column)
{
    if (column->is_dynamic)
        return SQL_AS_TAGGED;
    return column->kind == QB_BINARY ? SQL_AS_BINARY : SQL_AS_TEXT;
}

/* SQLite prints no sign for a zero. This is not in `read_template`, which triggers use, since a
 * writer's library may lack atan2(). */
static const char READ_SIGNED_ZERO[] =
    "iif({value} = 0 AND atan2({value}, -1) < 0, '" QB_NEGATIVE_ZERO_CELL "', {read})";

static void read_sql_traits(sql_table *table, const sql_rows *rows, size_t index,
                            sql_builder *builder)
{
    const char *traits = sql_get_cell(rows, index, COLUMN_TRAITS);
    const char *read = sql_get_cell(rows, index, COLUMN_READ);
    const size_t key_position = (size_t)get_number(rows, index, COLUMN_KEY_POSITION, 0);
    qb_span sequence_range = qb_span_from_text(sql_get_cell(rows, index, COLUMN_SEQUENCE_RANGE));
    qb_column *column = &table->columns[index];
    sql_column *sql = &table->sql[index];
    column->is_required &= !table->has_filling_trigger;
    *sql = (sql_column){.write = sql_get_cell(rows, index, COLUMN_WRITE),
                        .in_key = key_position > 0 && key_position <= table->column_count,
                        .is_immutable = sql_has_trait(traits, "fixed"),
                        .type = sql_get_cell(rows, index, COLUMN_TYPE),
                        .collation = sql_get_cell(rows, index, COLUMN_COLLATION),
                        .declared_type = sql_get_cell(rows, index, COLUMN_DECLARED_TYPE),
                        .is_not_null = sql_has_trait(traits, "not null"),
                        .param = get_param_type(column),
                        .is_integer = column->kind == QB_INTEGER &&
                                      (!column->is_dynamic || sql_has_trait(traits, "row id")),
                        .is_scalar = sql_has_trait(traits, "scalar"),
                        .is_money = sql_has_trait(traits, "money"),
                        .needs_utc = sql_has_trait(traits, "utc"),
                        .is_local_time = sql_has_trait(traits, "local time"),
                        .is_masked = sql_has_trait(traits, "masked"),
                        .sequence = sql_get_cell(rows, index, COLUMN_SEQUENCE),
                        .sequence_min = INT64_MIN,
                        .sequence_max = INT64_MAX,
                        .is_sequence_denied = sql_has_trait(traits, "sequence denied")};
    if (sequence_range.data) {
        qb_span_to_int(qb_span_split(&sequence_range, ','), &sql->sequence_min);
        qb_span_to_int(sequence_range, &sql->sequence_max);
    }
    sql->has_unknown_sequence =
        !sql->sequence &&
        (sql_has_trait(traits, "counter") ||
         (table->has_filling_trigger && sql->is_integer && sql_has_trait(traits, "required")));
    sql->is_long = sql_has_trait(traits, "long") && !sql->in_key;
    sql->has_prefix = sql->is_long && sql_has_trait(traits, "has prefix");
    table->has_nullable_key |= sql->in_key && sql_has_trait(traits, "null");
    sql->may_be_enum = builder->connection->dialect == &sql_postgresql && column->kind == QB_TEXT &&
                       !qb_span_starts_with(qb_span_from_text(sql->type), "pg_catalog.");
    table->has_unordered_key |= sql->in_key && sql_has_trait(traits, "unordered");
    table->has_prefix_key |= sql_has_trait(traits, "key prefix");
    table->has_parsed_type |= sql_has_trait(traits, "syntax errors");
    table->may_need_read_back |= column->is_generated || (sql->is_immutable && !sql->in_key);
    table->has_local_time |= sql->is_local_time;
    table->has_derived_column |= sql_has_trait(traits, "derived");
    table->supports_bulk_load &= !sql_has_trait(traits, "no load");
    if (sql->in_key) {
        table->key[key_position - 1] = index;
        table->key_count++;
    }
    builder->text.size = 0;
    sql_add_name(builder, column->name);
    sql->quoted = qb_arena_copy_text(&table->arena, qb_buffer_get_text(&builder->text));
    builder->text.size = 0;
    sql->read_template = read ? read : "{value}";
    sql_add_template(builder, sql->read_template, SQL_VARS({"value", sql->quoted}));
    if (qb_column_has_no_affinity(column)) {
        const char *unsigned_read =
            qb_arena_copy_text(&table->arena, qb_buffer_get_text(&builder->text));
        builder->text.size = 0;
        sql_add_template(builder, READ_SIGNED_ZERO,
                         SQL_VARS({"value", sql->quoted}, {"read", unsigned_read}));
    }
    sql->read = qb_arena_copy_text(&table->arena, qb_buffer_get_text(&builder->text));
    sql->size_expression = sql_has_trait(traits, "size as read") ? sql->read : sql->quoted;
}

qbr_status sql_table_read_columns(sql_session *session, sql_table *table, qbr_error *error)
{
    sql_rows rows = {.arena = &table->arena};
    qbr_status status =
        sql_fetch_catalog(session, &table->catalog_name, table->id ? table->id : "", &rows, error);
    if (status == QBR_OK)
        status = read_value_types(session, &table->catalog_name, &rows, &table->columns, error);
    if (status == QBR_OK)
        status = find_json_columns(session, table, &rows, error);
    if (status == QBR_OK) {
        table->column_count = rows.count;
        table->sql = qb_arena_alloc_array(&table->arena, rows.count, sizeof *table->sql);
        table->key = qb_arena_alloc_array(&table->arena, rows.count, sizeof *table->key);
        sql_builder_reset(&session->builder, session->connection);
        for (size_t i = 0; i < rows.count && !table->arena.failed; i++)
            read_sql_traits(table, &rows, i, &session->builder);
        if (table->arena.failed || session->builder.text.failed)
            status = qb_fail_memory(error);
    }
    QB_VECTOR_FREE(&rows.cells);
    return status == QBR_OK ? find_view_json_columns(session, table, error) : status;
}

static qbr_status fetch_expression_row(sql_session *session, const sql_table *table,
                                       const char *expression, sql_rows *rows, qbr_error *error)
{
    const sql_var *vars = SQL_VARS({"table", table->quoted}, {"value", expression});
    const char *type_query = sql_get_dialect_file(session->dialect, "catalog/expression_type.sql");
    const char *row_query = sql_get_dialect_file(session->dialect, "catalog/expression.sql");
    char type_name[SQL_TYPE_NAME_SIZE] = "";
    if (type_query)
        return sql_fetch_rows(session, type_query, vars, rows, error) == QBR_OK
                   ? sql_fetch_catalog(session, &table->catalog_name, sql_get_cell(rows, 0, 0),
                                       rows, error)
                   : error->status;
    /* Only a warning shows that MySQL has truncated a value. */
    if (!row_query || !session->dialect->list_warnings)
        return qb_fail(error, QBR_FAILED, "expressions need PostgreSQL, MariaDB or SQLite");
    sql_statement probe = {.on_row = sql_collect_row, .context = rows, .type_name = &type_name};
    if (sql_execute_template(session, "SELECT {value} FROM {table} WHERE 1 = 0", vars, &probe,
                             error) != QBR_OK)
        return error->status;
    return sql_fetch_rows(session, row_query, SQL_VARS({"type", type_name}), rows, error);
}

qbr_status sql_describe_expression(sql_session *session, sql_table *table, const char *expression,
                                   qb_column *column, sql_column *sql, qbr_error *error)
{
    sql_rows rows = {.arena = &table->arena};
    qb_column *columns = nullptr;
    qbr_status status = fetch_expression_row(session, table, expression, &rows, error);
    if (status == QBR_OK && rows.count == 0)
        status = qb_fail(error, QBR_FAILED, "the database reports no type for the expression");
    if (status == QBR_OK)
        status = read_value_types(session, &table->catalog_name, &rows, &columns, error);
    if (status == QBR_OK && columns) {
        const char *traits = sql_get_cell(&rows, 0, COLUMN_TRAITS);
        const char *read = sql_get_cell(&rows, 0, COLUMN_READ);
        *column = columns[0];
        *sql = (sql_column){.quoted = expression,
                            .read =
                                sql_format_template(read ? read : "{value}",
                                                    SQL_VARS({"value", expression}), &table->arena),
                            .param = get_param_type(column),
                            .is_long = sql_has_trait(traits, "long")};
        sql->size_expression = sql_has_trait(traits, "size as read") ? sql->read : expression;
    }
    QB_VECTOR_FREE(&rows.cells);
    return table->arena.failed ? qb_fail_memory(error) : status;
}

/* A definition is a record: the format, the schema, the table, the column set, the catalog
 * fingerprint, the type fingerprint, the storage id, the selection and its column ids, whether
 * changes are withheld, the neutral definition, the former column names, and then the attributes of
 * each column. In format 1 the attributes follow the catalog fingerprint. */
#include "sql/capture/log.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>

#include "sql/capture/record.h"
#include "sql/capture/zero_columns.h"
#include "sql/core/system_table.h"
#include "sql/replica/table_definition.h"

#define GENERATED_PREFIX "generated " /* A prefix of ATTRIBUTE_TRAIT, since format 2. */

enum {
    HEADER_FORMAT,
    HEADER_SCHEMA,
    HEADER_TABLE,
    HEADER_COLUMN_SET,
    HEADER_FINGERPRINT,
    HEADER_TYPE_FINGERPRINT,
    HEADER_STORAGE_ID,
    HEADER_SENT_COLUMNS,
    HEADER_CONDITION,
    HEADER_CONDITION_SETTINGS,
    HEADER_CONDITION_FUNCTIONS,
    HEADER_GIVEN_CONDITION,
    HEADER_COLUMN_IDS,
    HEADER_WITHHOLDS_CHANGES,
    HEADER_TABLE_DEFINITION,
    HEADER_FORMER_COLUMNS,
    HEADER_CELL_COUNT
};
enum {
    ATTRIBUTE_NAME,
    ATTRIBUTE_KIND,
    ATTRIBUTE_KEY_POSITION,
    ATTRIBUTE_SCALE,
    ATTRIBUTE_TRAIT, /* For a key column with a loose collation, followed by a comma and its name.
                      */
    ATTRIBUTE_COUNT
};
enum {
    MAX_CACHED_TABLES = 1000,
    MARIADB_ACCESS_DENIED = 1227 /* MariaDB's error code. */
};

static void add_number(qb_buffer *out, int64_t number)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, number);
    record_add(out, qb_span_from_text(text));
}

/* The one attribute, other than its kind, on which the message for @p column depends. */
static const char *get_trait(const qb_column *column, const sql_column *sql)
{
    if (column->is_dynamic)
        return "dynamic";
    if (column->is_bit_array)
        return "bit array";
    if (column->is_number_array)
        return "number array";
    if (column->is_single_precision)
        return "single";
    return sql->is_money ? "money" : "";
}

static const char *format_table_definition(sync_table *source)
{
    qb_arena *arena = &source->table.arena;
    sql_table_definition definition;
    qb_buffer json = {0};
    (void)sql_define_table(&definition, &source->table, arena);
    const size_t count = definition.column_count;
    definition.column_count = 0;
    for (size_t i = 0; i < count; i++)
        if (!source->sent_columns || record_contains(qb_span_from_text(source->sent_columns),
                                                     source->table.columns[i].name, arena))
            definition.columns[definition.column_count++] = definition.columns[i];
    sql_write_definition(&json, &definition);
    return qb_arena_take_text(arena, &json);
}

void sync_write_definition(sync_table *source)
{
    sql_table *table = &source->table;
    const char *const header[HEADER_CELL_COUNT] = {
        [HEADER_SCHEMA] = table->catalog_name.schema,
        [HEADER_TABLE] = table->name,
        [HEADER_COLUMN_SET] = source->column_set,
        [HEADER_FINGERPRINT] = source->fingerprint,
        [HEADER_TYPE_FINGERPRINT] = source->type_fingerprint,
        [HEADER_STORAGE_ID] = source->storage_id,
        [HEADER_SENT_COLUMNS] = source->sent_columns,
        [HEADER_CONDITION] = source->condition,
        [HEADER_CONDITION_SETTINGS] = source->condition_settings,
        [HEADER_CONDITION_FUNCTIONS] = source->condition_functions,
        [HEADER_GIVEN_CONDITION] = source->given_condition,
        [HEADER_COLUMN_IDS] = source->column_ids,
        [HEADER_FORMER_COLUMNS] = source->former_columns,
        [HEADER_TABLE_DEFINITION] = format_table_definition(source)};
    qb_buffer out = {0};
    add_number(&out, SYNC_FORMAT);
    for (size_t i = HEADER_SCHEMA; i < HEADER_CELL_COUNT; i++)
        record_add(&out, qb_span_from_text(header[i]));
    for (size_t i = 0; i < table->column_count; i++) {
        const qb_column *column = &table->columns[i];
        size_t key_position = table->key_count;
        while (key_position > 0 && table->key[key_position - 1] != i)
            key_position--;
        record_add(&out, column->name);
        record_add(&out, qb_span_from_text(qb_kind_get_name(column->kind)));
        add_number(&out, (int64_t)key_position);
        add_number(&out, column->scale);
        const char *collation = key_position > 0 ? table->sql[i].collation : nullptr;
        char trait[200];
        snprintf(trait, sizeof trait, "%s%s%s%s", column->is_generated ? GENERATED_PREFIX : "",
                 get_trait(column, &table->sql[i]), collation ? "," : "",
                 collation ? collation : "");
        record_add(&out, qb_span_from_text(trait));
    }
    source->definition = qb_arena_take_text(&table->arena, &out);
}

const char *sync_make_withholding_definition(const char *definition, qb_arena *arena)
{
    qb_span_vector cells = {0};
    qb_buffer out = {0};
    out.failed = !record_read(qb_span_from_text(definition), &cells, arena);
    for (size_t i = 0; i < cells.count && !out.failed; i++)
        record_add(&out, i == HEADER_WITHHOLDS_CHANGES ? qb_span_from_text("1") : cells.items[i]);
    QB_VECTOR_FREE(&cells);
    return qb_arena_take_text(arena, &out);
}

qbr_status sync_read_layout(sync_layout *out, const char *definition, qb_arena *arena,
                            qbr_error *error)
{
    qb_span_vector list = {0};
    const bool is_valid =
        record_read(qb_arena_copy(arena, qb_span_from_text(definition)), &list, arena);
    const qb_span *cells = list.items;
    const size_t size = list.count;
    int64_t format = 0;
    const bool has_format = is_valid && size > 0 && qb_span_to_int(cells[HEADER_FORMAT], &format);
    const size_t header_cell_count = format == 1 ? HEADER_TYPE_FINGERPRINT : HEADER_CELL_COUNT;
    if (!has_format || size <= header_cell_count || format < 1 || format > SYNC_FORMAT) {
        QB_VECTOR_FREE(&list);
        return qb_fail(error, QBR_FAILED,
                       "table " SYNC_REGISTRY " has a row that needs a newer qbridge than this, "
                       "which reads formats 1 to %d",
                       SYNC_FORMAT);
    }
    qb_span header[HEADER_CELL_COUNT] = {0};
    for (size_t i = 0; i < header_cell_count; i++)
        header[i] = qb_arena_copy(arena, cells[i]);
    const size_t count = (size - header_cell_count) / ATTRIBUTE_COUNT;
    *out = (sync_layout){.format = format,
                         .schema = header[HEADER_SCHEMA],
                         .table = header[HEADER_TABLE],
                         .column_set = header[HEADER_COLUMN_SET],
                         .fingerprint = header[HEADER_FINGERPRINT],
                         .type_fingerprint = header[HEADER_TYPE_FINGERPRINT],
                         .storage_id = header[HEADER_STORAGE_ID],
                         .sent_columns = header[HEADER_SENT_COLUMNS],
                         .condition = header[HEADER_CONDITION],
                         .condition_settings = header[HEADER_CONDITION_SETTINGS],
                         .condition_functions = header[HEADER_CONDITION_FUNCTIONS],
                         .given_condition = header[HEADER_GIVEN_CONDITION],
                         .column_ids = header[HEADER_COLUMN_IDS],
                         .table_definition = header[HEADER_TABLE_DEFINITION],
                         .former_columns = header[HEADER_FORMER_COLUMNS],
                         .withholds_changes = header[HEADER_WITHHOLDS_CHANGES].data != nullptr,
                         .column_count = count,
                         .columns = qb_arena_alloc_array(arena, count, sizeof *out->columns),
                         .is_money = qb_arena_alloc_array(arena, count, sizeof *out->is_money),
                         .key = qb_arena_alloc_array(arena, count, sizeof *out->key),
                         .collations = qb_arena_alloc_array(arena, count, sizeof *out->collations)};
    for (size_t i = 0; i < count && !arena->failed; i++) {
        const qb_span *attributes = &cells[header_cell_count + i * ATTRIBUTE_COUNT];
        qb_span collation = attributes[ATTRIBUTE_TRAIT];
        qb_span trait = qb_span_split(&collation, ',');
        const bool is_generated = qb_span_starts_with(trait, GENERATED_PREFIX);
        if (is_generated)
            trait = qb_span_skip(trait, strlen(GENERATED_PREFIX));
        int64_t key_position = 0;
        out->columns[i] = (qb_column){.name = attributes[ATTRIBUTE_NAME],
                                      .kind = qb_kind_parse(attributes[ATTRIBUTE_KIND]),
                                      .is_generated = is_generated,
                                      .is_single_precision = qb_span_equal_text(trait, "single"),
                                      .is_bit_array = qb_span_equal_text(trait, "bit array"),
                                      .is_number_array = qb_span_equal_text(trait, "number array"),
                                      .is_dynamic = qb_span_equal_text(trait, "dynamic")};
        out->is_money[i] = qb_span_equal_text(trait, "money");
        qb_span_to_int(attributes[ATTRIBUTE_SCALE], &out->columns[i].scale);
        if (qb_span_to_int(attributes[ATTRIBUTE_KEY_POSITION], &key_position) && key_position > 0 &&
            (size_t)key_position <= count) {
            out->key[key_position - 1] = i;
            out->collations[key_position - 1] = collation;
            out->key_count++;
        }
    }
    qb_buffer all_attributes = {0};
    for (size_t i = header_cell_count; i < size; i++)
        record_add(&all_attributes, cells[i]);
    out->column_attributes = qb_span_from_text(qb_arena_take_text(arena, &all_attributes));
    QB_VECTOR_FREE(&list);
    return arena->failed ? qb_fail_memory(error) : QBR_OK;
}

static qbr_status find_legacy_text(sql_session *session, sync_table *out, qbr_error *error)
{
    sql_table *table = &out->table;
    const char *query = sql_get_dialect_file(session->dialect, "legacy_text.sql");
    out->legacy_templates =
        qb_arena_alloc_array(&table->arena, table->column_count, sizeof(const char *));
    if (!out->legacy_templates)
        return qb_fail_memory(error);
    sql_rows rows = {.arena = &table->arena};
    const sql_var *names = SQL_VARS({"schema", table->catalog_name.schema}, {"name", table->name});
    const qbr_status status = query ? sql_fetch_rows(session, query, names, &rows, error) : QBR_OK;
    for (size_t row = 0; status == QBR_OK && row < rows.count; row++) {
        const size_t index = qb_column_find(table->columns, table->column_count,
                                            qb_span_from_text(sql_get_cell(&rows, row, 0)));
        if (index < table->column_count)
            out->legacy_templates[index] = sql_get_cell(&rows, row, 2);
    }
    QB_VECTOR_FREE(&rows.cells);
    return status;
}

const char *sync_format_key(sql_table *table, const char *template, const char *separator,
                            const char *row)
{
    sql_builder out = {0};
    for (size_t i = 0; i < table->key_count; i++) {
        char index[24];
        snprintf(index, sizeof index, "%zu", i);
        sql_add_text(&out, i > 0 ? separator : "");
        sql_add_template(
            &out, template,
            SQL_VARS({"column", table->sql[table->key[i]].quoted}, {"index", index}, {"row", row}));
    }
    return qb_arena_take_text(&table->arena, &out.text);
}

/* For SQLite: returns the condition that the row aliased qbridge has the key of @p row, byte for
 * byte. The first comparison lets the query use the key's index. */
static const char *write_key_condition(sql_table *table, const char *row)
{
    return sync_format_key(
        table,
        "qbridge.{column} IS {row}.{column} AND qbridge.{column} IS {row}.{column} COLLATE BINARY",
        " AND ", row);
}

void sync_format_trigger_name(const sync_log *log, const char *source, char out[SYNC_NAME_SIZE])
{
    snprintf(out, SYNC_NAME_SIZE, "%.24s_%012" PRIx64, log->name,
             sync_hash_text(source) & 0xffffffffffffU);
}

static qbr_status check_key(const sql_table *table, qbr_error *error)
{
    const char *error_text =
        table->key_count == 0    ? "the table has no primary key to identify the row of each change"
        : table->has_inheritance ? "the table has child tables, across which the key is not unique"
        : table->has_prefix_key
            ? "the primary key has a prefix of a column, which cannot be read in order"
            : nullptr;
    if (!error_text)
        return QBR_OK;
    const qbr_status status = qb_fail(error, QBR_FAILED, "%s", error_text);
    qb_error_set_hint(error, "%s",
                      table->key_count == 0 ? "add a primary key"
                      : table->has_inheritance
                          ? "sync each child table, or use declarative partitioning"
                          : "use a primary key of whole columns");
    return status;
}

qbr_status sync_read_fingerprint(sync_log *log, const sql_var *vars, const char **out,
                                 qb_arena *arena, qbr_error *error)
{
    const char *storage = nullptr;
    const char *fingerprint = nullptr;
    if (sync_read_cell_from_file(log, "sync/storage.sql", vars, &storage, arena, error) != QBR_OK) {
        if (log->session->connection->native_code != MARIADB_ACCESS_DENIED)
            return error->status;
        if (!log->options.allow_loss && !log->options.remove) {
            qb_error_add_prefix(error, "a TRUNCATE would not be detected");
            qb_error_set_hint(
                error, "GRANT PROCESS ON *.* to this user, or accept that with --allow-loss");
            return error->status;
        }
        (void)qb_error_set_status(error, QBR_OK);
    }
    if (sync_read_cell_from_file(log, "sync/fingerprint.sql", vars, &fingerprint, arena, error) !=
        QBR_OK)
        return error->status;
    *out = qb_arena_join(arena, qb_span_from_text(storage ? storage : ""),
                         qb_span_from_text(fingerprint ? fingerprint : ""))
               .data;
    return arena->failed ? qb_fail_memory(error) : QBR_OK;
}

/* Returns the names of the key's columns as a PostgreSQL array. */
static const char *format_key_names(const sync_layout *layout, qb_arena *arena)
{
    qb_buffer names = {0};
    for (size_t i = 0; i < layout->key_count; i++) {
        qb_buffer_add_char(&names, i > 0 ? ',' : '{');
        qb_array_add_element(&names, layout->columns[layout->key[i]].name);
    }
    qb_buffer_add_char(&names, '}');
    return qb_arena_take_text(arena, &names);
}

qbr_status sync_read_type_fingerprint(sync_log *log, const char *quoted, const sync_layout *layout,
                                      const char **out, qb_arena *arena, qbr_error *error)
{
    const char *key_array = format_key_names(layout, arena);
    *out = nullptr;
    if (arena->failed)
        return qb_fail_memory(error);
    return sync_read_cell_from_file(log, "sync/types.sql",
                                    SQL_VARS({"table", quoted}, {"key_array", key_array}), out,
                                    arena, error);
}

qbr_status sync_read_table_version(sync_log *log, const sql_var *vars, uint64_t *out,
                                   qb_arena *arena, qbr_error *error)
{
    const char *version = "";
    const qbr_status status =
        sync_read_cell_from_file(log, "sync/table_version.sql", vars, &version, arena, error);
    *out = version ? sync_hash_text(version) : 0;
    return status;
}

const char *sync_quote_name(sql_session *session, const char *name, qb_arena *arena)
{
    sql_builder builder = {.connection = session->connection};
    sql_add_name(&builder, qb_span_from_text(name));
    return qb_arena_take_text(arena, &builder.text);
}

const char *sync_qualify_name(const char *schema, const char *name, qb_arena *arena)
{
    return sql_format_template("{schema}.{name}", SQL_VARS({"schema", schema}, {"name", name}),
                               arena);
}

void sync_set_variable(sync_table *table, const char *name, const char *value)
{
    size_t index = 0;
    while (table->vars[index].name && strcmp(table->vars[index].name, name) != 0)
        index++;
    assert(index + 1 < QB_COUNT(table->vars));
    table->vars[index] = (sql_var){name, value};
}

void sync_set_template_variable(sync_table *table, const char *name, const char *template)
{
    sync_set_variable(table, name, sql_format_template(template, table->vars, &table->table.arena));
}

static void set_variables(sync_log *log, sync_table *out, const char *key_names)
{
    sql_session *session = log->session;
    sql_table *table = &out->table;
    qb_arena *arena = &table->arena;
    const sql_var vars[QB_COUNT(out->vars)] = {
        {"log", log->qualified_name},
        {"log_name", log->name},
        {"log_literal", sql_escape_literal(log->qualified_name, arena)},
        {"table_literal", sql_escape_literal(table->quoted, arena)},
        {"registry", log->registry},
        {"capture", out->capture},
        {"trigger", out->trigger},
        {"table", table->quoted},
        {"table_in_body", sync_escape_identifier(table->quoted, arena)},
        {"name", table->name},
        {"quoted_name", sync_quote_name(session, table->name, arena)},
        {"schema", table->schema ? table->schema : ""},
        {"bare_schema", table->catalog_name.schema},
        {"shape", sql_escape_literal(out->column_set, arena)},
        {"condition", "TRUE"},
        {"condition_literal", "TRUE"},
        {"key_names", sql_escape_literal(key_names, arena)},
        {"key_array", key_names},
        {"as_text", session->connection->driver->supports_streaming ? "false" : "true"},
        {"old", sync_format_image(session, out, "OLD")},
        {"new", sync_format_image(session, out, "NEW")},
        {"row", sync_format_image(session, out, "qbridge")},
        {"is_new", write_key_condition(table, "NEW")},
        {"is_old", write_key_condition(table, "OLD")},
        {"is_noted", write_key_condition(table, "noted")},
        {"key", sync_format_key(table, "{column}", ", ", nullptr)},
        {"allows_loss", log->options.allow_loss ? "1" : "0"},
        {"before_writer", out->before_writer}};
    memcpy(out->vars, vars, sizeof vars);
    if (session->dialect == &sql_sqlite)
        sync_set_zero_variables(out);
}

void sync_cache_description(sync_log *log, sync_table *table)
{
    sync_table *cached =
        log->cached_tables.count < MAX_CACHED_TABLES && QB_VECTOR_RESERVE(&log->cached_tables, 1)
            ? malloc(sizeof *cached)
            : nullptr;
    if (!cached)
        return;
    *cached = *table;
    table->table = (sql_table){0};
    log->cached_tables.items[log->cached_tables.count++] = cached;
}

/* Moves a cached description of @p quoted, or any if that is nullptr, to @p out. */
static bool take_description(sync_log *log, const char *quoted, sync_table *out)
{
    for (size_t i = 0; i < log->cached_tables.count; i++) {
        sync_table *cached = log->cached_tables.items[i];
        if (quoted && strcmp(cached->table.quoted, quoted) != 0)
            continue;
        *out = *cached;
        free(cached);
        log->cached_tables.items[i] = log->cached_tables.items[--log->cached_tables.count];
        out->capture[0] = '\0';
        sync_set_variable(out, "capture", out->capture);
        sync_set_variable(out, "trigger", out->trigger);
        return true;
    }
    return false;
}

void sync_discard_descriptions(sync_log *log, const char *quoted)
{
    for (sync_table table; take_description(log, quoted, &table);)
        sql_table_free(&table.table);
    if (!quoted)
        QB_VECTOR_FREE(&log->cached_tables);
}

qbr_status sync_describe_table(sync_log *log, const char *name, sync_table *out, qbr_error *error)
{
    if (take_description(log, name, out))
        return QBR_OK;
    sql_table *table = &out->table;
    qb_arena *arena = &table->arena;
    if (sql_table_find(log->session, name, table, error) != QBR_OK)
        return error->status;
    const sql_var *names = SQL_VARS({"table", table->quoted}, {"name", table->name},
                                    {"bare_schema", table->catalog_name.schema});
    /* The version and the fingerprint precede the columns, so that a concurrent change is detected.
     */
    if ((log->session->dialect == &sql_postgresql &&
         sql_table_get_version(log->session, table->quoted, &out->version, error) != QBR_OK) ||
        sync_read_table_version(log, names, &out->description_version, arena, error) != QBR_OK ||
        sync_read_fingerprint(log, names, &out->fingerprint, arena, error) != QBR_OK ||
        sql_table_read_columns(log->session, table, error) != QBR_OK ||
        check_key(table, error) != QBR_OK || find_legacy_text(log->session, out, error) != QBR_OK)
        return error->status;
    const sync_layout key = {
        .columns = table->columns, .key_count = table->key_count, .key = table->key};
    if (sync_read_cell_from_file(log, "sync/shape.sql", names, &out->column_set, arena, error) !=
            QBR_OK ||
        sync_read_cell_from_file(log, "sync/before_writer.sql", names, &out->before_writer, arena,
                                 error) != QBR_OK ||
        sync_read_cell_from_file(log, "sync/storage_id.sql", names, &out->storage_id, arena,
                                 error) != QBR_OK ||
        sync_read_type_fingerprint(log, table->quoted, &key, &out->type_fingerprint, arena,
                                   error) != QBR_OK)
        return error->status;
    sync_format_trigger_name(log, table->quoted, out->trigger);
    sync_write_definition(out);
    set_variables(log, out, format_key_names(&key, arena));
    return arena->failed ? qb_fail_memory(error) : QBR_OK;
}

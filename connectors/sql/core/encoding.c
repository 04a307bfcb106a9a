#include "sql/core/encoding.h"

#include <stdio.h>

#include "base/utf8.h"
#include "message/row.h"

/* Replaces a token. Never valid UTF-8, and followed by the bytes in the form <0x81>. */
#define INVALID_MARK "\xff\xfe"

enum {
    MAX_ESCAPE_COUNT = 1000, /* Each is a nested call, and the server's stack is limited. */
    MAX_CHARACTER_BYTES = 4
};

/* Parses the "0x8f 0xa1" of an error message, which is the same in every language, into the body of
 * an E'' literal and a label. Returns false if @p message has no such bytes. */
static bool parse_character(const char *message, qb_buffer *literal, qb_buffer *label)
{
    const char *position = strstr(message, "0x");
    size_t byte_count = 0;
    while (position && byte_count < MAX_CHARACTER_BYTES && strncmp(position, "0x", 2) == 0 &&
           strspn(position + 2, "0123456789abcdef") == 2) {
        qb_buffer_printf(literal, "\\x%.2s", position + 2);
        qb_buffer_printf(label, "<%.4s>", position);
        position += position[4] == ' ' ? 5 : 4;
        byte_count++;
    }
    return byte_count > 0;
}

static void generate_token(sql_escapes *escapes)
{
    const qb_id random = qb_id_generate(&(qb_id_generator){0});
    snprintf(escapes->token, sizeof escapes->token, "qb%02x%02x%02x%02x%02x%02x", random.bytes[0],
             random.bytes[1], random.bytes[2], random.bytes[3], random.bytes[4], random.bytes[5]);
}

qbr_status sql_escapes_prepare(sql_escapes *escapes, sql_table *table, sql_session *session,
                               qbr_error *error)
{
    if (escapes->is_prepared)
        return QBR_OK;
    const char *query = sql_get_dialect_file(session->dialect, "legacy_text.sql");
    sql_rows rows = {.arena = &table->arena};
    const sql_var *names = SQL_VARS({"schema", table->catalog_name.schema}, {"name", table->name});
    const qbr_status status = query ? sql_fetch_rows(session, query, names, &rows, error) : QBR_OK;
    escapes->is_prepared = status == QBR_OK;
    if (escapes->is_prepared && rows.count > 0)
        generate_token(escapes);
    for (size_t row = 0; escapes->is_prepared && row < rows.count; row++) {
        const size_t index = qb_column_find(table->columns, table->column_count,
                                            qb_span_from_text(sql_get_cell(&rows, row, 0)));
        if (index == table->column_count)
            continue;
        const char *column = table->sql[index].quoted;
        const char *converted = sql_format_template(
            "CONVERT(CONVERT({value} USING utf8mb4) USING {charset})",
            SQL_VARS({"value", column}, {"charset", sql_get_cell(&rows, row, 1)}), &table->arena);
        const char *round_trip = sql_format_template(sql_get_cell(&rows, row, 2),
                                                     SQL_VARS({"value", converted}), &table->arena);
        table->sql[index].read = sql_format_template(
            sql_get_dialect_file(session->dialect, "read_legacy_text.sql"),
            SQL_VARS({"value", column}, {"token", escapes->token}, {"round_trip", round_trip}),
            &table->arena);
    }
    QB_VECTOR_FREE(&rows.cells);
    return table->arena.failed ? qb_fail_memory(error) : status;
}

static void initialize_escapes(sql_escapes *escapes, sql_table *table)
{
    sql_column *columns = qb_arena_alloc_array(&table->arena, table->column_count, sizeof *columns);
    if (columns)
        memcpy(columns, table->sql, table->column_count * sizeof *columns);
    escapes->original_columns = columns;
    escapes->escape = escapes->unescape = "{value}";
    generate_token(escapes);
}

static bool is_always_ascii(qb_kind kind)
{
    static const qb_kind kinds[] = {QB_INTEGER, QB_DECIMAL, QB_FLOAT,     QB_BOOLEAN, QB_HEX,
                                    QB_DATE,    QB_TIME,    QB_TIMESTAMP, QB_ZONED};
    for (size_t i = 0; i < QB_COUNT(kinds); i++)
        if (kind == kinds[i])
            return true;
    return false;
}

/* A key is compared with the last key that was read, so its parameter restores the characters. */
static void wrap_column(const sql_escapes *escapes, sql_table *table, size_t index)
{
    qb_arena *arena = &table->arena;
    sql_column *column = &table->sql[index];
    if (is_always_ascii(table->columns[index].kind))
        return;
    /* concat() calls the type's output function, and replace() needs a deterministic collation. */
    const sql_var *original = SQL_VARS({"value", escapes->original_columns[index].read});
    const char *text = sql_format_template("concat({value}) COLLATE \"C\"", original, arena);
    const char *escaped = sql_format_template(escapes->escape, SQL_VARS({"value", text}), arena);
    column->read =
        sql_format_template("CASE WHEN num_nulls({column}) = 0 THEN {escaped} END",
                            SQL_VARS({"column", column->quoted}, {"escaped", escaped}), arena);
    if (!column->in_key)
        return;
    const char *restored =
        sql_format_template(escapes->unescape, SQL_VARS({"value", "CAST({value} AS text)"}), arena);
    column->write =
        sql_format_template("CAST({restored} AS {type})",
                            SQL_VARS({"restored", restored}, {"type", column->type}), arena);
}

static bool add_escape(sql_escapes *escapes, sql_table *table, const char *literal,
                       const char *label)
{
    qb_arena *arena = &table->arena;
    if (escapes->count == 0)
        initialize_escapes(escapes, table);
    /* A character that fails despite being escaped is not in a selected column. */
    const char *quoted = sql_format_template("E'{bytes}'", SQL_VARS({"bytes", literal}), arena);
    if (arena->failed || escapes->count == MAX_ESCAPE_COUNT || strstr(escapes->escape, quoted))
        return false;
    const char *replacement = sql_format_template(
        "'{token}{label}{token}'", SQL_VARS({"token", escapes->token}, {"label", label}), arena);
    const sql_var *vars = SQL_VARS({"escape", escapes->escape}, {"unescape", escapes->unescape},
                                   {"character", quoted}, {"replacement", replacement});
    escapes->escape =
        sql_format_template("replace({escape}, {character}, {replacement})", vars, arena);
    escapes->unescape =
        sql_format_template("replace({unescape}, {replacement}, {character})", vars, arena);
    escapes->count++;
    for (size_t i = 0; i < table->column_count; i++)
        wrap_column(escapes, table, i);
    return !arena->failed;
}

bool sql_escapes_handle_error(sql_escapes *escapes, sql_table *table,
                              const sql_connection *connection, const qbr_error *failure)
{
    if (connection->dialect != &sql_postgresql || connection->is_broken)
        return false;
    /* character_not_in_repertoire: a SQL_ASCII server validates text for a UTF8 client. */
    if (strcmp(connection->state, "22021") == 0 && !escapes->disables_conversion) {
        escapes->disables_conversion = true;
        return true;
    }
    if (strcmp(connection->state, "22P05") != 0) /* untranslatable_character */
        return false;
    qb_buffer literal = {0};
    qb_buffer label = {0};
    const bool is_added =
        parse_character(failure->message, &literal, &label) && !literal.failed && !label.failed &&
        add_escape(escapes, table, qb_buffer_get_text(&literal), qb_buffer_get_text(&label));
    qb_buffer_free(&literal);
    qb_buffer_free(&label);
    return is_added;
}

void sql_escapes_configure(const sql_escapes *escapes, sql_session *session)
{
    if (escapes->disables_conversion)
        sql_defer_statement(session,
                            "SELECT set_config('client_encoding', 'SQL_ASCII', false)"
                            " WHERE current_setting('server_encoding') = 'SQL_ASCII'",
                            nullptr);
}

static const char *find_text(qb_span span, const char *text)
{
    return span.size > 0 ? memmem(span.data, span.size, text, strlen(text)) : nullptr;
}

static qb_span invalidate_cell(const char *token, qb_span cell, qb_arena *arena)
{
    qb_buffer text = {0};
    for (const char *match; (match = find_text(cell, token)) != nullptr;) {
        const size_t offset = (size_t)(match - cell.data);
        qb_buffer_add(&text, cell.data, offset);
        qb_buffer_add_text(&text, INVALID_MARK);
        cell = qb_span_skip(cell, offset + strlen(token));
    }
    const qb_span result = qb_arena_join(arena, qb_buffer_get_span(&text), cell);
    arena->failed |= text.failed;
    qb_buffer_free(&text);
    return result;
}

const qb_span *sql_invalidate_tokens(const char *token, const qb_span *cells, size_t count,
                                     qb_arena *arena)
{
    qb_span *copy = nullptr;
    for (size_t i = 0; i < count; i++) {
        if (!find_text(cells[i], token))
            continue;
        if (!copy) {
            if (!(copy = qb_arena_alloc_array(arena, count, sizeof *copy)))
                return cells;
            memcpy(copy, cells, count * sizeof *copy);
        }
        copy[i] = invalidate_cell(token, cells[i], arena);
    }
    return copy ? copy : cells;
}

/* Returns @p text from its first invalid byte, or "no value" if @p text is valid UTF-8. */
static qb_span find_invalid_utf8(qb_span text)
{
    for (size_t offset = 0, length; offset < text.size; offset += length)
        if ((length = qb_utf8_get_char_length(text.data + offset, text.size - offset)) == 0)
            return qb_span_skip(text, offset);
    return (qb_span){0};
}

/* Returns the text in @p cell, or "no value" if @p cell has none. @p scratch may hold the
 * result. */
static qb_span get_cell_text(const qb_column *column, qb_span cell, qb_buffer *scratch)
{
    if (!column->is_dynamic)
        return column->kind == QB_BINARY ? (qb_span){0} : cell;
    if (!qb_span_starts_with(cell, "h")) /* The tag of text that contains a NUL. */
        return cell;
    qb_dynamic_decode_hex(scratch, cell);
    return qb_buffer_get_span(scratch);
}

bool sql_cell_is_utf8(const qb_column *column, qb_span cell)
{
    qbr_error ignored;
    return sql_check_utf8(column, &cell, 1, &ignored) == QBR_OK;
}

/* Appends the bytes of the character at the start of @p invalid, in the form <0x81>. */
static void add_invalid_bytes(qb_buffer *out, qb_span invalid)
{
    if (!qb_span_starts_with(invalid, INVALID_MARK "<0x")) {
        qb_buffer_printf(out, "<0x%02x>", (unsigned char)invalid.data[0]);
        return;
    }
    qb_span label = qb_span_skip(invalid, strlen(INVALID_MARK));
    qb_buffer_add_span(out, qb_span_split(&label, INVALID_MARK[0]));
}

qbr_status sql_check_utf8(const qb_column *columns, const qb_span *cells, size_t count,
                          qbr_error *error)
{
    qbr_status status = QBR_OK;
    for (size_t i = 0; i < count && status == QBR_OK; i++) {
        qb_buffer scratch = {0};
        qb_buffer bytes = {0};
        const qb_span invalid = find_invalid_utf8(get_cell_text(&columns[i], cells[i], &scratch));
        if (invalid.data) {
            add_invalid_bytes(&bytes, invalid);
            status = qb_fail(error, QBR_ITEM,
                             "column \"%.*s\" holds text that is not UTF-8: %s has no UTF-8 form",
                             QB_SPAN_ARGS(columns[i].name), qb_buffer_get_text(&bytes));
        }
        qb_buffer_free(&scratch);
        qb_buffer_free(&bytes);
    }
    return status;
}

qb_span sql_make_printable(qb_span text, qb_arena *arena)
{
    qb_buffer printable = {0};
    for (qb_span invalid; (invalid = find_invalid_utf8(text)).data != nullptr;) {
        const bool is_mark = qb_span_starts_with(invalid, INVALID_MARK);
        qb_buffer_add(&printable, text.data, text.size - invalid.size);
        if (!is_mark)
            add_invalid_bytes(&printable, invalid);
        text = qb_span_skip(invalid, is_mark ? strlen(INVALID_MARK) : 1);
    }
    const qb_span result = qb_arena_join(arena, qb_buffer_get_span(&printable), text);
    arena->failed |= printable.failed;
    qb_buffer_free(&printable);
    return result;
}

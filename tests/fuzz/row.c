/* The round trip of a row, which the JSON and XML targets share. */
#include "message/row.h"
#include "fuzz/fuzz.h"

/* clang-format off */
#define COLUMN(text, ...) {.name = {text, sizeof(text) - 1}, .kind = __VA_ARGS__}

static const qb_column COLUMNS[] = {
    COLUMN("text",    QB_TEXT,       .scale = QB_ANY_SCALE, .accepts_nul = true),
    COLUMN("code",    QB_TEXT,       .scale = QB_ANY_SCALE, .width = 4, .is_ascii_only = true),
    COLUMN("odd one", QB_TEXT,       .scale = QB_ANY_SCALE, .width = 9, .counts_bytes = true),
    COLUMN("id",      QB_INTEGER,    .scale = 0),
    COLUMN("price",   QB_DECIMAL,    .scale = 2),
    COLUMN("float",   QB_FLOAT,      .scale = QB_ANY_SCALE),
    COLUMN("flag",    QB_BOOLEAN,    .scale = 0),
    COLUMN("tiny",    QB_BOOLEAN,    .scale = 0, .accepts_integers = true),
    COLUMN("blob",    QB_BINARY,     .scale = 0),
    COLUMN("hex",     QB_HEX,        .scale = 0),
    COLUMN("json",    QB_JSON,       .scale = 0),
    COLUMN("date",    QB_DATE,       .scale = 0),
    COLUMN("time",    QB_TIME,       .scale = 6),
    COLUMN("stamp",   QB_TIMESTAMP,  .scale = 3),
    COLUMN("zoned",   QB_ZONED,      .scale = 6, .utc_suffix = "+00"),
    COLUMN("array",   QB_ARRAY,      .scale = QB_ANY_SCALE, .syntax = QB_SYNTAX_ARRAY),
    /* A database rewrites these cells before qbridge reads them again, so they are only
     * imported. */
    COLUMN("double",  QB_DOUBLE,     .scale = QB_ANY_SCALE),
    COLUMN("single",  QB_SINGLE,     .scale = QB_ANY_SCALE),
    COLUMN("zones",   QB_ZONED_LIST, .scale = 6),
    COLUMN("any",     QB_ANY,        .scale = QB_ANY_SCALE, .is_dynamic = true, .accepts_nul = true),
    COLUMN("loose",   QB_DECIMAL,    .scale = QB_ANY_SCALE, .is_dynamic = true, .is_approximate = true),
    COLUMN("when",    QB_TIMESTAMP,  .scale = QB_ANY_SCALE, .is_dynamic = true),
    COLUMN("bytes",   QB_BINARY,     .scale = 0, .is_dynamic = true),
};
/* clang-format on */

enum {
    COLUMN_COUNT = QB_COUNT(COLUMNS),
    EXPORTED_COLUMN_COUNT = COLUMN_COUNT - 7
};

/* Converts @p message to a row, and the row back to @p message. Returns false if the message is
 * rejected. */
static bool round_trip_message(qb_row_writer *writer, qb_message *message, qb_arena *arena)
{
    qb_row_reader reader = {.columns = COLUMNS, .count = COLUMN_COUNT};
    qb_span cells[COLUMN_COUNT] = {0};
    bool is_present[COLUMN_COUNT];
    qbr_error error;
    const qbr_status status = qb_row_read(&reader, message, cells, is_present, arena, &error);
    qb_row_reader_free(&reader);
    if (!check_result(status, &error)) {
        require(status == QBR_ITEM);
        return false;
    }
    for (size_t i = 0; i < COLUMN_COUNT; i++)
        require(is_present[i] || !cells[i].data);
    *message = (qb_message){0};
    require(qb_row_write(writer, cells, message, arena, &error) == QBR_OK);
    return true;
}

void require_stable_row(qb_span body, const char *content_type)
{
    qb_message message = {.body = body, .content_type = qb_span_from_text(content_type)};
    const char *root = qb_span_equal_text(message.content_type, QB_XML_TYPE) ? "row" : nullptr;
    qb_row_writer *writer = nullptr;
    qb_arena arena = {0};
    qbr_error error;
    require(qb_row_writer_open(&writer, COLUMNS, COLUMN_COUNT, EXPORTED_COLUMN_COUNT, "t.{id}",
                               root, &error) == QBR_OK);
    if (round_trip_message(writer, &message, &arena)) {
        const qb_message first = message;
        require(round_trip_message(writer, &message, &arena));
        require(are_messages_equal(&first, &message));
    }
    qb_row_writer_free(writer);
    qb_arena_free(&arena);
}

#include "sql/source/zero_signs.h"

enum {
    OLD_ROW_INDEX = 5,
    NEW_ROW_INDEX = 6,
    FIXED_COLUMN_COUNT = 7
};

static void append_signs(sql_table *log, size_t image_index, const char *prefix)
{
    qb_buffer read = {0};
    qb_buffer_printf(&read, "(%s || (''", log->sql[image_index].quoted);
    for (size_t i = FIXED_COLUMN_COUNT; i < log->column_count; i++) {
        const qb_span name = log->columns[i].name;
        if (qb_span_starts_with(name, prefix))
            qb_buffer_printf(&read, " || iif(atan2(%s, -1) < 0, ' %.*s', '')", log->sql[i].quoted,
                             QB_SPAN_ARGS(qb_span_skip(name, strlen(prefix))));
    }
    qb_buffer_add_text(&read, "))");
    log->sql[image_index].read = qb_arena_take_text(&log->arena, &read);
}

qbr_status sql_fold_zero_columns(sql_table *log, qbr_error *error)
{
    if (log->column_count <= FIXED_COLUMN_COUNT)
        return QBR_OK;
    append_signs(log, OLD_ROW_INDEX, SQL_OLD_ZERO_PREFIX);
    append_signs(log, NEW_ROW_INDEX, SQL_NEW_ZERO_PREFIX);
    log->column_count = FIXED_COLUMN_COUNT;
    return log->arena.failed ? qb_fail_memory(error) : QBR_OK;
}

#include "sql/core/effect.h"

#include <inttypes.h>

static const struct {
    const char *keyword;
    const char *participle;
} OPERATIONS[] = {[SQL_NO_CHANGE] = {"SELECT", "read"},
                  [SQL_INSERT_ROWS] = {"INSERT", "inserted"},
                  [SQL_UPDATE_ROWS] = {"UPDATE", "updated"},
                  [SQL_DELETE_ROWS] = {"DELETE", "deleted"}};

const char *sql_get_operation_keyword(sql_operation operation)
{
    return OPERATIONS[operation].keyword;
}

qbr_status sql_check_effect(sql_effect effect, int64_t row_count, qbr_error *error)
{
    const char *keyword = OPERATIONS[effect.operation].keyword;
    if (effect.operation == SQL_NO_CHANGE ||
        (row_count >= effect.min_rows && row_count <= effect.max_rows))
        return QBR_OK;
    if (row_count > effect.max_rows)
        return qb_fail(error, QBR_FAILED,
                       "%s affected %" PRId64 " rows, expected at most %" PRId64
                       ", so the statement was rolled back",
                       keyword, row_count, effect.max_rows);
    return qb_fail(error, QBR_ITEM,
                   "a trigger, rule or policy kept the row from being %s: %s affected %" PRId64
                   " rows, expected %" PRId64,
                   OPERATIONS[effect.operation].participle, keyword, row_count, effect.min_rows);
}

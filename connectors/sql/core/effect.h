/* The expected effect of a statement. Two-phase commit makes statements atomic, not correct: a
 * trigger, a rule or a policy can change their effect without an error, and some drivers report an
 * error as a warning. Every statement that a session runs passes these checks before its batch can
 * commit. */
#ifndef QB_SQL_CORE_EFFECT_H
#define QB_SQL_CORE_EFFECT_H

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

typedef enum sql_operation {
    SQL_NO_CHANGE, /* The statement changes no row of a table. Its count is not checked. */
    SQL_INSERT_ROWS,
    SQL_UPDATE_ROWS,
    SQL_DELETE_ROWS
} sql_operation;

typedef struct sql_effect {
    sql_operation operation;
    int64_t min_rows;
    int64_t max_rows;
} sql_effect;

static inline sql_effect sql_expect_exactly(sql_operation operation, size_t row_count)
{
    return (sql_effect){operation, (int64_t)row_count, (int64_t)row_count};
}

/** For a statement whose caller proves in another way that no row was suppressed. */
static inline sql_effect sql_expect_at_most(sql_operation operation, size_t row_count)
{
    return (sql_effect){operation, 0, (int64_t)row_count};
}

/** The SQL keyword of @p operation. */
const char *sql_get_operation_keyword(sql_operation operation);

/** Fails with QBR_ITEM if @p row_count is too low, since a row can be at fault, and with QBR_FAILED
 * if @p row_count is too high. */
qbr_status sql_check_effect(sql_effect effect, int64_t row_count, qbr_error *error);

#endif

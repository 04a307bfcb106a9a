/* Functions that set a qbr_error. */
#ifndef QB_BASE_ERROR_H
#define QB_BASE_ERROR_H

#include <qbridge/error.h>
#include <stdarg.h>

#define QB_PRINTF(text, first) __attribute__((format(printf, text, first)))
#define QB_COUNT(array) (sizeof(array) / sizeof((array)[0]))

void qb_error_set(qbr_error *error, qbr_cause cause, const char *format, ...) QB_PRINTF(3, 4);
void qb_error_vset(qbr_error *error, qbr_cause cause, const char *format, va_list arguments)
    QB_PRINTF(3, 0);
void qb_error_set_hint(qbr_error *error, const char *format, ...) QB_PRINTF(2, 3);

/** Prepends the formatted context and a colon to `error->message`. */
void qb_error_add_prefix(qbr_error *error, const char *format, ...) QB_PRINTF(2, 3);

static inline qbr_status qb_error_set_status(qbr_error *error, qbr_status status)
{
    error->status = status;
    return status;
}

/* qb_fail_as() and qb_fail() evaluate to @p status. They are macros so that static analysis can
 * track that value. */
#define qb_fail_as(error, status, cause, ...)                                                      \
    (qb_error_set(error, cause, __VA_ARGS__), qb_error_set_status(error, status))
#define qb_fail(error, status, ...) qb_fail_as(error, status, QBR_CAUSE_OTHER, __VA_ARGS__)

static inline qbr_status qb_fail_memory(qbr_error *error)
{
    return qb_fail(error, QBR_FAILED, "out of memory");
}

#endif

/** @file
 * Diagnostics that validate a configuration before any row is moved.
 */
#ifndef QBRIDGE_DOCTOR_H
#define QBRIDGE_DOCTOR_H

#include <qbridge/error.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum qbr_verdict {
    QBR_CHECK_OK,
    QBR_CHECK_WARNING, /**< Some jobs would be refused, or something could not be checked. */
    QBR_CHECK_PROBLEM  /**< The problem must be fixed. */
} qbr_verdict;

typedef struct qbr_check {
    const char *name; /**< Such as "connection", "durability", "table", "commit" or "branches". */
    qbr_verdict verdict;
    const char *message;
    const char *hint; /**< What to do, which may be SQL for the database's owner, or "". */
} qbr_check;

typedef struct qbr_doctor_options {
    size_t size;
    const char *node;     /**< As for qbr_node_open(). The node need not exist. */
    const char *database; /**< If NULL, the installed drivers are listed. */
    const char *table;
    void (*visit)(void *context, const qbr_check *check);
    void *context;
} qbr_doctor_options;

#define QBR_DOCTOR_OPTIONS_INIT {.size = sizeof(qbr_doctor_options)}

/** Calls `visit` for each check, and changes nothing. Fails if any check found a problem. */
QBR_API qbr_status qbr_doctor(const qbr_doctor_options *options, qbr_error *error);

#ifdef __cplusplus
}
#endif

#endif

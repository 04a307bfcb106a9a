/** @file
 * The supported brokers, and functions for programs that print queue addresses. qbridge/queue.h
 * describes the syntax of an address.
 */
#ifndef QBRIDGE_ADDRESS_H
#define QBRIDGE_ADDRESS_H

#include <qbridge/error.h>

#ifdef __cplusplus
extern "C" {
#endif

/** A kind of broker that qbridge supports. The strings are never freed. */
typedef struct qbr_broker_info {
    const char *product; /**< The product's name. */
    /** The prefixes of its addresses, each with "://". Ends with NULL. */
    const char *const *schemes;
    const char *address_example;
    /** NULL, or the environment variable that supplies a password. Do not pass that variable to
     * child programs. */
    const char *password_variable;
} qbr_broker_info;

typedef void qbr_broker_fn(void *context, const qbr_broker_info *broker);

/** Calls @p visit for each kind of broker, including any whose connector this build omits. */
QBR_API void qbr_broker_list(qbr_broker_fn *visit, void *context);

/** Returns the start of the first broker address in @p text, or NULL. A broker address can contain
 * a password. */
QBR_API const char *qbr_address_find_broker(const char *text);

/** Sets @p out to a form of @p address that has no password, which the caller passes to free().
 * Fails with QBR_USAGE if @p address is invalid. */
QBR_API qbr_status qbr_address_redact(char **out, const char *address, qbr_error *error);

#ifdef __cplusplus
}
#endif

#endif

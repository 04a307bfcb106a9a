/* A reusable client for querying and creating one queue. Only one thread may use a client at
 * a time. Connects on first use. */
#ifndef QB_CORE_ADMIN_H
#define QB_CORE_ADMIN_H

#include <stdint.h>

#include "base/error.h"

struct qb_queue;

/** Each member is 0 for its default. */
typedef struct qb_broker_queue_settings {
    int64_t max_bytes;
    int64_t max_message_bytes;
    int64_t retain_ms;
    int64_t partition_count;
} qb_broker_queue_settings;

typedef struct qb_admin qb_admin;

typedef struct qb_admin_ops {
    /** Sets `out->name` to the queue's address, and each size that is unknown to -1. Fails with
     * QBR_CAUSE_NOT_FOUND only if the queue definitely does not exist, and with QBR_CAUSE_REFUSED
     * for a rejected login or certificate. */
    qbr_status (*describe)(qb_admin *self, struct qb_queue *out, qbr_error *error);
    /** For a broker: creates a durable queue. Fails with QBR_USAGE for a setting that the broker
     * lacks, and for an existing queue with QBR_CAUSE_EXISTS only if its settings differ. */
    qbr_status (*create)(qb_admin *self, const qb_broker_queue_settings *settings,
                         qbr_error *error);
    /** For a broker: fails with QBR_CAUSE_MISFIT if the queue's settings let the broker discard
     * confirmed messages. Other failures are as for describe(). */
    qbr_status (*check_retention)(qb_admin *self, qbr_error *error);
    /** For a broker: closes the connection, which is reopened on next use. */
    void (*disconnect)(qb_admin *self);
    /** Cancels the current and future requests. Async-signal-safe. */
    void (*interrupt)(qb_admin *self);
    void (*close)(qb_admin *self);
} qb_admin_ops;

struct qb_admin {
    const qb_admin_ops *ops;
};

/** Accepts nullptr, as does qb_admin_close(). */
static inline void qb_admin_interrupt(qb_admin *admin)
{
    if (admin)
        admin->ops->interrupt(admin);
}

static inline void qb_admin_close(qb_admin *admin)
{
    if (admin)
        admin->ops->close(admin);
}

#endif

/* Finds the copies of a message in the queues and in their histories. */
#ifndef QB_STORE_QUEUE_TRACE_H
#define QB_STORE_QUEUE_TRACE_H

#include "store/queue/history.h"
#include "store/queue/queue.h"
#include "tm/id.h"

typedef enum qb_trace_state {
    QB_TRACE_READY,
    QB_TRACE_DELAYED,
    QB_TRACE_HELD,
    QB_TRACE_ARRIVING,
    QB_TRACE_QUARANTINED,
    QB_TRACE_LEFT
} qb_trace_state;

typedef struct qb_trace_record {
    const char *queue;
    qb_trace_state state;
    qb_message message;
    int64_t arrived_at, due_at, left_at;
    qb_exit exit;      /* For QB_TRACE_LEFT. */
    xa_id transaction; /* That holds the message. Its number is 0 for a lease. */
} qb_trace_record;

typedef struct qb_trace {
    QB_VECTOR(qb_trace_record) records; /* In order of arrival. */
    qb_arena arena;
} qb_trace;

/** Reads every pack of @p store, a few at a time. */
qbr_status qb_trace_find(qb_trace *out, qb_store *store, const qb_id *id, qbr_error *error);
void qb_trace_free(qb_trace *trace);

#endif

/* What a source and a sink have in common. Both work inside a transaction, which they join
 * themselves.
 *
 * Batches overlap, each on its own worker thread, and each worker has a session with the source and
 * a session with the sink. A method that takes a session runs on that session's worker. The other
 * methods run on the control thread, and while no batch is in flight unless they say otherwise. */
#ifndef QB_CORE_ENDPOINT_H
#define QB_CORE_ENDPOINT_H

#include "core/offsets.h"
#include "tm/tx.h"

constexpr unsigned QB_MAX_WORKERS = 12;

typedef struct qb_endpoint qb_endpoint;

/** The first member of a connector's state for one worker. */
typedef struct qb_session {
    qb_endpoint *endpoint;
    struct qb_session *next; /* In creation order. */
    unsigned index;          /* Session 0 is the one that runs while batches do not overlap. */
    qb_offset_reader offset_reader; /* For a source: calls read_offsets() of the worker's sink. */
} qb_session;

/** Every method but close() is optional. */
typedef struct qb_endpoint_ops {
    /** The size of the connector's session type, or 0 if the connector has no state for each
     * worker. */
    size_t session_size;
    /** Connects, or reconnects if necessary. Runs first, and again after every failure. */
    qbr_status (*connect)(qb_endpoint *self, qbr_error *error);
    /** Initializes the zeroed @p session, or reconnects @p session if necessary. Runs after
     * connect() for session 0, and at the start of each round for another session, while others are
     * running. */
    qbr_status (*connect_session)(qb_session *session, qbr_error *error);
    /** Frees the members of @p session, which may never have been connected. */
    void (*clear_session)(qb_session *session);
    /** Changes strategy so that @p error will not recur. Returns false if no such strategy
     * exists. */
    bool (*handle_error)(qb_endpoint *self, qbr_error *error);
    /** For an endpoint with `is_database`: returns the idle resource of session 0, for recovery and
     * for closing a run, or nullptr if that session is not connected. */
    xa_resource *(*get_resource)(qb_endpoint *self);
    /** The job is stopping, and its `stop` event has been signaled. Interrupts each operation that
     * is safe to interrupt. Runs at any time, and must be async-signal-safe. */
    void (*interrupt)(qb_endpoint *self);
    /** Frees @p self, after its sessions. */
    void (*close)(qb_endpoint *self);
} qb_endpoint_ops;

struct qb_endpoint {
    const qb_endpoint_ops *ops;
    qb_session *sessions;
    unsigned max_sessions; /* How many batches may overlap. May be changed by connect(). */
    bool is_database;      /* Its branches are resolved through get_resource(). */
};

/** Adds a zeroed session to @p endpoint, which owns the session. Session 0 is added before
 * qb_endpoint_connect(). */
qbr_status qb_endpoint_add_session(qb_session **out, qb_endpoint *endpoint, qbr_error *error);

/* Each of the following functions calls the method of its name, if the endpoint has that method. */

qbr_status qb_endpoint_connect(qb_endpoint *endpoint, qbr_error *error);
qbr_status qb_session_connect(qb_session *session, qbr_error *error);
bool qb_endpoint_handle_error(qb_endpoint *endpoint, qbr_error *error);
xa_resource *qb_endpoint_get_resource(qb_endpoint *endpoint);
void qb_endpoint_interrupt(qb_endpoint *endpoint);

/** Frees @p endpoint and its sessions. */
void qb_endpoint_close(qb_endpoint *endpoint);

#endif

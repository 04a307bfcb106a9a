/* A single-channel connection to one of a broker's hosts, which is reopened as needed. A dedicated
 * I/O thread does all reading and writing, and sends heartbeats regardless of what the job is
 * doing. So a caller never blocks on a socket, and can always be interrupted.
 *
 * connection.c has the caller API, io_loop.c the I/O thread, and handshake.c its protocol
 * handling. */
#ifndef QB_RABBITMQ_CONNECTION_H
#define QB_RABBITMQ_CONNECTION_H

#include "base/wait.h"
#include "rabbitmq/frames.h"
#include "rabbitmq/url.h"

typedef enum rmq_state {
    RMQ_DOWN,
    RMQ_CONNECTING,
    RMQ_UP,
    RMQ_CLOSING
} rmq_state;

typedef struct rmq_connection {
    broker_url url;
    /** Optional: receives deliveries, returns and confirms, on the I/O thread with `mutex` held.
     * Returns false if out of memory. */
    bool (*on_command)(void *context, const rmq_command *command);
    void *context;
    int wake_fd; /* An eventfd that wakes the I/O thread. */
    qb_event change_event;
    _Atomic bool interrupted;

    pthread_mutex_t mutex; /* Guards all below, and the state that `on_command` accesses. */
    rmq_state state;
    pthread_t thread;
    bool has_thread;

    unsigned host_index;    /* The host in use, or the next to try. */
    qbr_error close_reason; /* Why the connection is down. */
    size_t max_frame_size;
    qb_buffer output;
    bool is_read_paused;                /* Set by `on_command` to apply backpressure. */
    int64_t written_at;                 /* In monotonic milliseconds. Excludes heartbeats. */
    char blocked_reason[RMQ_TEXT_SIZE]; /* Why the broker blocks publishers, or empty. */
    char password[RMQ_TEXT_SIZE];
    /* If set, a request that the broker rejects reopens the channel and sets `channel_error`, and
     * the connection stays open. */
    bool reopens_channel;
    char channel_error[RMQ_TEXT_SIZE];
    uint64_t request_count;
    uint64_t reply_count;
    uint32_t ready_count;    /* From the last queue declaration. */
    uint32_t consumer_count; /* From the last queue declaration. */
} rmq_connection;

/** Initializes a connection that is zeroed except for `on_command` and `context`. The caller must
 * free @p connection even on failure. */
qbr_status rmq_connection_init(rmq_connection *connection, const qb_address *address,
                               qbr_error *error);

/** Closes the connection, with a close handshake if that completes within a short timeout. The
 * handshake lets the broker process everything that was sent. */
void rmq_connection_close(rmq_connection *connection);

/** Closes the connection first. */
void rmq_connection_free(rmq_connection *connection);

/** Interrupts all current and future waits, except for the close handshake. Safe in a signal
 * handler. */
void rmq_connection_interrupt(rmq_connection *connection);

/* The following functions require `mutex`. The first three unlock the mutex temporarily. */

/** Unless the connection is open, tries each host in turn. Calls must not overlap. */
qbr_status rmq_connection_open(rmq_connection *connection, qbr_error *error);

/** Sends a method, and waits for its reply. */
qbr_status rmq_connection_call(rmq_connection *connection, amqp_method_number_t method,
                               void *arguments, qbr_error *error);

/** Waits up to @p timeout_ms for `change_event`. After an interrupt, waits only briefly. */
void rmq_connection_wait(rmq_connection *connection, int64_t timeout_ms);

/** Sends a method without waiting for a reply, if the connection is open. */
void rmq_connection_send(rmq_connection *connection, amqp_method_number_t method, void *arguments);

/** Makes the I/O thread recheck `output`, `is_read_paused` and `state`. */
void rmq_wake_io_thread(const rmq_connection *connection);

/** Closes the connection with @p error as its `close_reason`, and prefixes @p error with the host.
 * Returns `error->status`. */
qbr_status rmq_connection_abort(rmq_connection *connection, qbr_error *error);

/** Fails with `close_reason`, unless the connection is open. */
qbr_status rmq_connection_check(const rmq_connection *connection, qbr_error *error);

/** Sets `ready_count` and `consumer_count` for the URL's queue, or checks that its exchange
 * exists. */
qbr_status rmq_declare_passive(rmq_connection *connection, qbr_error *error);

/* Internal to connection.c, io_loop.c and handshake.c. */

void *rmq_run_io_loop(void *connection);

/** Handles a command from the broker. A failure closes the connection. */
qbr_status rmq_handle_command(rmq_connection *connection, const rmq_command *command,
                              qbr_error *error);

#endif

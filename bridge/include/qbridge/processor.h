/** @file
 * A processor is a pool of threads that leases messages, and passes each to a handler.
 *
 * What a handler does in its transaction happens exactly once, together with the receive. Anything
 * else that a handler does happens at least once. If the process dies, the messages leased by that
 * process are next handled one at a time, so that a message which crashes the process is
 * identified, counted and dead-lettered.
 */
#ifndef QBRIDGE_PROCESSOR_H
#define QBRIDGE_PROCESSOR_H

#include <qbridge/queue.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct qbr_processor qbr_processor;

/** Every outcome except QBR_OUTCOME_COMMIT rolls back the handler's transaction. */
typedef enum qbr_outcome {
    QBR_OUTCOME_COMMIT, /**< The message leaves the queue. */
    QBR_OUTCOME_RETRY,  /**< Redeliver after `backoff_ms`, without counting an attempt. */
    QBR_OUTCOME_REJECT, /**< Dead-letter the message now. */
    QBR_OUTCOME_FAIL,   /**< Redeliver later, or dead-letter after `max_attempts`. */
    /** No message could succeed: leave this one unchanged, and fail the processor. */
    QBR_OUTCOME_STOP
} qbr_outcome;

/**
 * Handles a message, which is valid only during the call. Several threads call the handler
 * concurrently.
 *
 * @param worker The value that `on_worker_start` set for this thread, or else the `context`.
 * @param tx     For sends, receives and qbr_tx_enlist(). Plain if the queue is. Ended by the
 *               processor. If its commit fails, QBR_ITEM counts as FAIL, QBR_TRANSIENT as RETRY,
 *               and anything else as STOP.
 * @param reason Its message starts empty, and may be set to explain why the outcome is not COMMIT.
 */
typedef qbr_outcome qbr_handler_fn(void *worker, const qbr_message *message, qbr_tx *tx,
                                   qbr_error *reason);

/**
 * A webhook, to which a processor posts each message at least once, as the Standard Webhooks
 * specification describes. The message's id is the idempotency key.
 *
 * A 2xx response commits. Only a response that says that the message is invalid counts an attempt,
 * and only while the webhook accepts other messages. Anything else is retried within the pass.
 * The processor fails if the URL is wrong, or if an outage outlasts `max_attempts` in its only
 * pass. docs/webhooks.md has the rules.
 */
typedef struct qbr_webhook_options {
    size_t size;
    const char *url; /**< http or https. Errors quote only its host and port. */
    /** Has the base64 secret that signs requests, with an optional "whsec_". By default requests
     * are unsigned. */
    const char *secret_file;
    const char *ca_file; /**< By default the system's CA certificates verify the server. */
    /** The maximum duration of a request, or QBR_WAIT_FOREVER. By default 30 s. */
    int64_t timeout_ms;
    /** Requests are cancelled this long after qbr_processor_stop(). By default 2 s. */
    int64_t grace_ms;
} qbr_webhook_options;

#define QBR_WEBHOOK_OPTIONS_INIT {.size = sizeof(qbr_webhook_options)}

typedef struct qbr_processor_options {
    size_t size;
    const char *queue;
    const qbr_selector *selector;
    qbr_handler_fn *handler;
    void *context;
    unsigned workers; /**< By default 1, which keeps order unless a message fails. At most 1024. */

    /** A pass ends after this many calls of the handler: 1 handles one message, and 0 all. */
    uint64_t limit;
    /** A pass also ends once the queue has been empty this long, or never with QBR_WAIT_FOREVER. A
     * pass waits to redeliver the messages that failed in that pass, and leaves messages with
     * QBR_OUTCOME_RETRY for the next pass. */
    int64_t wait_ms;
    /** Start a pass this often, until stopped. By default there is one pass. */
    int64_t every_ms;

    int max_attempts; /**< By default 5. */
    /** The delay after the first failure, which doubles with each further failure, up to an hour.
     * By default 1 s. */
    int64_t backoff_ms;
    /** Handlers that take under 100 microseconds and do not use their transaction share commits, so
     * a crash can redeliver about this many messages: by default and at most 1024. */
    unsigned batch;

    /** Optional. These run on each worker's thread. A failure stops the processor. */
    qbr_status (*on_worker_start)(void **worker, void *context, qbr_node *node, qbr_error *error);
    void (*on_worker_end)(void *worker);
    /** Optional: a message has been dead-lettered. Never called concurrently. */
    void (*on_reject)(void *context, const char *id, const char *reason);

    /** In place of `handler`. Requests share commits within 50 ms, up to the limit of `batch`. */
    const qbr_webhook_options *webhook;
} qbr_processor_options;

#define QBR_PROCESSOR_OPTIONS_INIT {.size = sizeof(qbr_processor_options)}

typedef enum qbr_counter {
    QBR_COUNT_COMMITTED,
    QBR_COUNT_RETRIED,
    QBR_COUNT_FAILED,        /**< Attempts that failed, and were not a message's last. */
    QBR_COUNT_DEAD_LETTERED, /**< Or dropped, if disposable. */
    QBR_COUNT_PENDING,       /**< Commits whose outcome recovery has not yet determined. */
    QBR_COUNT_BUSY,          /**< Handlers that are running now. */
    QBR_COUNT_POSTPONED      /**< Retries and failures that left their message for the next pass. */
} qbr_counter;

/** Checks the options and the queue. Dead letters can be processed too, and stay if they fail. */
QBR_API qbr_status qbr_processor_new(qbr_processor **out, qbr_node *node,
                                     const qbr_processor_options *options, qbr_error *error);

/** Starts the workers in the background, once. */
QBR_API qbr_status qbr_processor_start(qbr_processor *processor, qbr_error *error);

/** Waits for the workers to exit. Failed or rejected messages do not make this call fail. */
QBR_API qbr_status qbr_processor_wait(qbr_processor *processor, qbr_error *error);

/** Starts the workers, and waits for them to exit. */
QBR_API qbr_status qbr_processor_run(qbr_processor *processor, qbr_error *error);

/** Lets the running handlers finish, and starts no more. May be called from any thread or a signal
 * handler. Does not wait. */
QBR_API void qbr_processor_stop(qbr_processor *processor);

/** Any thread may read a counter at any time. An outcome counts once durable. */
QBR_API uint64_t qbr_processor_count(const qbr_processor *processor, qbr_counter counter);

/** Stops the workers and waits for them, if necessary, then frees @p processor. */
QBR_API void qbr_processor_free(qbr_processor *processor);

#ifdef __cplusplus
}
#endif

#endif

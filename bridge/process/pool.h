/* The processor: a pool of identical threads. Any idle worker leases the next messages for the
 * whole pool, and any worker with no message to handle commits the accumulated outcomes.
 *
 * processor.c starts and stops the pool, fetch.c leases messages, schedule.c keeps their groups in
 * order, and outcome.c handles one message, which webhook.c may post. */
#ifndef QB_PROCESS_POOL_H
#define QB_PROCESS_POOL_H

#include <qbridge/processor.h>

#include "base/vector.h"
#include "client/tx.h"
#include "core/consumer.h"
#include "process/webhook_policy.h"
#include "webhook/endpoint.h"

constexpr int64_t POOL_FAST_HANDLER_US = 100;
constexpr int64_t POOL_FAST_WEBHOOK_US = 1000;
/** About how long a webhook's message may wait for a worker, and its outcome for a commit. */
constexpr int64_t POOL_WEBHOOK_WINDOW_US = 50000;

enum {
    POOL_MAX_BATCH_SIZE = 1024,
    POOL_MAX_DEFERRED_OUTCOMES = 64,
    POOL_COUNTER_COUNT = QBR_COUNT_POSTPONED + 1,
    POOL_UNCOUNTED = POOL_COUNTER_COUNT
};

/** The messages of one lease. Freed when the last message has been settled. */
typedef struct pool_lease {
    qb_batch batch;
    size_t unsettled_count;
    bool has_runs; /* It has several messages of one group. */
    int64_t deadline_us;
    bool has_expired; /* An outcome was committed after `deadline_us`. */
} pool_lease;

/** One message of a lease, until its assignment to a worker. */
typedef struct pool_slot {
    pool_lease *lease;
    qb_item *item;
    struct pool_slot *next_ready;
    struct pool_slot *successor; /* The next message of its group in the lease. */
    bool has_predecessor;
    bool is_skipped; /* Its run has ended, so it returns to the queue without being handled. */
} pool_slot;

/** One message, from its assignment to a worker until its disposition is durable. */
typedef struct pool_task {
    pool_lease *lease;
    qb_item *item;
    qb_disposition disposition;
    char *reason; /* Owns the string of `disposition.reason`. */
    unsigned counter;
    bool is_postponed;
    pool_slot *successor;
} pool_task;

typedef QB_VECTOR(pool_task) pool_task_vector;

/** An outcome that could not be written, because the rollback of the handler's transaction returned
 * its message to the queue. The outcome is applied when the message is redelivered. */
typedef struct pool_deferred_outcome {
    uint64_t identity;
    qbr_outcome outcome;
    char *reason; /* nullptr in an unused slot. */
} pool_deferred_outcome;

typedef struct pool_worker {
    qbr_processor *pool;
    pthread_t thread;
    void *context;
    qbr_tx *tx; /* An empty transaction, reused between messages. */
    pool_task_vector tasks;
} pool_worker;

struct qbr_processor {
    qbr_node *node;
    qbr_processor_options options;
    qb_consumer *consumer;
    xa_run *run; /* Recovery releases this run's leases if the process exits. */
    bool non_transactional;
    pool_worker *workers;
    bool started;
    unsigned running_count; /* Threads that have not been joined. */

    qb_event stop;
    _Atomic uint64_t counters[POOL_COUNTER_COUNT + 1];

    pthread_mutex_t mutex;         /* Guards all members below. */
    pthread_cond_t work_available; /* Idle workers wait on this. */
    pthread_cond_t settled;        /* The worker that is leasing waits on this. */
    unsigned idle_count;
    bool leasing;
    bool isolated; /* No new lease starts until `leased_count` is 0. */
    /* Until this monotonic time, no new lease starts unless `leased_count` is 0. Fast handlers then
     * take all groups in one lease and one commit, rather than a few in each of many. */
    int64_t round_deadline_us;
    bool ended;
    bool disconnected;       /* An outage of the peer or broker has been reported. */
    unsigned conflict_count; /* Inbox conflicts since a message was last settled. */
    pool_slot *first_ready, *last_ready;
    size_t run_length; /* For the next lease. */
    pool_task_vector completed_tasks;
    size_t leased_count;        /* Messages that are leased and not settled. */
    int64_t average_handler_us; /* Moving average of the handler's duration. */
    pool_deferred_outcome deferred_outcomes[POOL_MAX_DEFERRED_OUTCOMES];
    size_t deferred_outcome_count; /* The total ever added; `deferred_outcomes` is a ring buffer. */
    qbr_error failure;             /* Its status is QBR_OK until a failure occurs. */

    struct {
        webhook_endpoint *endpoint; /* nullptr if there is a handler. Read without the mutex. */
        webhook_policy policy;
        uint64_t queue_hash;
        webhook_suspect stored_suspect;
        int64_t commit_deadline_us; /* For `completed_tasks`. */
        int64_t next_warning_us;
    } webhook;

    struct pool_pass {
        int64_t start_ms;
        uint64_t leased_count;
        int64_t last_handled_at; /* Milliseconds since the Unix epoch, like `last_due_at`. */
        int64_t last_due_at;     /* The latest retry time of a failed message. */
        /* Identities postponed to the next pass. lease() reads this set without the mutex. */
        qb_set postponed;
        qb_set newly_postponed;
    } pass;
};

/** Initializes `webhook` from `options`. */
qbr_status pool_open_webhook(qbr_processor *pool, qbr_error *error);

/** Reads the stored suspect of the queue into `webhook.policy`. */
qbr_status pool_load_suspect(qbr_processor *pool, qbr_error *error);

/* The functions below are called with `mutex` held, and may release the mutex temporarily. */

/** Leases more messages, waits for some, or ends the pass. */
void pool_fetch_messages(qbr_processor *pool);

void pool_begin_pass(qbr_processor *pool);

/** Makes the first message of each group in @p lease ready. Returns false if out of memory. */
bool pool_schedule_lease(qbr_processor *pool, pool_lease *lease, qb_limits limits);

/** Removes `first_ready`, which must not be nullptr. */
pool_slot *pool_take_ready(qbr_processor *pool);

/** The message before @p successor has been settled, and has left the queue if @p is_consumed. */
void pool_continue_run(qbr_processor *pool, pool_slot *successor, bool is_consumed);

/** Handles the next leased message. Returns true if its outcome must be committed before @p worker
 * continues. */
bool pool_handle_next(pool_worker *worker);

/** Records that a message has been handled in @p elapsed_us. */
void pool_record_duration(qbr_processor *pool, int64_t elapsed_us);

/** The initial disposition of @p task returns its message unchanged, as QBR_OUTCOME_STOP
 * requires. */
void pool_set_disposition(qbr_processor *pool, pool_task *task, qbr_outcome outcome,
                          const char *reason);

/** Redelivers the message of @p task after @p delay_ms, in the next pass if @p is_postponed. */
void pool_schedule_retry(qbr_processor *pool, pool_task *task, int64_t delay_ms, bool is_postponed);

/** Posts the message of @p task to the webhook, and sets the disposition of @p task. */
void pool_post_message(qbr_processor *pool, pool_task *task);

/** Stores any change of the suspect in `webhook.policy`. Returns false if the write fails. */
bool pool_save_suspect(qbr_processor *pool);

/** Returns the time until requests to the webhook may resume, or 0 if they are not paused. */
int64_t pool_get_pause_us(const qbr_processor *pool);

/** Whether messages are handled so fast that leases and commits would dominate. */
static inline bool pool_is_fast(const qbr_processor *pool)
{
    return pool->average_handler_us <
           (pool->webhook.endpoint ? POOL_FAST_WEBHOOK_US : POOL_FAST_HANDLER_US);
}

/** Commits the outcomes in `completed_tasks`. */
void pool_commit_outcomes(pool_worker *worker);

/** Stops the processor, and stores @p error in `failure` unless a failure is already stored. */
void pool_fail(qbr_processor *pool, const qbr_error *error);

/** Stops the processor unless @p error is retryable: an inbox conflict, or a transient remote error
 * when `wait_ms` is QBR_WAIT_FOREVER, `every_ms` > 0 or the processor is already stopping. Returns
 * true if @p error is retryable. */
bool pool_retry_or_fail(qbr_processor *pool, const qbr_error *error);

#endif

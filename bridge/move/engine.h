/* The move engine: batching, concurrency, retries, isolation of invalid items and stopping, for any
 * source and sink. engine.c has the control loop, retry_policy.c chooses the size and
 * concurrency of the next batches, workers.c runs batches concurrently, atomic.c
 * runs them all in one transaction instead, extended.c runs as many as a transaction needs, and
 * batch_pipeline.c moves one batch. */
#ifndef QB_MOVE_ENGINE_H
#define QB_MOVE_ENGINE_H

#include <pthread.h>
#include <qbridge/move.h>

#include "core/sink.h"
#include "core/source.h"
#include "move/retry_policy.h"

constexpr size_t MOVE_BATCH_BYTES = 2 << 20;

typedef struct move_engine move_engine;

typedef struct move_worker {
    move_engine *engine;
    qb_session *source_session; /* nullptr until the worker is first connected. */
    qb_session *sink_session;
    pthread_t thread;
    uint64_t ticket; /* The position of `batch` in claim order. */
    qb_batch batch;
    bool has_isolated_item; /* The batch had an invalid item that only the database could detect. */
    /* The sink rejected every item of this batch, and has accepted none before. */
    bool schema_mismatch;
    bool has_unconfirmed;  /* The sink did not confirm every item; `error` has the reason. */
    size_t blocking_index; /* The index of an invalid item that may not be skipped, or SIZE_MAX. */
    qbr_progress earlier_progress; /* Totals of the earlier batches in the same transaction. */
    qbr_error error;
} move_worker;

struct move_engine {
    /* Set by the caller. */
    qb_source *source;
    qb_sink *sink;
    const xa_manager *manager;
    const qbr_move_options *options;
    /** Resolves dead runs, using the open @p database unless nullptr. Returns true if any run was
     * resolved. Unless @p force is set, may do nothing after a recent recovery. */
    bool (*recover)(void *context, xa_resource *database, bool force);
    void (*warn)(void *context, const char *line);
    /** Optional. */
    qbr_pulse_fn *on_activity;
    /** Passes an item of a dry run to the caller. */
    qbr_status (*emit_message)(const qbr_move_options *options, const qb_message *message,
                               qbr_error *error);
    /** Optional. Receives each batch of an atomic run, which starts again at @p is_first. */
    void (*on_atomic_batch)(void *context, const qb_batch *batch, bool is_first);
    /** Optional. May add to @p tx, or clear @p should_commit to end the run without its items. */
    qbr_status (*before_atomic_commit)(void *context, xa_tx *tx, bool *should_commit,
                                       qbr_error *error);
    void *context;

    qb_event stop;
    qb_endpoint *interruptible_source; /* The source, if that has an interrupt(). Never changes. */
    qbr_progress progress;
    xa_run *run;

    /* Parameters of the next round. Only the control thread changes them, between rounds. */
    retry_policy policy;
    size_t prefetch_count; /* See qb_limits. */
    unsigned max_workers;
    bool schema_validated; /* The sink has accepted an item, or the check is not needed. */
    struct {
        uint64_t identity;
        qbr_error error;
    } poison_item; /* For RETRY_REJECTING: an item that fails its transaction even in a batch of
                      one. */

    pthread_mutex_t claim_mutex;
    qb_sequencer puts_begin;
    qb_sequencer puts_end;
    pthread_mutex_t mutex; /* Guards `progress`, the callbacks, and all members below. */
    bool halted;           /* The round starts no more batches. */
    int64_t round_deadline_ms;
    uint64_t claim_count;
    uint64_t in_flight_count; /* Items. */
    uint64_t pass_item_count; /* Items claimed in this pass. */
    qb_source_state source_state;
    bool warned_missing_id;      /* An item had no deduplication key. */
    bool warned_split;           /* The queue ended within a source transaction. */
    bool oversized;              /* A single item exceeded the batch size in bytes. */
    move_worker *failed_worker;  /* The worker with the round's earliest failed batch. */
    size_t last_committed_count; /* The item count of the last committed batch. */
    move_worker workers[QB_MAX_WORKERS];
};

/** Initializes @p engine, whose caller-set members are assigned and whose other members are
 * zero. */
void move_engine_init(move_engine *engine);
qbr_status move_engine_run(move_engine *engine, qbr_error *error);

typedef qbr_status move_operation(void *context, qbr_error *error);

/** Between runs, calls @p operation until it succeeds, as a run does to open its endpoints. Sets
 * `progress.stopped`. */
qbr_status move_engine_retry(move_engine *engine, move_operation *operation, void *context,
                             qbr_error *error);

/** Between runs, closes the source and takes @p source in its place. Neither may have an
 * interrupt(). */
void move_engine_replace_source(move_engine *engine, qb_source *source);

/** For each thread of the job: its `retry_ms`, or else its `wait_ms`. */
qb_lock_timeout move_get_lock_timeout(const move_engine *engine);
void move_engine_stop(move_engine *engine);
void move_engine_free(move_engine *engine);

/** Closes whichever of the source and the sink is set. */
void move_engine_close_endpoints(const move_engine *engine);

/* Internal to the engine. */

static inline void move_report_activity(const move_engine *engine, qbr_activity activity,
                                        const char *error_text)
{
    if (engine->on_activity)
        engine->on_activity(engine->context, activity, error_text);
}

/** Moves one batch if @p worker_count is 1, and otherwise moves batches until `halted` is set. */
void move_run_round(move_engine *engine, unsigned worker_count);

/** Runs a round that moves all items in one transaction. */
void move_run_atomic_round(move_engine *engine);

/** Runs a round in RETRY_EXTENDING. */
void move_run_extended_round(move_engine *engine);

/** Adds the sessions of @p worker to the endpoints, unless already added. */
qbr_status move_add_sessions(move_worker *worker, qbr_error *error);

qbr_status move_connect_sessions(const move_worker *worker, qbr_error *error);

/** Resets @p worker for its next claim. */
void move_reset_worker(move_worker *worker);

/** The first two steps of move_process_batch(). The last disposes of the rejected items. */
qbr_status move_stage_batch(move_worker *worker);
qbr_status move_write_batch(move_worker *worker, xa_tx *tx);

/** Processes the claimed batch of @p worker, up to but not including the commit. */
qbr_status move_process_batch(move_worker *worker, xa_tx *tx);

/** Processes the claimed batch of @p worker, and commits or rolls back @p tx. */
qbr_status move_process_and_commit(move_worker *worker, xa_tx *tx);

/** Returns the index of the first invalid item of @p batch that the job may not skip, or the item
 * count if there is none. */
size_t move_find_blocking_item(const move_engine *engine, const qb_batch *batch);

/** The hint of a job that stops at an item whose error has none. */
#define MOVE_BLOCKED_HINT                                                                          \
    "that item and all later items remain in the source; fix the cause and run the job again"

/** Fails with the rejection of the blocking @p item, after a @p prefix such as "stopped at". */
qbr_status move_fail_blocked(const char *prefix, const qb_item *item, qbr_error *error);

/** Lets later batches call put(). Does nothing if already called for this batch. */
void move_advance_puts(move_worker *worker);

/** Counts and reports the committed batch of @p worker. The caller holds `engine->mutex`, or is the
 * only running thread. */
void move_update_counters(const move_worker *worker);

/** Returns how many more items `options->limit` allows. */
uint64_t move_get_remaining_limit(const move_engine *engine);

/** Peeks at every item without moving any, and counts what a real run would do. */
qbr_status move_dry_run(move_engine *engine, qbr_error *error);

/** Fails if the sink accepts no item at all, which indicates a configuration error rather than
 * invalid items. */
qbr_status move_check_schema(move_engine *engine, qbr_error *error);

/** Fails while a dead job has messages prepared in the store with @p database as their last
 * resource. Their rows no longer block a claim, so later rows would be received first. */
qbr_status move_check_predecessors(xa_log *log, const xa_resource *database, qbr_error *error);

#endif

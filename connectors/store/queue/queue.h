/* The queues of a store. */
#ifndef QB_STORE_QUEUE_QUEUE_H
#define QB_STORE_QUEUE_QUEUE_H

#include "base/vector.h"
#include "message/pack.h"
#include "store/engine/store.h"
#include "store/engine/transaction.h"
#include "store/queue/kind.h"

enum {
    QB_MAX_NAME_LENGTH = 124,  /* As in MSMQ. */
    QB_QUEUE_NAME_SIZE = 1024, /* An outgoing queue's name holds an address. */
    QB_LAST_ERROR_SIZE = 512
};

#define QB_PUBLIC "PUBLIC="

typedef struct qb_queue {
    int64_t id;
    char name[QB_QUEUE_NAME_SIZE];
    qb_queue_kind kind;
    int64_t max_bytes; /* 0 for no quota. */
    int64_t max_body;
    bool is_topic; /* Then `max_body` is the highest of its subscribers'. */
    int64_t retain_ms;
    int64_t retained_since; /* The history has what left from this time on. 0 without retention. */
    uint32_t settings_sequence; /* See queue_get_settings_sequence(). */
    int64_t depth;
    int64_t bytes;
    int64_t arrivals;                /* Cumulative count; `arrivals - depth` messages have left. */
    int64_t oldest_arrived_at;       /* When the longest-waiting ready message arrived, or 0. */
    char public_id[QB_ID_TEXT_SIZE]; /* Empty if the queue has none. */
    char last_error[QB_LAST_ERROR_SIZE]; /* The last forwarding error, or empty. */
} qb_queue;

typedef QB_VECTOR(qb_queue) qb_queue_vector;

/** Returns the destination address of an outgoing @p queue, or nullptr for any other queue. */
static inline const char *qb_queue_get_destination(const qb_queue *queue)
{
    return qb_span_starts_with(qb_span_from_text(queue->name), QB_OUTGOING)
               ? queue->name + strlen(QB_OUTGOING)
               : nullptr;
}

/** Whether @p name names an outgoing queue for a broker. */
static inline bool qb_is_broker_outgoing_name(const char *name)
{
    return qb_span_starts_with(qb_span_from_text(name), QB_OUTGOING) && strstr(name, "://");
}

static inline bool qb_queue_is_returns(const qb_queue *queue)
{
    return qb_span_starts_with(qb_span_from_text(queue->name), QB_RETURNS);
}

static inline bool qb_queue_is_dead_letter(const qb_queue *queue)
{
    return queue->id == QB_DEAD_XACT || queue->id == QB_DEAD_LETTER;
}

/** Uses the name, kind, limits, retention and `is_topic` of @p queue. */
qbr_status qb_queue_create(qb_store *store, const qb_queue *queue, qbr_error *error);

/** Finds or creates the outgoing queue or returns queue @p name. */
qbr_status qb_queue_get_or_create(qb_store *store, const char *name, qb_queue *out,
                                  qbr_error *error);
/** Stores the `public_id` and `last_error` of @p queue. */
qbr_status qb_queue_save_metadata(qb_store *store, const qb_queue *queue, qbr_error *error);

/** The cost is independent of the queue's depth. @p name may also be QB_PUBLIC followed by a
 * lowercase id. */
qbr_status qb_queue_find(qb_store *store, const char *name, qb_queue *out, qbr_error *error);

qbr_status queue_read_by_name(store_db *db, const char *name, qb_queue *out, qbr_error *error);

/** Reads the queue that has the id of @p queue. */
qbr_status queue_read_by_id(store_db *db, const qb_queue *queue, qb_queue *out, qbr_error *error);

/** Changes after each write of queue_write_settings(), by any process. */
uint32_t queue_get_settings_sequence(const qb_store *store);

/** Like a synced store_write(), for a change that running senders must notice. */
qbr_status queue_write_settings(qb_store *store, store_work *work, void *context, qbr_error *error);

/** A negative member leaves its setting unchanged. */
typedef struct qb_queue_settings {
    int64_t max_bytes, max_body, retain_ms;
} qb_queue_settings;

qbr_status qb_queue_change_settings(qb_store *store, const qb_queue *queue,
                                    const qb_queue_settings *settings, qbr_error *error);

/** A queue's state at one time, and the conditions under which to read the state again. */
typedef struct qb_queue_snapshot {
    qb_queue queue;
    qb_event *event; /* Equals `observed_sequence` until the queue changes. */
    uint32_t observed_sequence;
    int64_t next_timer;     /* When the next message may become due or expire, or 0. */
    bool has_held_messages; /* A transaction holds some messages; its crash would not signal
                               `event`. */
} qb_queue_snapshot;

qbr_status qb_queue_take_snapshot(qb_store *store, const qb_queue *queue, qb_queue_snapshot *out,
                                  qbr_error *error);
qb_event *qb_queue_get_watcher_event(qb_store *store, const qb_queue *queue);

/** Appends every qb_queue to @p queues, sorted by name, with the dead-letter queues last. */
qbr_status qb_queue_list(qb_store *store, qb_queue_vector *queues, qbr_error *error);

/** Appends the topics, which qb_queue_list() omits, to @p topics, sorted by name. */
qbr_status qb_queue_list_topics(qb_store *store, qb_queue_vector *topics, qbr_error *error);

/** Appends only the outgoing queues to @p queues, without running due timers first. Unless
 * @p topic_id is 0, only those that subscribe to that topic. */
qbr_status qb_queue_list_outgoing(qb_store *store, int64_t topic_id, qb_queue_vector *queues,
                                  qbr_error *error);

/** Fails unless @p queue accepts messages that are sent in a transaction (if @p transactional) or
 * outside one (if not). An outgoing queue and a topic accept both. */
qbr_status qb_queue_check_kind(const qb_queue *queue, bool transactional, qbr_error *error);
/** Fails with QBR_ITEM unless @p queue accepts @p message from another node's outgoing queue. */
qbr_status qb_queue_check_arrival(const qb_queue *queue, const qb_message *message,
                                  qbr_error *error);

/** Fails with QBR_ITEM if @p queue could never hold @p message. */
qbr_status qb_queue_check(const qb_queue *queue, const qb_message *message, qbr_error *error);

#endif

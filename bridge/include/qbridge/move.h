/** @file
 * A move takes items from a table or a queue and puts them in a queue or a table, in batches. Each
 * batch leaves the source and enters the destination in a single transaction.
 */
#ifndef QBRIDGE_MOVE_H
#define QBRIDGE_MOVE_H

#include <qbridge/message.h>
#include <qbridge/resource.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct qbr_move qbr_move;

typedef enum qbr_job {
    QBR_OFFER,   /**< From `table` to the queue `to`. */
    QBR_TAKE,    /**< From the queue `from` to `table`. */
    QBR_MOVE,    /**< From the queue `from` to the queue `to`. */
    QBR_REQUEUE, /**< Dead letters in `from`, to `to` or else each to its origin. */
    QBR_DELIVER, /**< From the queue `from` to `on_message`, at least once. */
    QBR_SYNC,    /**< The rows of `tables`, and then each of their changes, to the queue `to`. */
    /** The changes of a sync, from the queue `from` to `table` or, if `table` is NULL, each to the
     * table that has the name of its source table. The job stops at a change that cannot be
     * applied. */
    QBR_APPLY,
    /** From the outgoing queues to their peers and brokers, or only the outgoing queue for the
     * address `to`. Without `to`, the job also fetches the messages that expired at peers, into
     * "dead-xact". Any other job that fills a queue on a peer or a broker also forwards that
     * queue, and succeeds even if messages are left `waiting`. */
    QBR_FORWARD,
    /** The messages that left the queue `from` between `since` and `until`, each once and in order
     * of arrival, to `to` or else to `from`. They keep their ids, and stay in the history. */
    QBR_REPLAY
} qbr_job;

/** What a take does with a row whose key is already in the table. */
typedef enum qbr_conflict {
    QBR_CONFLICT_DEAD_LETTER,
    QBR_CONFLICT_UPDATE,
    QBR_CONFLICT_DISCARD
} qbr_conflict;

/** How a sync captures changes. A sync that is installed in another mode is converted. */
typedef enum qbr_capture {
    QBR_CAPTURE_DEFAULT, /**< The installed mode, or QBR_CAPTURE_TRIGGERS for a new sync. */
    QBR_CAPTURE_TRIGGERS,
    QBR_CAPTURE_WAL /**< From PostgreSQL's write-ahead log. */
} qbr_capture;

/** What an export does if its last run committed but did not finish, and the rows have changed. */
typedef enum qbr_after_crash {
    QBR_AFTER_CRASH_FAIL,
    QBR_AFTER_CRASH_SKIP, /**< This run is a retry, and sends nothing. */
    QBR_AFTER_CRASH_SEND  /**< This run is the next one. */
} qbr_after_crash;

/** What a move has done, or in a dry run would do. */
typedef struct qbr_progress {
    uint64_t moved;
    uint64_t dead_lettered;
    uint64_t left;      /**< Rejected items that stay in their source. */
    uint64_t discarded; /**< By QBR_CONFLICT_DISCARD. */
    uint64_t pending;   /**< Items in transactions that recovery has not yet resolved. */
    int64_t expected;   /**< The initial item count, or -1. Set only for `on_progress`. */
    const char *commit; /**< "xa", "marker" or "local". */
    const char *run;  /**< The id in the header "run-id" of an atomic offer's messages, or NULL. */
    bool stopped;     /**< By qbr_move_stop(). */
    uint64_t waiting; /**< Messages that are still in the outgoing queues, at the end. */
    uint64_t repeats; /**< Duplicates from a broker that the destination already had. */
} qbr_progress;

typedef struct qbr_move_options {
    size_t size;
    qbr_job job;
    const char *from;
    const char *to;
    const char *database;
    const char *table;

    /* An offer. `where`, `set`, `order_by` and `columns` are SQL, and run verbatim with the
     * database role's privileges. */
    const char *where;    /**< Selects the rows. Either this or `all` is required. */
    const char *set;      /**< A SET clause: update the rows instead of deleting them. */
    const char *order_by; /**< By default, the primary key. */
    const char *columns;  /**< Comma-separated. By default, all. */
    const char *subject;  /**< Such as "toys.{kind}". By default, the table's name. */
    const char *xml_root; /**< For QBR_FORMAT_XML. By default, the table's name. */
    qbr_format format;
    bool all;
    /** Delete even if that destroys data which is not in the message. Any job that sends then also
     * accepts a broker's queue that can discard messages, and an apply accepts a key that is not
     * in its canonical form. */
    bool allow_loss;

    /* A sync, which also takes `where`, `columns`, `subject` and `allow_loss`. */
    const char *const *tables; /**< Ends with NULL. Optional with `schema`. */
    bool resnapshot;           /**< Send a truncation, and every row again. */
    /** Stop capturing, send the pending changes unless `allow_loss` is set, and uninstall. */
    bool remove;
    /** With `remove` and `allow_loss`: the id of another node whose sync is to be removed. */
    const char *of_node;

    const qbr_selector *selector; /**< For any job that reads a queue, but not a broker's. */
    qbr_conflict on_conflict;
    qbr_commit commit;

    uint64_t batch; /**< Items in a transaction: by default 10,000, and at most 50,000 or 4 MiB. */
    uint64_t limit; /**< Stop after this many items have left the source. */
    /** Make an offer, a take, a move or a replay one transaction, which an invalid item or a stop
     * rolls back. */
    bool atomic;
    /** How long to wait each time the source is empty. QBR_WAIT_FOREVER follows the source until
     * the move is stopped. */
    int64_t wait_ms;
    /** How long to retry transient failures without progress: by default 30 s, or indefinitely if
     * `wait_ms` is QBR_WAIT_FOREVER. A negative value disables retries. */
    int64_t retry_ms;
    /** Change nothing, and pass each item that would move to `on_message`. A sync passes one
     * message, whose body is its SQL. */
    bool dry_run;

    /* Callbacks. They may run on any thread, but never concurrently. */
    void *context;
    /** A failure stops the move, and its batch stays in the queue. */
    qbr_status (*on_message)(void *context, const qbr_message *message, qbr_error *error);
    /** For QBR_DELIVER: makes the messages passed to `on_message` durable. The batch then leaves
     * the queue. */
    qbr_status (*on_flush)(void *context, qbr_error *error);
    /** An item was dead-lettered or retained in its source. @p item is a message's id or a row's
     * key. */
    void (*on_reject)(void *context, const char *item, const char *reason);
    /** Called after each batch. If set, an offer counts its rows first. */
    void (*on_progress)(void *context, const qbr_progress *progress);

    /** A take or an apply rounds a number or a time that is more precise than its column, which is
     * otherwise an item error. A replica's key is never rounded. */
    bool round;
    /** An apply fires the replica's triggers and enforces its foreign keys. */
    bool fire_triggers;

    const char *group; /**< For an offer, such as "{customer_id}". */
    int64_t since;     /**< For a replay. */
    int64_t until;     /**< Exclusive. By default, when the job starts. */

    const char *schema;  /**< For a sync: every table of this schema, and each new one. */
    qbr_capture capture; /**< For a sync. */

    /** An apply creates missing tables, and adds and widens columns. A dry run passes each
     * statement to `on_message`, with the content type QBR_SQL_TYPE. */
    bool create_tables;
    /* Each of the following lists is NULL, or ends with NULL. */
    const char *const *table_maps; /**< For an apply: "SOURCE=TARGET". */
    /** For an apply, "[TABLE.]FIELD=COLUMN". For a take, "PATH=COLUMN", where a path is a field
     * such as "customer.name", or a property of the message such as "@id". */
    const char *const *column_maps;

    /** The column whose value an offer sends as the body, or in which a take stores the body. */
    const char *body;
    const char *content_type;   /**< For an offer with `body`. */
    const char *headers_column; /**< For an offer: a column that holds a JSON object of headers. */
    const char *const *headers; /**< For an offer, such as "tenant={tenant_id}". */
    /** For a take: "[COLUMN=]UNIT", to read an integer as a time since 1970 in s, ms, us or ns. */
    const char *const *epochs;
    bool ignore_unknown_fields; /**< A take discards the fields that no column receives. */
    /** With `keep`: the scheduled job of which this is a run. Until the job's `covered_to` changes
     * (see qbridge/job_state.h), any run after one that has committed sends nothing, and sets
     * `covered_to` to the start of that run. */
    const char *job_name;
    /** An offer leaves its rows, which may be in a view. Implies `atomic`. */
    bool keep;
    const char *select; /**< For an offer, the fields in SQL, such as "id, net + tax AS total". */
    /** For an offer or a take: the tables whose rows are nested in each row of `table`, each as
     * "[FIELD=]TABLE[(COLUMN,...)]". Ends with NULL. */
    const char *const *includes;
    qbr_after_crash after_crash; /**< With `keep`, and no `job_name`. */
} qbr_move_options;

#define QBR_SQL_TYPE "application/sql"

#define QBR_MOVE_OPTIONS_INIT {.size = sizeof(qbr_move_options)}

/** Checks the options and the queues. What @p options points to must outlive the move. */
QBR_API qbr_status qbr_move_new(qbr_move **out, qbr_node *node, const qbr_move_options *options,
                                qbr_error *error);

/**
 * Runs the move, once. Rejected items do not make the run fail; see qbr_move_progress().
 *
 * @return QBR_UNKNOWN if the outcome of the last batch could not be determined. After any failure,
 *         every item is still in exactly one table or queue, or will be after recovery.
 */
QBR_API qbr_status qbr_move_run(qbr_move *move, qbr_error *error);

/** Makes qbr_move_run() return once the batches in flight have ended. May be called from any thread
 * or a signal handler. */
QBR_API void qbr_move_stop(qbr_move *move);

/** Returns the counters, which are valid until @p move is freed. Read them once qbr_move_run() has
 * returned. */
QBR_API const qbr_progress *qbr_move_progress(const qbr_move *move);

QBR_API void qbr_move_free(qbr_move *move);

#ifdef __cplusplus
}
#endif

#endif

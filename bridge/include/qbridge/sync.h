/** @file
 * The syncs that are installed in a database, and how far each is behind. qbridge/move.h runs a
 * sync.
 */
#ifndef QBRIDGE_SYNC_H
#define QBRIDGE_SYNC_H

#include <qbridge/move.h>
#include <qbridge/node.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum qbr_sync_state {
    QBR_SYNC_STATE_UNKNOWN, /**< With QBR_CAPTURE_WAL, only the sync's own node has the state. */
    QBR_SYNC_STATE_COPYING, /**< Not all of the table's rows have been copied yet. */
    QBR_SYNC_STATE_LIVE,
    QBR_SYNC_STATE_REMOVED, /**< The table's removal has begun, and has not finished. */
    QBR_SYNC_STATE_BROKEN   /**< The table needs repair: see `problem` and `hint`. */
} qbr_sync_state;

typedef struct qbr_sync_table {
    const char *name; /**< As written in SQL. */
    qbr_sync_state state;
    const char *columns; /**< The names of the columns that are sent, with commas; NULL for all. */
    const char *where;   /**< The condition on the rows that are sent, or NULL. */
    const char *problem; /**< For QBR_SYNC_STATE_BROKEN, the cause. Otherwise NULL. */
    const char *hint;    /**< The fix for `problem`, or NULL. */
} qbr_sync_table;

/** Each int64_t is -1 if it is unknown, or does not apply to `capture`. */
typedef struct qbr_sync_info {
    const char *node;  /**< The id of the destination's node. */
    const char *queue; /**< In lowercase. */
    bool is_this_node;
    qbr_capture capture; /**< QBR_CAPTURE_TRIGGERS or QBR_CAPTURE_WAL. */
    const qbr_sync_table *const *tables;
    size_t table_count;

    /** The age of the oldest change that is not sent yet, or 0 if there is none. With
     * QBR_CAPTURE_WAL this is an upper bound: the time since the sync was last known to be up to
     * date. */
    int64_t lag_ms;
    int64_t backlog_count; /**< With triggers: the changes that wait in the log. */
    bool is_estimate;      /**< `backlog_count` is an estimate, which is above 100,000. */

    /* For QBR_CAPTURE_WAL. */
    int64_t backlog_bytes;  /**< The WAL, of all tables, after the slot's confirmed position. */
    int64_t retained_bytes; /**< The WAL that the slot keeps on the server. */
    int64_t safe_bytes;     /**< How much more WAL may be written before the slot can be lost. */
    const char *slot;       /**< The slot's name, or NULL if there is no slot. */
    const char *wal_status; /**< As in pg_replication_slots, or "missing"; may be NULL. */
    bool is_slot_active;
} qbr_sync_info;

typedef struct qbr_sync_list_options {
    size_t size;
    const char *database;
    const char *to;            /**< Unless NULL, lists only the syncs to this queue. */
    const char *const *tables; /**< Unless NULL, lists only these tables. Ends with NULL. */
    /** @p sync and its strings are valid only during the call. */
    void (*visit)(void *context, const qbr_sync_info *sync);
    void *context;
} qbr_sync_list_options;

#define QBR_SYNC_LIST_OPTIONS_INIT {.size = sizeof(qbr_sync_list_options)}

/** Calls `visit` for each sync of `database`, whichever node it belongs to, and changes nothing.
 * @p node may be NULL. If a sync's tables cannot be read, visits what can be read and then fails.
 */
QBR_API qbr_status qbr_sync_list(qbr_node *node, const qbr_sync_list_options *options,
                                 qbr_error *error);

#ifdef __cplusplus
}
#endif

#endif

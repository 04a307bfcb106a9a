/* The store's branch of one transaction, for all the queues that the transaction uses. */
#ifndef QB_STORE_QUEUE_BRANCH_H
#define QB_STORE_QUEUE_BRANCH_H

#include "store/engine/transaction.h"
#include "store/queue/checkpoint.h"
#include "store/queue/destination.h"
#include "store/queue/inbox_rows.h"
#include "store/queue/outgoing_run.h"
#include "store/queue/scan.h"
#include "tm/tx.h"

typedef struct store_branch store_branch;

/** Gets the store's branch of @p tx, and joins @p tx on first use. The branch is freed when @p tx
 * ends. */
qbr_status store_branch_get_or_create(store_branch **out, qb_store *store, xa_tx *tx,
                                      qbr_error *error);

/** If the pending packs exceed MAX_PENDING_BYTES, writes them to the store, where they are
 * invisible but have their position in the queue. So do not call this for overlapping
 * transactions. */
qbr_status store_branch_spill(store_branch *branch, qbr_error *error);

/** Adds a copy of @p message to @p queue. */
qbr_status store_branch_put(store_branch *branch, const qb_queue *queue, const qb_message *message,
                            qbr_error *error);

/** Like store_branch_put(), for a queue or a topic: see destination_add(). */
qbr_status store_branch_send(store_branch *branch, qb_destination *destination,
                             const qb_message *message, bool *is_unmatched, qbr_error *error);

/** Sets how the messages that @p branch consumes leave their queues, before it claims any. */
void store_branch_set_exit(store_branch *branch, const qb_exit *exit);

/** Keeps the groups of the consumed messages blocked until the transaction has committed in its
 * databases too, so that the next receiver sees that work. */
void store_branch_hold_groups(store_branch *branch);

/** Makes the messages that @p branch sends to a peer's queue an atomic run, which becomes visible
 * there all at once. Call this function before the first send. */
void store_branch_set_atomic_run(store_branch *branch);

enum {
    SENT_LABEL_SIZE = 81
};

/** Summary of the messages that a transaction added, for a damage report. */
typedef struct sent_summary {
    uint64_t count;
    qb_id ids[2];                    /* Of the first and the last message. */
    char labels[2][SENT_LABEL_SIZE]; /* Of those two messages' rows, or empty. */
} sent_summary;

const sent_summary *store_branch_get_sent_summary(const store_branch *branch);

/** Records the labels of the @p first and @p last rows just put, for a damage report. */
void store_branch_set_labels(store_branch *branch, qb_span first, qb_span last);

/** Adds @p row to the inbox. The transaction fails if another transaction has added @p row
 * first. */
void store_branch_add_inbox_row(store_branch *branch, const store_inbox_row *row);

/** Makes @p branch apply @p checkpoint, which must stay valid until the transaction has ended. The
 * store must be the transaction's only participant. */
void store_branch_set_checkpoint(store_branch *branch, const store_checkpoint *checkpoint);

/** Implements a sink's write_offsets(). @p destination must outlive @p tx, whose only participant
 * must be the store. */
qbr_status store_branch_write_offsets(qb_store *store, xa_tx *tx, const char *destination,
                                      const qb_offset_update *update, qbr_error *error);

/** Makes the commit of @p branch add 1 to the counter @p counter_id: see sync_counters.h. */
void store_branch_count_batch(store_branch *branch, int64_t counter_id);

/** Inside a write, claims the next messages of @p scan. Unless they are released, they leave the
 * queue when the transaction commits. Call store_branch_finish_write() with the write's result. */
void store_branch_claim(store_branch *branch, store_db *db, const qb_queue *queue, store_scan *scan,
                        qb_batch *batch);
void store_branch_finish_write(store_branch *branch, bool is_committed);

/** Claims every message of @p run, or none. They leave with @p exit when the transaction commits.
 */
qbr_status store_branch_claim_run(store_branch *branch, const outgoing_run *run,
                                  const qb_exit *exit, qbr_error *error);

typedef struct store_claim_mark {
    size_t entry_count, ticket_count;
} store_claim_mark;

store_claim_mark store_branch_mark_claims(const store_branch *branch);

/** Forgets the claims since @p mark, whose write was rolled back. */
void store_branch_discard_claims(store_branch *branch, store_claim_mark mark);

/** Opens a reservation: a branch outside any transaction, which prefetches messages for the
 * transactions of @p run. Its claims last until store_reservation_close(), or until recovery finds
 * the run dead. With @p is_for_handlers, recovery then marks the messages as poison candidates.
 * Returns nullptr if out of memory. */
store_branch *store_reservation_open(qb_store *store, const xa_id *run, bool is_for_handlers);

bool store_reservation_is_empty(const store_branch *reservation, store_db *db);

/** Removes the messages whose items were consumed with `can_defer_removal`. */
qbr_status store_reservation_apply_removals(store_branch *reservation, qbr_error *error);

/** Locates one message of a reservation. Remains valid after store_branch_clear_tickets(). */
typedef struct store_receipt {
    store_entry entry;
    int bit;
    bool recoverable;
} store_receipt;

store_receipt store_reservation_get_receipt(const store_branch *reservation, const qb_item *item);

/** Clears the tickets of claimed items, none of which may be taken or released afterwards. */
void store_branch_clear_tickets(store_branch *branch);

/** Releases the messages that no transaction has taken. Every transaction that took from
 * @p reservation must have ended. With @p consumer_died, a reservation for handlers marks the
 * messages as poison candidates. */
void store_reservation_close(store_branch *reservation, bool consumer_died);
/** Returns the id of @p branch in the branch table, or 0. */
int64_t store_branch_get_owner_id(const store_branch *branch);

/** Transfers @p item from a reservation to @p branch, which needs no write until commit. */
void store_branch_take_reserved(store_branch *branch, const store_receipt *receipt, qb_item *item);

/** Dead-letters the claimed @p item, with @p attempts, when the transaction commits. */
void store_branch_dead_letter_claimed(store_branch *branch, const qb_queue *queue,
                                      const qb_item *item, int32_t attempts, const char *reason);

/** Like store_branch_dead_letter_claimed(), for a @p message that is not from the store. */
void store_branch_dead_letter(store_branch *branch, const qb_queue *queue,
                              const qb_message *message, const char *reason);

/** Returns the claimed @p item to its position in the queue, with @p attempts. The item is
 * invisible until @p due_at. */
void store_branch_release_claimed(store_branch *branch, const qb_item *item, int32_t attempts,
                                  int64_t due_at);

/** Makes @p branch foreign on prepare. @p token is the name of a peer's token, or nullptr for
 * an X/Open manager. @p xid and @p token must stay valid until the prepare. */
void store_branch_set_superior(store_branch *branch, qb_span xid, const char *token);

/** Returns the branch of an XA_LOCAL participant, or nullptr if @p resource is nullptr. */
store_branch *store_branch_from_resource(xa_resource *resource);

/** For the write that records a decision, and commits @p branch unless that is nullptr. */
store_durability store_branch_get_decision_durability(const store_branch *branch);

/** Inside the write that records @p decision, commits @p branch. If the decision has native XIDs,
 * the removed messages are retained under its id. Call store_branch_finish_write() with the write's
 * result. */
qbr_status store_branch_write_commit(store_branch *branch, store_db *db,
                                     const xa_decision *decision, qbr_error *error);

/** Commits a transaction's only branch, which needs no decision record. */
qbr_status store_branch_commit(xa_resource *resource, const xa_commit_ticket *commit_ticket,
                               qbr_error *error);

/* These implement operations of xa_log_ops. */
qbr_status store_branch_prepare(xa_resource *resource, const xa_commit_ticket *commit_ticket,
                                qbr_error *error);
qbr_status store_branch_publish(xa_resource *resource, const xa_commit_ticket *commit_ticket,
                                qbr_error *error);

#endif

#include "store/queue/branch.h"

#include <assert.h>
#include <stdlib.h>

#include "base/vector.h"
#include "store/catalog/sync_counters.h"
#include "store/engine/space.h"
#include "store/queue/arrival.h"
#include "store/queue/branch_resolve.h"
#include "store/queue/consumed.h"
#include "store/queue/dead_letter.h"
#include "store/queue/group_index.h"

enum {
    MAX_PENDING_BYTES = 4 << 20
};

/* A claimed message that returns to its queue, or that is dead-lettered and so is not retained in
 * the table `taken`. */
typedef struct released_message {
    scan_ticket ticket;
    int64_t bytes, attempts, due_at;
    bool is_dead_letter;
} released_message;

struct store_branch {
    store_resource resource;
    xa_id id;
    /* The id of the row in the branch table, or 0. A write sets `pending_owner_id`, which becomes
     * `owner_id` when the write commits. */
    int64_t owner_id;
    int64_t pending_owner_id;
    bool recoverable;          /* The branch uses a queue that is not express. */
    bool has_reserved_entries; /* A reservation still owns some of `claimed_entries`. */
    bool has_claims; /* The branch removes messages, and so may add some to a full disk. */
    bool is_for_handlers;
    bool holds_groups;
    bool must_remove_now; /* An item was taken from a reservation without `can_defer_removal`. */
    bool
        has_blockers; /* Its commit has left a row in the table branch, which only blocks groups. */
    qb_exit exit;
    qb_span superior;
    const char *token;
    pack_writer pending_packs;
    sent_summary sent;
    store_entry_vector claimed_entries; /* With its current owner. */
    scan_ticket_vector tickets;
    QB_VECTOR(released_message) released_messages;
    store_inbox_row_vector inbox;
    const store_checkpoint *checkpoint;
    int64_t counter_id; /* The commit adds `batch_count` to this sync counter. */
    int64_t batch_count;
    QB_VECTOR(qb_item *) leased_items; /* Taken from a lease. */
    qb_buffer scratch;
};

store_branch *store_branch_from_resource(xa_resource *resource)
{
    return (store_branch *)resource;
}

/* The transactions of a run are numbered from 1. */
[[maybe_unused]] static bool is_reservation(const store_branch *branch)
{
    return branch->id.number == 0;
}

static int64_t get_or_create_owner_id(store_branch *branch, store_db *db)
{
    if (branch->pending_owner_id == 0) {
        sqlite3_stmt *insert = DB_QUERY(db,
                                        "INSERT INTO branch (node, run, number, state, handles, "
                                        "outcome, destination) VALUES (?5, ?1, ?2, 0, ?3, ?4, ?6)",
                                        (int64_t)branch->id.run, (int64_t)branch->id.number,
                                        branch->is_for_handlers, branch->exit.outcome);
        db_bind_text(db, insert, 6, branch->exit.destination);
        db_fetch_int(db, db_bind_text(db, insert, 5, branch->id.node), 0);
        branch->pending_owner_id = sqlite3_last_insert_rowid(db->handle);
    }
    return branch->pending_owner_id;
}

void store_branch_finish_write(store_branch *branch, bool is_committed)
{
    if (is_committed)
        branch->owner_id = branch->pending_owner_id;
    branch->has_blockers &= is_committed;
    branch->pending_owner_id = branch->owner_id;
}

static qbr_status write_branch(store_branch *branch, const xa_commit_ticket *commit_ticket,
                               store_durability durability, store_work *work, qbr_error *error)
{
    assert(branch->pending_owner_id == branch->owner_id); /* The previous write was finished. */
    const qbr_status status =
        store_write_ordered(branch->resource.store, commit_ticket, durability, work, branch, error);
    store_branch_finish_write(branch, status == QBR_OK);
    if (status == QBR_OK)
        pack_writer_clear(&branch->pending_packs);
    return status;
}

static qbr_status add_pending_packs(store_branch *branch, store_db *db, int64_t owner_id,
                                    qbr_error *error)
{
    if (!branch->has_claims &&
        space_check_admission(db, branch->pending_packs.data.size, error) != QBR_OK)
        return error->status;
    return entries_add(db, &branch->pending_packs, owner_id, error);
}

static qbr_status write_pending_packs(store_db *db, void *context, qbr_error *error)
{
    return add_pending_packs(context, db, get_or_create_owner_id(context, db), error);
}

qbr_status store_branch_spill(store_branch *branch, qbr_error *error)
{
    if (branch->pending_packs.data.size +
            branch->pending_packs.pending_packs.count * sizeof(qb_pending_pack) <=
        MAX_PENDING_BYTES)
        return QBR_OK;
    const qbr_status status = write_branch(branch, nullptr, STORE_LAZY, write_pending_packs, error);
    /* Nothing can have committed before the commit point, whatever the outcome of the write. */
    return status == QBR_UNKNOWN ? qb_error_set_status(error, QBR_FAILED) : status;
}

static void record_send(store_branch *branch, const qb_queue *queue, const qb_message *message)
{
    branch->recoverable |= queue->kind != QB_EXPRESS;
    if (branch->sent.count++ == 0)
        branch->sent.ids[0] = message->id;
    branch->sent.ids[1] = message->id;
    store_expect_bytes(branch->resource.store, branch->pending_packs.data.size);
}

qbr_status store_branch_put(store_branch *branch, const qb_queue *queue, const qb_message *message,
                            qbr_error *error)
{
    pack_writer_add(&branch->pending_packs, queue->id, message);
    record_send(branch, queue, message);
    return pack_writer_has_failed(&branch->pending_packs) ? qb_fail_memory(error) : QBR_OK;
}

qbr_status store_branch_send(store_branch *branch, qb_destination *destination,
                             const qb_message *message, bool *is_unmatched, qbr_error *error)
{
    if (destination_add(destination, &branch->pending_packs, message, is_unmatched, error) !=
        QBR_OK)
        return error->status;
    record_send(branch, &destination->queue, message);
    return QBR_OK;
}

void store_branch_set_exit(store_branch *branch, const qb_exit *exit)
{
    branch->exit = *exit;
}

void store_branch_hold_groups(store_branch *branch)
{
    branch->holds_groups = true;
}

const sent_summary *store_branch_get_sent_summary(const store_branch *branch)
{
    return &branch->sent;
}

void store_branch_set_labels(store_branch *branch, qb_span first, qb_span last)
{
    if (!branch->sent.labels[0][0])
        snprintf(branch->sent.labels[0], SENT_LABEL_SIZE, "%.*s", QB_SPAN_ARGS(first));
    snprintf(branch->sent.labels[1], SENT_LABEL_SIZE, "%.*s", QB_SPAN_ARGS(last));
}

void store_branch_add_inbox_row(store_branch *branch, const store_inbox_row *row)
{
    branch->recoverable = true;
    QB_VECTOR_ADD(&branch->inbox, *row);
}

void store_branch_set_checkpoint(store_branch *branch, const store_checkpoint *checkpoint)
{
    branch->recoverable = true;
    branch->checkpoint = checkpoint;
}

void store_branch_count_batch(store_branch *branch, int64_t counter_id)
{
    branch->recoverable = true;
    branch->counter_id = counter_id;
    branch->batch_count++;
}

void store_branch_claim(store_branch *branch, store_db *db, const qb_queue *queue, store_scan *scan,
                        qb_batch *batch)
{
    assert(db->is_writing);
    const size_t first = branch->claimed_entries.count;
    scan->limits.bytes = qb_min(scan->limits.bytes, db->write_limit_bytes);
    scan_read_next(db, scan, batch, &branch->claimed_entries, &branch->tickets);
    for (size_t i = first; i < branch->claimed_entries.count; i++) {
        store_entry *claimed_entry = &branch->claimed_entries.items[i];
        const store_entry ready = *claimed_entry;
        claimed_entry->owner_id = get_or_create_owner_id(branch, db);
        claimed_entry->due = scan->is_delayed ? ready.due : 0;
        branch->has_claims = true;
        entry_split(db, &ready, claimed_entry);
        branch->recoverable |= queue->kind != QB_EXPRESS;
    }
}

store_claim_mark store_branch_mark_claims(const store_branch *branch)
{
    return (store_claim_mark){branch->claimed_entries.count, branch->tickets.count};
}

void store_branch_discard_claims(store_branch *branch, store_claim_mark mark)
{
    branch->claimed_entries.count = mark.entry_count;
    branch->tickets.count = mark.ticket_count;
}

store_receipt store_reservation_get_receipt(const store_branch *reservation, const qb_item *item)
{
    assert(is_reservation(reservation));
    assert(item->source_index < reservation->tickets.count);
    const scan_ticket ticket = reservation->tickets.items[item->source_index];
    store_receipt receipt = {reservation->claimed_entries.items[ticket.entry_index], ticket.bit,
                             reservation->recoverable};
    receipt.entry.mask = (int64_t)1 << ticket.bit;
    receipt.entry.bytes = (int64_t)qb_message_get_size(&item->message);
    return receipt;
}

void store_branch_take_reserved(store_branch *branch, const store_receipt *receipt, qb_item *item)
{
    const store_entry *reserved_entry = &receipt->entry;
    const size_t count = branch->claimed_entries.count;
    store_entry *last = count > 0 ? &branch->claimed_entries.items[count - 1] : nullptr;
    const bool merges_with_last = count > 0 && last->owner_id == reserved_entry->owner_id &&
                                  last->pack == reserved_entry->pack &&
                                  last->negated_attempts == reserved_entry->negated_attempts;
    const scan_ticket ticket = {count - merges_with_last, receipt->bit};
    if (merges_with_last) {
        last->mask |= reserved_entry->mask;
        last->bytes += reserved_entry->bytes;
    } else {
        QB_VECTOR_ADD(&branch->claimed_entries, *reserved_entry);
    }
    item->source_index = branch->tickets.count;
    QB_VECTOR_ADD(&branch->tickets, ticket);
    if (item->receipt)
        QB_VECTOR_ADD(&branch->leased_items, item);
    branch->recoverable |= receipt->recoverable;
    branch->must_remove_now |= !item->can_defer_removal;
    branch->has_reserved_entries = branch->has_claims = true;
}

bool store_reservation_is_empty(const store_branch *reservation, store_db *db)
{
    return reservation->owner_id == 0 ||
           !DB_RUN(db, "SELECT 1 FROM entry WHERE holder = ?1 LIMIT 1", reservation->owner_id);
}

static qbr_status write_removals(store_db *db, void *reservation, qbr_error *error)
{
    consumed_apply(db, ((store_branch *)reservation)->owner_id);
    return db_get_status(db, error);
}

qbr_status store_reservation_apply_removals(store_branch *reservation, qbr_error *error)
{
    const qbr_status status =
        store_write(reservation->resource.store, STORE_LAZY, write_removals, reservation, error);
    return status == QBR_UNKNOWN ? qb_error_set_status(error, QBR_FAILED) : status;
}

int64_t store_branch_get_owner_id(const store_branch *branch)
{
    return branch->owner_id;
}

void store_branch_set_superior(store_branch *branch, qb_span xid, const char *token)
{
    branch->superior = xid;
    branch->token = token;
}

/* Transfers the entries taken from a reservation to the branch, or with @p should_remove removes
 * them from their queue directly. */
static void write_reserved_entries(store_branch *branch, store_db *db, bool should_remove)
{
    if (branch->claimed_entries.failed || branch->tickets.failed || branch->leased_items.failed)
        db_fail(db, SQLITE_NOMEM);
    for (size_t i = 0; branch->has_reserved_entries && i < branch->claimed_entries.count; i++) {
        store_entry *claimed_entry = &branch->claimed_entries.items[i];
        const store_entry reserved = *claimed_entry;
        if (claimed_entry->owner_id == branch->owner_id)
            continue;
        if (should_remove) {
            entry_remove(db, claimed_entry, &branch->exit);
        } else {
            claimed_entry->owner_id = get_or_create_owner_id(branch, db);
            entry_split(db, &reserved, claimed_entry);
        }
    }
}

void store_branch_dead_letter(store_branch *branch, const qb_queue *queue,
                              const qb_message *message, const char *reason)
{
    store_queue_dead_letter(&branch->pending_packs, queue->kind, queue->name, message, reason,
                            &branch->scratch);
}

static void add_released_message(store_branch *branch, const qb_item *item,
                                 released_message released)
{
    if (branch->tickets.failed)
        return; /* The branch's write will fail with SQLITE_NOMEM. */
    assert(item->source_index < branch->tickets.count);
    released.ticket = branch->tickets.items[item->source_index];
    released.bytes = (int64_t)qb_message_get_size(&item->message);
    QB_VECTOR_ADD(&branch->released_messages, released);
}

void store_branch_release_claimed(store_branch *branch, const qb_item *item, int32_t attempts,
                                  int64_t due_at)
{
    add_released_message(branch, item, (released_message){.attempts = attempts, .due_at = due_at});
}

void store_branch_dead_letter_claimed(store_branch *branch, const qb_queue *queue,
                                      const qb_item *item, int32_t attempts, const char *reason)
{
    qb_message dead_letter = item->message;
    dead_letter.attempts = attempts;
    store_branch_dead_letter(branch, queue, &dead_letter, reason);
    add_released_message(branch, item, (released_message){.is_dead_letter = true});
}

static void write_released_messages(store_branch *branch, store_db *db, bool is_commit)
{
    if (branch->released_messages.failed)
        db_fail(db, SQLITE_NOMEM);
    for (size_t i = 0; i < branch->released_messages.count; i++) {
        const released_message *released = &branch->released_messages.items[i];
        const store_entry *claimed_entry =
            &branch->claimed_entries.items[released->ticket.entry_index];
        store_entry released_entry = *claimed_entry;
        released_entry.mask = (int64_t)1 << released->ticket.bit;
        released_entry.bytes = released->bytes;
        if (released->is_dead_letter) {
            if (is_commit)
                entry_remove(db, &released_entry, &(qb_exit){.outcome = QB_EXIT_REJECTED});
            else
                entry_mark_rejected(db, &released_entry);
            continue;
        }
        released_entry.owner_id = entry_get_unclaimed_owner_id(db, released->due_at);
        released_entry.negated_attempts = -released->attempts;
        released_entry.due = released->due_at;
        entry_split(db, claimed_entry, &released_entry);
        entries_notify(db, released_entry.queue);
    }
}

static qbr_status write_prepare(store_db *db, void *context, qbr_error *error)
{
    store_branch *branch = context;
    assert(!branch->checkpoint);
    write_reserved_entries(branch, db, false);
    write_released_messages(branch, db, false);
    sqlite3_stmt *update =
        DB_QUERY(db, "UPDATE branch SET state = ?2, superior = ?3, token = ?4 WHERE id = ?1",
                 get_or_create_owner_id(branch, db), BRANCH_PREPARED);
    db_fetch_int(
        db, db_bind_text(db, db_bind_blob(db, update, 3, branch->superior), 4, branch->token), 0);
    if (branch->batch_count > 0)
        DB_RUN(db, "UPDATE branch SET counter = ?2, batch_count = ?3 WHERE id = ?1",
               get_or_create_owner_id(branch, db), branch->counter_id, branch->batch_count);
    return store_inbox_add(db, &branch->inbox, get_or_create_owner_id(branch, db), error) == QBR_OK
               ? write_pending_packs(db, branch, error)
               : error->status;
}

qbr_status store_branch_prepare(xa_resource *resource, const xa_commit_ticket *commit_ticket,
                                qbr_error *error)
{
    store_branch *branch = store_branch_from_resource(resource);
    const qbr_status status =
        write_branch(branch, commit_ticket, STORE_SYNCED, write_prepare, error);
    for (size_t i = 0; i < branch->leased_items.count; i++)
        branch->leased_items.items[i]->lease_ended = status == QBR_OK || status == QBR_UNKNOWN;
    return status;
}

/* Returns whether any claimed message may have a group. Recovery rolls @p branch back, as
 * free_branch() does, which then only deletes these blockers. */
static bool block_claimed_groups(store_branch *branch, store_db *db)
{
    bool has_blockers = false;
    for (size_t i = 0; i < branch->claimed_entries.count; i++) {
        store_entry entry = branch->claimed_entries.items[i];
        if (!queue_get_traits(db, entry.queue).has_groups)
            continue;
        has_blockers = true;
        entry.owner_id = get_or_create_owner_id(branch, db);
        group_index_add_blockers(db, &entry);
    }
    return has_blockers;
}

/* Whether @p branch only consumes leased messages, all with `can_defer_removal`. */
static bool can_defer_removals(const store_branch *branch)
{
    return branch->has_reserved_entries && !branch->must_remove_now &&
           branch->pending_owner_id == 0 && !branch->claimed_entries.failed &&
           !branch->released_messages.failed;
}

qbr_status store_branch_write_commit(store_branch *branch, store_db *db,
                                     const xa_decision *decision, qbr_error *error)
{
    assert(db->is_writing);
    if (store_inbox_add(db, &branch->inbox, 0, error) != QBR_OK ||
        (branch->checkpoint && store_checkpoint_apply(db, branch->checkpoint, error) != QBR_OK))
        return error->status;
    if (branch->batch_count > 0)
        qb_sync_counter_add(db, branch->counter_id, branch->batch_count);
    if (branch->released_messages.count > 0 || branch->released_messages.failed) {
        write_reserved_entries(branch, db, false);
        write_released_messages(branch, db, true);
    }
    branch->has_blockers = decision && branch->holds_groups && block_claimed_groups(branch, db);
    db->retaining_tx_id = decision && decision->native_xid_count > 0 ? &decision->id : nullptr;
    if (can_defer_removals(branch) && !decision)
        consumed_append(db, &branch->claimed_entries);
    else if (branch->released_messages.count == 0)
        write_reserved_entries(branch, db, true);
    if (branch->has_blockers)
        entries_resolve(db, branch->pending_owner_id, true);
    else if (branch->pending_owner_id != 0)
        branch_resolve(db, branch->pending_owner_id, true);
    db->retaining_tx_id = nullptr;
    return add_pending_packs(branch, db, ENTRY_READY, error);
}

static qbr_status write_commit(store_db *db, void *branch, qbr_error *error)
{
    return store_branch_write_commit(branch, db, nullptr, error);
}

qbr_status store_branch_commit(xa_resource *resource, const xa_commit_ticket *commit_ticket,
                               qbr_error *error)
{
    store_branch *branch = store_branch_from_resource(resource);
    if (branch->owner_id == 0 && !branch->has_reserved_entries &&
        branch->pending_packs.pending_packs.count == 0 && branch->inbox.count == 0 &&
        !branch->inbox.failed && !branch->checkpoint && branch->batch_count == 0)
        return pack_writer_has_failed(&branch->pending_packs) ? qb_fail_memory(error) : QBR_OK;
    return write_branch(branch, commit_ticket, branch->recoverable ? STORE_SYNCED : STORE_LAZY,
                        write_commit, error);
}

qbr_status store_branch_publish(xa_resource *resource, const xa_commit_ticket *commit_ticket,
                                qbr_error *error)
{
    const store_branch *branch = store_branch_from_resource(resource);
    return branch_write_outcome(branch->resource.store, commit_ticket, &branch->id, true, error);
}

static qbr_status finish_branch(xa_resource *resource, const xa_id *id, bool commit,
                                qbr_error *error)
{
    return branch_write_outcome(store_branch_from_resource(resource)->resource.store, nullptr, id,
                                commit, error);
}

static bool abandon_branch(xa_resource *resource)
{
    qbr_error ignored;
    const store_branch *branch = store_branch_from_resource(resource);
    return branch->owner_id == 0 || finish_branch(resource, &branch->id, false, &ignored) == QBR_OK;
}

static qbr_status begin_branch(xa_resource *resource, const xa_id *id, qbr_error *error)
{
    (void)error;
    store_branch_from_resource(resource)->id = *id;
    return QBR_OK;
}

static void free_branch(xa_resource *resource)
{
    qbr_error ignored; /* Recovery unblocks the groups once the run has ended. */
    store_branch *branch = store_branch_from_resource(resource);
    if (branch->has_blockers)
        (void)finish_branch(resource, &branch->id, false, &ignored);
    pack_writer_free(&branch->pending_packs);
    QB_VECTOR_FREE(&branch->claimed_entries);
    QB_VECTOR_FREE(&branch->tickets);
    QB_VECTOR_FREE(&branch->released_messages);
    QB_VECTOR_FREE(&branch->inbox);
    QB_VECTOR_FREE(&branch->leased_items);
    qb_buffer_free(&branch->scratch);
    free(branch);
}

static store_branch *create_branch(qb_store *store)
{
    static const xa_resource_ops ops = {.begin = begin_branch,
                                        .rollback = abandon_branch,
                                        .detach = free_branch,
                                        .finish = finish_branch};
    store_branch *branch = calloc(1, sizeof *branch);
    if (branch)
        branch->resource = (store_resource){{.ops = &ops, .locator = {.role = XA_LOCAL}}, store};
    return branch;
}

store_branch *store_reservation_open(qb_store *store, const xa_id *run, bool is_for_handlers)
{
    store_branch *branch = create_branch(store);
    if (branch) {
        branch->id = *run;
        branch->id.number = 0;
        branch->is_for_handlers = is_for_handlers;
    }
    return branch;
}

void store_branch_clear_tickets(store_branch *branch)
{
    branch->claimed_entries.count = branch->tickets.count = 0;
}

void store_reservation_close(store_branch *reservation, bool consumer_died)
{
    if (!reservation)
        return;
    assert(is_reservation(reservation));
    if (reservation->owner_id != 0)
        branch_release_reservation(reservation->resource.store, reservation->owner_id,
                                   consumer_died && reservation->is_for_handlers);
    free_branch(&reservation->resource.base);
}

qbr_status store_branch_get_or_create(store_branch **out, qb_store *store, xa_tx *tx,
                                      qbr_error *error)
{
    if ((*out = store_branch_from_resource(xa_tx_get_local(tx))) != nullptr)
        return QBR_OK;
    store_branch *branch = create_branch(store);
    if (!branch)
        return qb_fail_memory(error);
    const qbr_status status = xa_tx_join(tx, &branch->resource.base, error);
    if (status == QBR_OK)
        *out = branch;
    else
        free(branch);
    return status;
}

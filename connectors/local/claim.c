#include "local/claim.h"

#include "store/queue/quarantine.h"
#include "store/queue/run_part.h"
#include "store/queue/timers.h"

enum {
    /* No event is signaled when the owner of a claim dies, so poll at this interval while any claim
     * exists. */
    HELD_RECHECK_MS = 1000,
    MAX_CONFLICT_DOUBLINGS = 10,
    /* After arrivals that do not match, so that a busy sender does not wake a selector each time.
     */
    SELECTOR_INTERVAL_MS = 20
};

typedef struct claim_context {
    local_reader *reader;
    store_branch *branch;
    qb_batch *batch;
    store_scan *scan; /* The reader's, or one that is limited to the matches of its selector. */
} claim_context;

static qbr_status check_queue(local_reader *reader, store_db *db, qbr_error *error)
{
    if (DB_RUN(db, "SELECT 1 FROM queue WHERE id = ?1", reader->queue.id))
        return QBR_OK;
    return qb_fail_as(error, QBR_FAILED, QBR_CAUSE_NOT_FOUND, "queue \"%s\" has been deleted",
                      reader->queue.name);
}

/* Limits @p batch to one item if the queue has poison candidates. Returns false if other leases are
 * outstanding, so that the item cannot be isolated yet. */
static bool isolate_poison_candidates(local_reader *reader, store_db *db, store_scan *scan,
                                      qb_batch *batch)
{
    batch->isolated = DB_RUN(db, "SELECT suspects FROM queue WHERE id = ?1", reader->queue.id) > 0;
    if (batch->isolated)
        scan->limits.items = 1;
    return !batch->isolated || store_reservation_is_empty(reader->lease_reservation, db);
}

static void decrement_poison_candidates(local_reader *reader, store_db *db, qb_batch *batch)
{
    /* If the queue is empty, another reader has consumed the candidates. */
    const bool is_queue_empty =
        qb_batch_get_count(batch) == 0 && reader->scan.ended && !reader->scan.selector;
    DB_RUN(db, "UPDATE queue SET suspects = iif(?3, 0, suspects - ?2) WHERE id = ?1",
           reader->queue.id, (int64_t)qb_batch_get_count(batch), is_queue_empty);
    batch->isolated = qb_batch_get_count(batch) > 0;
    if (batch->isolated && qb_batch_get_item(batch, 0)->message.group.size > 0)
        QB_VECTOR_ADD(&reader->isolated_groups,
                      qb_message_get_group_ids(&qb_batch_get_item(batch, 0)->message));
}

/* Messages that another run holds precede the ready messages, and may still be released. */
static qbr_status check_no_earlier_claims(local_reader *reader, store_db *db, qbr_error *error)
{
    if (reader->scan.selector) {
        /* Claimed messages may belong to another job, but an incoming message could become visible
         * before the scan position. */
        reader->must_restart_scan |=
            DB_RUN(db, "SELECT 1 FROM entry WHERE holder > 0 AND queue = ?1 AND incoming LIMIT 1",
                   reader->queue.id);
        return QBR_OK;
    }
    /* The leases of many readers can share a run. */
    if (DB_RUN(db,
               "SELECT 1 FROM branch WHERE run <> ?2 AND id <> ?3 AND EXISTS"
               " (SELECT 1 FROM entry WHERE holder = branch.id AND queue = ?1 AND NOT incoming)",
               reader->queue.id, reader->lease_reservation ? -1 : (int64_t)reader->run,
               reader->lease_reservation ? store_branch_get_owner_id(reader->lease_reservation)
                                         : 0))
        return qb_fail(error, QBR_TRANSIENT,
                       "another transaction holds earlier messages of queue \"%s\"",
                       reader->queue.name);
    return QBR_OK;
}

static qbr_status check_order(local_reader *reader, store_db *db, qbr_error *error)
{
    if (reader->fails_at_quarantine &&
        quarantine_check_no_gap(db, reader->queue.id, reader->queue.name, error) != QBR_OK)
        return error->status;
    return reader->order == QB_ANY_ORDER ? QBR_OK : check_no_earlier_claims(reader, db, error);
}

/* Prepares to wait, after a scan that has reached the end of the queue. */
static qbr_status record_end_of_queue(local_reader *reader, store_db *db, bool has_messages,
                                      qbr_error *error)
{
    reader->wake_at = timers_get_next(db);
    reader->has_selective_subscription =
        reader->scan.keeps_transactions &&
        DB_RUN(
            db,
            "SELECT 1 FROM subscription WHERE queue = ?1 AND (subject <> '' OR length(fields) > 0)",
            reader->queue.id);
    reader->has_no_arrivals = reader->observed_sequence == *local_get_receiver_event(reader) &&
                              (reader->wake_at == 0 || reader->wake_at > db->now);
    if (has_messages)
        return QBR_OK;
    if (DB_RUN(db,
               "SELECT 1 FROM entry WHERE holder > 0 AND queue = ?1"
               " UNION ALL SELECT 1 FROM group_blocker WHERE holder > 0 AND +queue = ?1",
               reader->queue.id) &&
        (reader->wake_at == 0 || reader->wake_at > db->now + HELD_RECHECK_MS))
        reader->wake_at = db->now + HELD_RECHECK_MS;
    return check_queue(reader, db, error);
}

static void begin_pass(local_reader *reader, int64_t last_number)
{
    reader->pass_number = last_number;
    /* A dead letter that is moved and dead-lettered again must not be claimed twice. */
    reader->scan.last_pack = reader->retains_rejected ? last_number : INT64_MAX;
    reader->scan.has_excluded = false;
}

/* A pass that resumes must not overtake a message that has become available behind its position. */
static void resume_groups(local_reader *reader, store_db *db, int64_t last_number)
{
    store_scan *scan = &reader->scan;
    if (!reader->in_pass || reader->must_recheck_blocked || scan->min_blocked_pack == 0)
        scan_forget_blocked(scan);
    if (reader->in_pass && scan->keeps_group_order && !scan->is_delayed &&
        queue_get_traits(db, scan->queue_id).has_groups) {
        scan_rewind_to_returned(db, scan, reader->claim_number);
        if (scan->selector)
            scan_limit_to_arrivals(db, scan, reader->examined_number);
    }
    reader->claim_number = last_number;
    reader->must_recheck_blocked = false;
}

static void limit_scan_to_first_run(local_reader *reader, store_db *db)
{
    const int64_t first_pack = run_parts_find_first_pack(db, reader->queue.id);
    reader->has_found_run = first_pack != 0;
    reader->scan.last_pack = reader->has_found_run ? first_pack - 1 : INT64_MAX;
}

static qbr_status write_claim(store_db *db, void *context, qbr_error *error)
{
    const claim_context *claim = context;
    local_reader *reader = claim->reader;
    const bool has_selector = reader->scan.selector;
    if (!has_selector &&
        (timers_run(db, error) != QBR_OK || check_order(reader, db, error) != QBR_OK))
        return error->status;
    if (claim->branch == reader->lease_reservation && !reader->is_mover &&
        !isolate_poison_candidates(reader, db, claim->scan, claim->batch))
        return QBR_OK;
    if (!has_selector && !reader->in_pass) {
        reader->observed_sequence = *local_get_receiver_event(reader);
        begin_pass(reader, db->last_number);
    }
    if (reader->stops_at_run)
        limit_scan_to_first_run(reader, db);
    if (!has_selector)
        resume_groups(reader, db, db->last_number);
    if (!claim->batch->isolated || has_selector)
        reader->isolated_groups.count = 0;
    for (size_t i = 0; i < reader->isolated_groups.count; i++)
        group_filter_block(&reader->scan.group_filter, reader->isolated_groups.items[i], 0);
    store_branch_claim(claim->branch, db, &reader->queue, claim->scan, claim->batch);
    if (claim->batch->isolated)
        decrement_poison_candidates(reader, db, claim->batch);
    if (has_selector || !reader->scan.ended)
        return QBR_OK;
    const qbr_status status =
        record_end_of_queue(reader, db, qb_batch_get_count(claim->batch) > 0, error);
    if (reader->isolated_groups.count > 0) {
        reader->has_no_arrivals = false;
        reader->wake_at = db->now;
    }
    return status;
}

/* Repeats the write after each quarantine of the damaged messages that it finds. */
static qbr_status run_claim(claim_context *claim, qbr_error *error)
{
    const store_claim_mark mark = store_branch_mark_claims(claim->branch);
    const scan_position start = claim->scan->position;
    for (;;) {
        const qbr_status status =
            store_write(claim->reader->store, STORE_LAZY, write_claim, claim, error);
        store_branch_finish_write(claim->branch, status == QBR_OK);
        if (status == QBR_OK)
            return QBR_OK;
        store_branch_discard_claims(claim->branch, mark);
        qb_batch_clear(claim->batch);
        claim->scan->position = start;
        scan_forget_blocked(claim->scan);
        claim->reader->in_pass &= claim->reader->resumes_scan && !claim->scan->keeps_group_order;
        if (!claim->reader->in_pass && !claim->reader->scan.selector)
            claim->scan->position = (scan_position){0};
        if (!store_has_quarantined(status, error))
            return status == QBR_UNKNOWN ? qb_error_set_status(error, QBR_FAILED) : status;
    }
}

static qbr_status read_matches(store_db *db, void *context, qbr_error *error)
{
    local_reader *reader = context;
    store_scan *scan = &reader->scan;
    if (check_order(reader, db, error) != QBR_OK)
        return error->status;
    const int64_t last_number = db_run(db, "SELECT last_number FROM node");
    if (!reader->in_pass) {
        begin_pass(reader, last_number);
        scan_limit_to_arrivals(db, scan, reader->examined_number);
    }
    resume_groups(reader, db, last_number);
    scan_read_next(db, scan, &reader->matches, &reader->matched_entries, nullptr);
    return scan->ended ? record_end_of_queue(reader, db, reader->matched_entries.count > 0, error)
                       : QBR_OK;
}

static qbr_status find_matches(local_reader *reader, qbr_error *error)
{
    store_scan *scan = &reader->scan;
    const qb_limits limits = scan->limits;
    timers_run_all_due(reader->store);
    if (!reader->in_pass)
        reader->is_snapshot_current = store_observe_event(
            reader->store, local_get_receiver_event(reader), &reader->observed_sequence);
    qb_batch_clear(&reader->matches);
    QB_VECTOR_CLEAR(&reader->matched_entries);
    /* Competing readers find the same first matches, so each finds more than it needs. */
    scan->limits.items = qb_min(limits.items, SIZE_MAX >> MAX_CONFLICT_DOUBLINGS)
                         << reader->conflict_count;
    const qbr_status status = store_read(reader->store, read_matches, reader, error);
    scan->limits = limits;
    if (scan->ended && !reader->is_snapshot_current) {
        reader->wake_at = qb_realtime_ms() + STORE_RECHECK_MS;
        reader->has_no_arrivals = true;
    }
    return status;
}

static qbr_status claim_matches(local_reader *reader, store_branch *branch, qb_batch *batch,
                                qbr_error *error)
{
    store_scan *scan = &reader->scan;
    store_scan match_scan = {.queue_id = scan->queue_id,
                             .is_delayed = scan->is_delayed,
                             .last_pack = INT64_MAX,
                             .keys = reader->matched_keys,
                             .limits = scan->limits,
                             .keeps_transactions = scan->keeps_transactions,
                             .keeps_group_order = scan->keeps_group_order,
                             .group_filter.owner = scan->group_filter.owner};
    claim_context claim = {reader, branch, batch, &match_scan};
    if (find_matches(reader, error) != QBR_OK)
        return error->status;
    /* The matches precede the damage. If another reader has quarantined it, the retry finds none.
     */
    if (scan->damage.is_found && store_quarantine(reader->store, scan->damage, error) != QBR_OK)
        return scan->damage.is_in_entry ? error->status : qb_error_set_status(error, QBR_TRANSIENT);
    if (reader->matched_entries.count > 0) {
        scan_limit_to_entries(&match_scan, &reader->matched_entries);
        reader->matched_keys = match_scan.keys;
        const qbr_status status = run_claim(&claim, error);
        group_filter_free(&match_scan.group_filter);
        if (status != QBR_OK)
            return status;
        const bool has_conflict = match_scan.ended && qb_batch_get_count(batch) == 0;
        reader->conflict_count = has_conflict
                                     ? qb_min(reader->conflict_count + 1, MAX_CONFLICT_DOUBLINGS)
                                     : reader->conflict_count / 2;
        scan->ended &= match_scan.ended && !has_conflict && match_scan.min_blocked_pack == 0;
        if (match_scan.min_blocked_pack != 0)
            scan_record_blocked(scan, match_scan.first_blocked);
        reader->must_recheck_blocked =
            match_scan.min_blocked_pack != 0 || !scan->group_filter.owner.takes_whole_groups;
        if (!match_scan.ended)
            scan->position = match_scan.position;
    }
    if (reader->matched_entries.count == 0 && reader->examined_number != 0 &&
        reader->examined_number != reader->pass_number && !scan->group_filter.has_held_messages)
        reader->earliest_wake_at = qb_monotonic_ms() + SELECTOR_INTERVAL_MS;
    if (scan->ended && !scan->has_excluded && !scan->is_delayed)
        reader->examined_number =
            scan->min_blocked_pack != 0 && scan->min_blocked_pack <= reader->pass_number
                ? scan->min_blocked_pack - 1
                : reader->pass_number;
    return QBR_OK;
}

static qbr_status read_next(store_db *db, void *context, qbr_error *error)
{
    const claim_context *claim = context;
    scan_read_next(db, claim->scan, claim->batch, nullptr, nullptr);
    return db_get_status(db, error);
}

qbr_status local_peek_messages(local_reader *reader, qb_batch *batch, qbr_error *error)
{
    claim_context claim = {reader, nullptr, batch, &reader->scan};
    timers_run_all_due(reader->store);
    reader->scan.last_pack = INT64_MAX;
    reader->scan.keeps_group_order = !reader->is_read_only && !reader->retains_rejected;
    reader->scan.group_filter.owner = (group_owner){.takes_whole_groups = true};
    const qbr_status status = store_read(reader->store, read_next, &claim, error);
    if (status == QBR_OK && reader->scan.damage.is_found)
        store_report_damage(reader->store, &reader->scan.damage, "skipped");
    batch->source_state = reader->scan.ended ? QB_DRAINED : QB_MORE;
    return status;
}

static group_owner get_group_owner(const local_reader *reader, const store_branch *branch)
{
    if (branch != reader->lease_reservation)
        return (group_owner){.run = (int64_t)reader->run, .takes_whole_groups = true};
    if (!reader->leases_whole_groups)
        return (group_owner){0};
    return (group_owner){.owner_id = store_branch_get_owner_id(branch),
                         .peer_run = reader->peer_run.text[0] ? reader->peer_run.text : nullptr,
                         .takes_whole_groups = true};
}

qbr_status local_claim_for_branch(local_reader *reader, store_branch *branch, qb_batch *batch,
                                  qbr_error *error)
{
    claim_context claim = {reader, branch, batch, &reader->scan};
    if (!reader->in_pass)
        reader->scan.position = (scan_position){0};
    reader->scan.keeps_group_order = !reader->retains_rejected;
    reader->scan.group_filter.owner = get_group_owner(reader, branch);
    const qbr_status status = reader->scan.selector ? claim_matches(reader, branch, batch, error)
                                                    : run_claim(&claim, error);
    if (status != QBR_OK) {
        reader->in_pass &= !reader->scan.selector;
        return status;
    }
    if (batch->isolated && qb_batch_get_count(batch) == 0)
        return QBR_OK;
    if (reader->retains_rejected)
        reader->latest = (local_claim_end){reader->scan.position, reader->latest.claim_number + 1};
    const bool has_messages = qb_batch_get_count(batch) > 0;
    if (!reader->scan.selector)
        reader->must_recheck_blocked = has_messages;
    reader->in_pass = (reader->resumes_scan || !has_messages) && !reader->scan.ended &&
                      !(reader->must_restart_scan && has_messages);
    reader->must_restart_scan &= reader->in_pass;
    /* A selector can exclude the change that ends a transaction. */
    batch->is_split = batch->ends_round =
        scan_ends_within_transaction(&reader->scan, batch) &&
        !(reader->scan.ended && (reader->scan.selector || reader->has_selective_subscription));
    if (reader->scan.ended)
        batch->source_state =
            reader->has_no_arrivals || reader->retains_rejected ? QB_DRAINED : QB_PASS_ENDED;
    return QBR_OK;
}

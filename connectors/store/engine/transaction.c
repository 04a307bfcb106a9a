/* Every write and every checkpoint holds the lock file's write lock. SQLite's own locking is not
 * fair, and versions before 3.51.3 can lose pages when two connections write and checkpoint
 * concurrently. */
#include "store/engine/transaction.h"

#include <assert.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <time.h>

#include "store/engine/directory.h"
#include "store/engine/space.h"
#include "store/engine/write_lock.h"

enum {
    /* Synced writes between updates of the clock file. A handle also updates the file at its first
     * synced write and on close. */
    CLOCK_FILE_INTERVAL = 1024,
    CHECKPOINT_TIMEOUT_MS = 100 /* A reader only postpones a checkpoint. */
};

typedef struct store_job {
    struct store_job *next;
    const xa_commit_ticket *commit_ticket;
    store_durability durability;
    store_work *work;
    void *context;
    qbr_error *error;
    qbr_status status;
    bool is_queued; /* A follower that no leader has dequeued or promoted. */
    bool done;
    sem_t wakeup; /* Posted when the job is done, or must lead the next group. */
} store_job;

static void roll_back_transaction(store_db *db)
{
    for (size_t i = 0; i < DB_CACHE_SIZE; i++)
        sqlite3_reset(db->cache[i].statement);
    db->code = SQLITE_OK;
    if (!sqlite3_get_autocommit(db->handle))
        db_run_script(db, "ROLLBACK");
    db->code = SQLITE_OK;
}

static qbr_status check_writable(const qb_store *store, qbr_error *error)
{
    if (store->poisoned)
        return qb_fail(error, QBR_FAILED,
                       "the store at \"%s\" had an I/O error, and must be reopened",
                       store->lock_file.directory_path);
    if (!store->adoption_reason)
        return QBR_OK;
    (void)qb_fail(error, QBR_FAILED, "the node at \"%s\" must be adopted before use: %s",
                  store->lock_file.directory_path, store->adoption_reason);
    qb_error_set_hint(
        error, "if this node replaces the original, run \"qbridge node adopt\"; if the original "
               "is still in use, add --new-id");
    return QBR_FAILED;
}

/* Returns whether any job succeeded. */
static bool run_jobs(store_db *db, store_job *jobs)
{
    const bool is_group = jobs->next != nullptr;
    bool any_succeeded = false;
    for (store_job *job = jobs; job && db->code == SQLITE_OK; job = job->next) {
        db->cached_traits.id = 0;
        if (is_group)
            db_run(db, "SAVEPOINT job");
        job->status = job->commit_ticket && *job->commit_ticket->write_failed
                          ? qb_fail_as(job->error, QBR_TRANSIENT, QBR_CAUSE_OVERTAKEN,
                                       "transaction number %llu was rolled back because an earlier "
                                       "transaction failed",
                                       (unsigned long long)job->commit_ticket->number)
                          : job->work(db, job->context, job->error);
        if (job->commit_ticket && job->status != QBR_OK)
            *job->commit_ticket->write_failed = true;
        any_succeeded |= job->status == QBR_OK;
        if (is_group && job->status != QBR_OK)
            db_run(db, "ROLLBACK TO job");
        if (is_group)
            db_run(db, "RELEASE job");
    }
    return any_succeeded;
}

static qbr_status commit_transaction(qb_store *store, qbr_error *error)
{
    store_db *db = &store->db;
    if (db->code != SQLITE_OK)
        return db_get_status(db, error);
    db_run(db, "COMMIT");
    /* A full disk prevents the commit record from being written. After any other error the record
     * may be in the file, and the kernel may have kept any of the unsynced pages. */
    if (db->code == SQLITE_OK || db->code == SQLITE_FULL)
        return db_get_status(db, error);
    store->poisoned = true;
    (void)db_get_status(db, error);
    return qb_error_set_status(error, QBR_UNKNOWN);
}

static qbr_status run_transaction(qb_store *store, store_job *jobs, qbr_error *error)
{
    assert(jobs && !store->poisoned && !store->db.retaining_tx_id);
    store_db *db = &store->db;
    int synced = 0;
    for (const store_job *job = jobs; job; job = job->next)
        synced |= job->durability != STORE_LAZY;
    if (synced != store->synchronous) {
        db_run_script(db, synced ? "PRAGMA synchronous = FULL" : "PRAGMA synchronous = NORMAL");
        store->synchronous = db->code == SQLITE_OK ? synced : -1;
    }
    db_run(db, "BEGIN IMMEDIATE");
    db->now = qb_realtime_ms();
    db->should_shrink = false;
    const int64_t last_number = db->last_number = db_run(db, "SELECT last_number FROM node");
    if (!run_jobs(db, jobs))
        return db_get_status(db, error);

    int64_t clock = 0;
    if (synced || db->last_number != last_number) {
        DB_RUN(db, "UPDATE node SET clock = clock + ?1, last_number = ?2", synced, db->last_number);
        clock = db_run(db, "SELECT clock FROM node");
    }
    const qbr_status status = commit_transaction(store, error);
    if (status == QBR_OK && synced && !store->log.in_memory) {
        store->lock_file.page->clock = clock;
        if (store->recorded_clock == 0 || clock - store->recorded_clock >= CLOCK_FILE_INTERVAL)
            directory_exchange_clock(store->directory, store->recorded_clock = clock);
    }
    return status;
}

static void truncate_log(store_db *db)
{
    sqlite3_busy_timeout(db->handle, CHECKPOINT_TIMEOUT_MS);
    db->is_log_busy = sqlite3_wal_checkpoint_v2(db->handle, nullptr, SQLITE_CHECKPOINT_TRUNCATE,
                                                nullptr, nullptr) != SQLITE_OK;
    sqlite3_busy_timeout(db->handle, STORE_BUSY_TIMEOUT_MS);
}

static qbr_status run_write(qb_store *store, store_job *jobs, qbr_error *error)
{
    store_db *db = &store->db;
    db->damage.is_found = false;
    db->is_writing = true;
    const qbr_status status = run_transaction(store, jobs, error);
    db->is_writing = false;
    const bool is_disk_full = db->code == SQLITE_FULL;
    if (status != QBR_OK || !sqlite3_get_autocommit(db->handle))
        roll_back_transaction(db);
    if (is_disk_full)
        space_handle_full_disk(store->directory);
    if (is_disk_full || (status == QBR_OK && (db->should_shrink || db->is_freeing_space)))
        truncate_log(db);
    return status;
}

void store_expect_bytes(qb_store *store, size_t byte_count)
{
    size_t previous = store->expected_bytes;
    while (previous < byte_count &&
           !atomic_compare_exchange_weak(&store->expected_bytes, &previous, byte_count)) {
    }
}

/* Returns false if nothing more can be deleted, or if the file system gains nothing. */
static bool free_disk_space(qb_store *store)
{
    store_db *db = &store->db;
    qbr_error error;
    store_job job = {.durability = STORE_LAZY,
                     .work = store->free_space,
                     .context = &store->has_reported_discard,
                     .error = &error};
    db->is_freeing_space = true;
    const bool has_deleted = run_write(store, &job, &error) == QBR_OK && job.status == QBR_OK;
    db->is_freeing_space = false;
    return has_deleted && !db->is_log_busy;
}

/* Needs the write lock. Returns the status of the transaction, which is not that of its jobs. */
static qbr_status write_jobs(qb_store *store, store_job *jobs, qbr_error *error)
{
    /* New messages are written to the log, and then to the database file. */
    const int64_t required_bytes = 2 * (int64_t)atomic_exchange(&store->expected_bytes, 0);
    for (bool can_free = store->free_space != nullptr;; can_free = free_disk_space(store)) {
        if (check_writable(store, error) != QBR_OK)
            return error->status;
        space_prepare_write(&store->db);
        if (!can_free || store->db.history_bytes >= required_bytes)
            return run_write(store, jobs, error);
    }
}

void store_report_damage(qb_store *store, const store_damage *damage, const char *consequence)
{
    const int count = __builtin_popcountll((uint64_t)damage->entry.mask);
    qbr_error warning;
    qb_error_set(
        &warning, QBR_CAUSE_CORRUPT,
        "%s %lld of the store at \"%s\" is damaged, so %d message%s %s; see \"qbridge node check\"",
        damage->is_in_entry ? "an entry of pack" : "pack", (long long)damage->entry.pack,
        store->lock_file.directory_path, count, count == 1 ? " is" : "s are", consequence);
    store->damaged_message_count += count ? count : 1;
    lock_file_warn(&store->lock_file, warning.message);
}

qbr_status store_quarantine(qb_store *store, store_damage damage, qbr_error *error)
{
    const qbr_status status = store_write(store, STORE_SYNCED, store->quarantine, &damage, error);
    if (status == QBR_OK)
        store_report_damage(store, &damage, "quarantined");
    return status;
}

/* SQLite refuses to write in a transaction that has read a corrupt page, so the quarantine is a
 * second transaction. Releases the write lock. */
static void write_group(qb_store *store, store_job *jobs)
{
    qbr_error error;
    qbr_error quarantine_error;
    qbr_status status = write_jobs(store, jobs, &error);
    store_damage damage = store->db.damage;
    store_job quarantine = {.durability = STORE_SYNCED,
                            .work = store->quarantine,
                            .context = &damage,
                            .error = &quarantine_error};
    const bool is_quarantined = status == QBR_FAILED && damage.is_found &&
                                write_jobs(store, &quarantine, &quarantine_error) == QBR_OK &&
                                quarantine.status == QBR_OK;
    write_lock_release(&store->lock_file, &store->db_mutex);
    if (is_quarantined) {
        store_report_damage(store, &damage, "quarantined");
        status = qb_fail_as(
            &error, QBR_TRANSIENT, QBR_CAUSE_CORRUPT,
            "a write to the store at \"%s\" was rolled back to quarantine damaged messages",
            store->lock_file.directory_path);
    }
    for (store_job *job = jobs; job && status != QBR_OK; job = job->next) {
        if (status == QBR_UNKNOWN && job->status != QBR_OK)
            continue; /* This job was rolled back before the commit. */
        job->status = status;
        *job->error = error;
        if (job->commit_ticket)
            *job->commit_ticket->write_failed = true;
    }
}

/* Removes @p job, which has failed, from the queue. Needs `writer_queue_mutex`. */
static void dequeue_job(qb_store *store, store_job *job)
{
    store_job *previous = nullptr;
    store_job **link = &store->first_writer;
    for (; *link != job; link = &previous->next)
        previous = *link;
    *link = job->next;
    if (store->last_writer == job)
        store->last_writer = previous;
    job->next = nullptr;
    job->status = job->error->status;
    if (job->commit_ticket)
        *job->commit_ticket->write_failed = true;
}

/* Removes @p leader, and the jobs that can join its group, from the queue. Needs
 * `writer_queue_mutex`. */
static void dequeue_group(qb_store *store, store_job *leader)
{
    store_job *last = leader;
    while (last->next && leader->durability != STORE_SYNCED_ALONE &&
           last->next->durability != STORE_SYNCED_ALONE)
        last = last->next;
    store->first_writer = last->next;
    last->next = nullptr;
}

/* Commits the queued jobs as one group, then wakes the first later writer as the next leader. */
static void lead_group_commit(qb_store *store, store_job *leader)
{
    const bool has_lock =
        write_lock_acquire(&store->lock_file, &store->db_mutex, leader->error) == QBR_OK;
    pthread_mutex_lock(&store->writer_queue_mutex);
    assert(store->has_leader && store->first_writer == leader);
    if (has_lock)
        dequeue_group(store, leader);
    else
        dequeue_job(store, leader);
    for (store_job *job = leader->next; job; job = job->next)
        job->is_queued = false;
    pthread_mutex_unlock(&store->writer_queue_mutex);

    if (has_lock)
        write_group(store, leader);

    pthread_mutex_lock(&store->writer_queue_mutex);
    store_job *next_leader = store->first_writer;
    store->has_leader = next_leader != nullptr;
    if (next_leader)
        next_leader->is_queued = false;
    pthread_mutex_unlock(&store->writer_queue_mutex);
    for (store_job *job = leader->next, *next; job; job = next) {
        next = job->next;
        job->done = true;
        sem_post(&job->wakeup);
    }
    if (next_leader)
        sem_post(&next_leader->wakeup);
}

/* Returns when @p job is done, has timed out, or must lead the next group. */
static void wait_for_leader(qb_store *store, store_job *job)
{
    for (bool has_timed_out = false; !has_timed_out;) {
        const int64_t deadline = qb_realtime_ms() + 4LL * WRITE_LOCK_POLL_MS;
        if (sem_timedwait(&job->wakeup,
                          &(struct timespec){deadline / 1000, deadline % 1000 * 1000000}) == 0)
            return;
        pthread_mutex_lock(&store->writer_queue_mutex);
        has_timed_out =
            job->is_queued && write_lock_check_timeout(&store->lock_file, job->error) != QBR_OK;
        if (has_timed_out)
            dequeue_job(store, job);
        pthread_mutex_unlock(&store->writer_queue_mutex);
    }
    job->done = true;
}

bool store_try_write(qb_store *store, store_durability durability, store_work *work, void *context)
{
    qbr_error error;
    const qb_lock_timeout previous = qb_set_lock_timeout((qb_lock_timeout){.is_optional = true});
    const qbr_status status = store_write(store, durability, work, context, &error);
    qb_set_lock_timeout(previous);
    return status == QBR_OK;
}

qbr_status store_write(qb_store *store, store_durability durability, store_work *work,
                       void *context, qbr_error *error)
{
    return store_write_ordered(store, nullptr, durability, work, context, error);
}

qbr_status store_write_ordered(qb_store *store, const xa_commit_ticket *commit_ticket,
                               store_durability durability, store_work *work, void *context,
                               qbr_error *error)
{
    store_job job = {.commit_ticket = commit_ticket,
                     .durability = durability,
                     .work = work,
                     .context = context,
                     .error = error};
    sem_init(&job.wakeup, 0, 0);
    pthread_mutex_lock(&store->writer_queue_mutex);
    *(store->first_writer ? &store->last_writer->next : &store->first_writer) = &job;
    store->last_writer = &job;
    const bool must_wait = job.is_queued = store->has_leader;
    store->has_leader = true;
    pthread_mutex_unlock(&store->writer_queue_mutex);

    if (commit_ticket)
        qb_sequencer_advance(commit_ticket->sequencer, commit_ticket->number);
    if (must_wait)
        wait_for_leader(store, &job);
    if (!job.done)
        lead_group_commit(store, &job);
    sem_destroy(&job.wakeup);
    return job.status; /* NOLINT(clang-analyzer-core.StackAddressEscape): `job` is dequeued */
}

bool store_observe_event(qb_store *store, const qb_event *event, uint32_t *sequence)
{
    *sequence = *event;
    return write_lock_wait_for_write(&store->lock_file);
}

qbr_status store_read(qb_store *store, store_work *work, void *context, qbr_error *error)
{
    store_db *db = &store->db;
    pthread_mutex_lock(&store->db_mutex);
    assert(!db->is_writing);
    db_run(db, "BEGIN");
    db->cached_traits.id = 0;
    db->now = qb_realtime_ms();
    qbr_status status = work(db, context, error);
    db_run(db, "ROLLBACK"); /* COMMIT would fail if @p work has skipped a corrupt page. */
    if (db->code != SQLITE_OK) {
        status = db_get_status(db, error);
        roll_back_transaction(db);
    }
    pthread_mutex_unlock(&store->db_mutex);
    return status;
}

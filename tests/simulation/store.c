#include "store.h"

#include "core/source.h"
#include "database.h"
#include "locks.h"
#include "oracle.h"

enum {
    FOREIGN_NUMBER = 2000 /* A branch of the first run, prepared for another manager. */
};

/* A write in progress. The caller applies its change to `image`, unless `image` is nullptr. */
typedef struct pending_write {
    store_image *image;
    qbr_status status;
} pending_write;

static store_handle *as_store_handle(xa_log *log)
{
    return (store_handle *)log;
}

static void flush_file(store_file *file)
{
    for (size_t i = 0; i < file->live.unsynced_count; i++)
        oracle_record_decision(file->live.unsynced[i]);
    file->live.unsynced_count = 0;
    file->durable = file->live;
    file->has_indeterminate_write = false;
    model.changed = true;
}

/* After an I/O error the write is lost, visible but not durable, or indeterminate until a power
 * loss. */
static pending_write inject_io_error(store_handle *handle, qbr_error *error)
{
    store_file *file = handle->file;
    pending_write result = {nullptr, qb_fail(error, QBR_UNKNOWN, "disk I/O error")};
    handle->poisoned = true;
    if (sim_random_one_in(3)) {
        result.image = &file->live;
    } else if (sim_random_one_in(2)) {
        file->indeterminate = file->live;
        file->has_indeterminate_write = true;
        result.image = &file->indeterminate;
    }
    return result;
}

/* Writers are served in FIFO order. */
static pending_write begin_write(store_handle *handle, const xa_commit_ticket *commit_ticket,
                                 const char *name, qbr_error *error)
{
    const uint64_t ticket = handle->next_ticket++;
    pending_write result = {&handle->file->live, QBR_OK};
    if (commit_ticket)
        qb_sequencer_advance(commit_ticket->sequencer, commit_ticket->number);
    sim_step(name);
    while (handle->serving_ticket != ticket)
        sim_wait(handle, NO_TIMEOUT);
    handle->serving_ticket++;
    sim_wake(handle);
    if (handle->poisoned)
        result = (pending_write){nullptr, qb_fail(error, QBR_FAILED, "the store must be reopened")};
    else if (commit_ticket && *commit_ticket->write_failed)
        result = (pending_write){
            nullptr, qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_OVERTAKEN, "overtaken")};
    else if (should_inject_fault(FAULT_DISK_FULL))
        result = (pending_write){nullptr, qb_fail(error, QBR_FAILED, "the disk is full")};
    else if (should_inject_fault(FAULT_IO_ERROR))
        result = inject_io_error(handle, error);
    if (commit_ticket && result.status != QBR_OK)
        *commit_ticket->write_failed = true;
    return result;
}

/* The kernel may write back at any time, so a power loss keeps any prefix of the unsynced
 * writes. */
static qbr_status end_write(const store_handle *handle, pending_write result, bool synced)
{
    model.changed = true;
    if (result.status == QBR_OK && (synced || sim_random_one_in(4)))
        flush_file(handle->file);
    return result.status;
}

static qbr_status begin_read(const char *name, qbr_error *error)
{
    sim_step(name);
    return should_inject_fault(FAULT_EXHAUSTION) ? qb_fail_memory(error) : QBR_OK;
}

static qbr_status lock_run(xa_log *log, uint64_t run, xa_lock_kind kind, int *handle,
                           qbr_error *error)
{
    const qbr_status status = begin_read("store: lock", error);
    *handle = status == QBR_OK ? locks_acquire(as_store_handle(log)->file, run, kind) : -1;
    return status;
}

static void unlock_run(xa_log *log, int handle)
{
    (void)log;
    locks_release(handle);
}

static void add_resource_entry(run_record *record, resource_entry entry)
{
    if (!record->found)
        *record = (run_record){.found = true, .authoritative = true};
    for (size_t i = 0; i < record->resource_count; i++)
        if (memcmp(&record->resources[i], &entry, sizeof entry) == 0)
            return;
    sim_check(record->resource_count < MAX_RUN_RESOURCES, "a run registers too many resources");
    record->resources[record->resource_count++] = entry;
}

static qbr_status register_resource(xa_log *log, const xa_id *run, const xa_locator *resource,
                                    qbr_error *error)
{
    const pending_write pending =
        begin_write(as_store_handle(log), nullptr, "store: register", error);
    if (pending.image)
        add_resource_entry(&pending.image->records[oracle_get_tx_key(run).run],
                           database_parse_locator(resource));
    return end_write(as_store_handle(log), pending, true);
}

static qbr_status write_decision(xa_log *log, xa_resource *local, const xa_decision *decision,
                                 const xa_commit_ticket *commit_ticket, qbr_error *error)
{
    const xa_id *id = decision ? &decision->id : nullptr;
    store_participant *participant = (store_participant *)local;
    const tx_key tx = participant ? participant->work.tx : oracle_get_tx_key(id);
    const pending_write pending =
        begin_write(as_store_handle(log), commit_ticket, "store: decide", error);
    if (pending.image && participant) {
        participant->work.position = ++model.last_position;
        contents_resolve_branch(&pending.image->contents, participant->work, true);
    }
    if (pending.image && id) {
        sim_check(pending.image->records[tx.run].found,
                  "invariant 3: a run decides with no record");
        pending.image->records[tx.run].committed = tx.number;
    }
    if (pending.image)
        pending.image->unsynced[pending.image->unsynced_count++] = tx;
    return end_write(as_store_handle(log), pending, true);
}

static qbr_status prepare_branch(xa_resource *local, const xa_commit_ticket *commit_ticket,
                                 qbr_error *error)
{
    store_participant *participant = (store_participant *)local;
    const pending_write pending =
        begin_write(participant->store, commit_ticket, "store: prepare", error);
    if (pending.image) {
        sim_branch prepared = participant->work;
        prepared.prepared = true;
        prepared.position = ++model.last_position;
        contents_put_branch(&pending.image->contents, &prepared);
    }
    return end_write(participant->store, pending, true);
}

static qbr_status write_outcome(store_handle *store, const xa_commit_ticket *commit_ticket,
                                tx_key tx, bool commit, bool synced, qbr_error *error)
{
    const pending_write pending =
        begin_write(store, commit_ticket, commit ? "store: commit" : "store: undo", error);
    resource_contents *queue = pending.image ? &pending.image->contents : nullptr;
    const sim_branch *branch = queue ? contents_find_branch(queue, tx) : nullptr;
    if (!branch)
        return end_write(store, pending, synced);
    sim_check(branch->prepared || !commit, "a branch commits that never prepared");
    if (branch->prepared)
        oracle_finish_branch(tx, commit);
    sim_check(!commit_ticket || branch == queue->branches || branch[-1].tx.run != tx.run ||
                  !branch[-1].prepared,
              "invariant 8: %d.%d is published before an earlier transaction", tx.run, tx.number);
    for (const sim_branch *other = queue->branches; other < queue->branches + queue->branch_count;
         other++)
        sim_check(!commit || model.scenario.order == QB_ANY_ORDER || model.was_restored ||
                      other->tx.run == tx.run || !other->inserted ||
                      other->inserted >= branch->inserted || !oracle_is_decided(other->tx),
                  "invariant 8: %d.%d is visible before a batch of an earlier run", tx.run,
                  tx.number);
    contents_resolve_branch(queue, *branch, commit);
    return end_write(store, pending, synced);
}

static qbr_status publish_branch(xa_resource *local, const xa_commit_ticket *commit_ticket,
                                 qbr_error *error)
{
    const store_participant *participant = (store_participant *)local;
    return write_outcome(participant->store, commit_ticket, participant->work.tx, true, false,
                         error);
}

static qbr_status sync_log(xa_log *log, qbr_error *error)
{
    return end_write(as_store_handle(log),
                     begin_write(as_store_handle(log), nullptr, "store: sync", error), true);
}

static qbr_status read_record(xa_log *log, uint64_t run, xa_record *out, qb_arena *arena,
                              qbr_error *error)
{
    if (begin_read("store: read", error) != QBR_OK)
        return error->status;
    const size_t index = oracle_get_tx_key(&(xa_id){.run = run}).run;
    const run_record *record = &as_store_handle(log)->file->live.records[index];
    *out = (xa_record){.found = record->found,
                       .authoritative = record->authoritative,
                       .committed_number = record->committed,
                       .started_at = oracle_get_start_time(index),
                       .resources =
                           qb_arena_alloc_array(arena, MAX_RUN_RESOURCES, sizeof(xa_locator))};
    for (size_t i = 0; i < record->resource_count && out->resources; i++)
        out->resources[out->resource_count++] = database_make_locator(record->resources[i]);
    return arena->failed ? qb_fail_memory(error) : QBR_OK;
}

static qbr_status list_unresolved_runs(xa_log *log, xa_id_vector *runs, qbr_error *error)
{
    const qbr_status status = begin_read("store: unsettled", error);
    const run_record *records = as_store_handle(log)->file->live.records;
    for (size_t i = 0; i < oracle_get_run_count() && status == QBR_OK; i++) {
        const xa_id id = oracle_make_xa_id((tx_key){(uint16_t)i, 0}, 0);
        if (records[i].found && !records[i].resolved)
            QB_VECTOR_ADD(runs, id);
    }
    return status;
}

static qbr_status retire_run(xa_log *log, uint64_t run, bool erase, qbr_error *error)
{
    const pending_write pending =
        begin_write(as_store_handle(log), nullptr, "store: retire", error);
    run_record *record = pending.image
                             ? &pending.image->records[oracle_get_tx_key(&(xa_id){.run = run}).run]
                             : nullptr;
    if (record && erase)
        *record = (run_record){0};
    else if (record)
        record->resolved = true;
    return end_write(as_store_handle(log), pending, false);
}

static store_handle *get_handle_from_branches(xa_resource *branches)
{
    return (store_handle *)((char *)branches - offsetof(store_handle, branches));
}

static qbr_status finish_listed_branch(xa_resource *self, const xa_id *id, bool commit,
                                       qbr_error *error)
{
    locks_check_ownership(id);
    sim_check(id->number != FOREIGN_NUMBER, "invariant 6: another manager's branch is touched");
    return write_outcome(get_handle_from_branches(self), nullptr, oracle_get_tx_key(id), commit,
                         true, error);
}

static qbr_status list_branches(xa_resource *self, xa_branch_info_vector *out, qbr_error *error)
{
    if (begin_read("store: list", error) != QBR_OK)
        return error->status;
    const resource_contents *queue = &get_handle_from_branches(self)->file->live.contents;
    for (const sim_branch *branch = queue->branches; branch < queue->branches + queue->branch_count;
         branch++)
        QB_VECTOR_ADD(out, (xa_branch_info){.id = oracle_make_xa_id(branch->tx, 0),
                                            .prepared = branch->prepared});
    if (oracle_get_run_count() > 0) {
        const xa_branch_info foreign = {.id = oracle_make_xa_id((tx_key){0, FOREIGN_NUMBER}, 0),
                                        .prepared = true,
                                        .foreign = true};
        QB_VECTOR_ADD(out, foreign);
    }
    return out->failed ? qb_fail_memory(error) : QBR_OK;
}

void store_open(store_handle *handle, store_file *file)
{
    static const xa_resource_ops branch_ops = {.finish = finish_listed_branch,
                                               .list = list_branches};
    static const xa_log_ops ops = {.lock = lock_run,
                                   .unlock = unlock_run,
                                   .register_resource = register_resource,
                                   .decide = write_decision,
                                   .prepare = prepare_branch,
                                   .publish = publish_branch,
                                   .sync = sync_log,
                                   .read = read_record,
                                   .list_unresolved = list_unresolved_runs,
                                   .finalize_run = retire_run};
    *handle = (store_handle){.log = {.ops = &ops, .local = &handle->branches},
                             .branches = {.ops = &branch_ops, .locator = {.role = XA_LOCAL}},
                             .file = file};
    memcpy(handle->log.node, LOCAL_NODE, sizeof handle->log.node);
}

static qbr_status begin_participant(xa_resource *self, const xa_id *id, qbr_error *error)
{
    store_participant *participant = (store_participant *)self;
    (void)error;
    participant->work = (sim_branch){.tx = oracle_get_tx_key(id)};
    participant->written = false;
    return QBR_OK;
}

static qbr_status finish_participant(xa_resource *self, const xa_id *id, bool commit,
                                     qbr_error *error)
{
    locks_check_ownership(id);
    return write_outcome(((store_participant *)self)->store, nullptr, oracle_get_tx_key(id), commit,
                         false, error);
}

static bool abandon_participant(xa_resource *self)
{
    const store_participant *participant = (store_participant *)self;
    qbr_error ignored;
    return !participant->written || write_outcome(participant->store, nullptr, participant->work.tx,
                                                  false, false, &ignored) == QBR_OK;
}

void store_participant_init(store_participant *participant, store_handle *store)
{
    static const xa_resource_ops ops = {
        .begin = begin_participant, .rollback = abandon_participant, .finish = finish_participant};
    *participant =
        (store_participant){.base = {.ops = &ops, .locator = {.role = XA_LOCAL}}, .store = store};
}

qbr_status store_participant_begin_claim(store_participant *participant, qbr_error *error)
{
    const qbr_status status =
        begin_write(participant->store, nullptr, "store: claim", error).status;
    return status == QBR_UNKNOWN ? qb_error_set_status(error, QBR_FAILED) : status;
}

void store_participant_lock_items(store_participant *participant, item_set items)
{
    participant->work.locked |= items;
    participant->written = true;
    contents_put_branch(&participant->store->file->live.contents, &participant->work);
    (void)end_write(participant->store, (pending_write){nullptr, QBR_OK}, false);
}

void store_simulate_power_loss(store_file *file)
{
    file->live =
        file->has_indeterminate_write && sim_random_one_in(2) ? file->indeterminate : file->durable;
    flush_file(file);
}

void store_restore(store_file *file, const store_image *backup, bool adopted)
{
    file->live = *backup;
    for (size_t i = 0; i < MAX_RUNS && adopted; i++)
        file->live.records[i].authoritative = false;
    flush_file(file);
}

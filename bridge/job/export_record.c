/* Reads and writes the record of an export's run: see export_state.h. */
#include "job/job.h"

#include <stdio.h>
#include <unistd.h>

#include "base/wire.h"
#include "message/outbox.h"
#include "sql/source/export.h"
#include "store/catalog/jobs.h"
#include "store/queue/branch.h"
#include "tm/crash_point.h"

enum {
    LOCK_RETRY_MS = 20
};

static uint64_t hash_message(const qb_message *message)
{
    uint64_t hash = qb_span_hash(message->subject, qb_span_hash(message->group, 0));
    for (qb_span remaining = message->headers, name, value;
         qb_headers_next(&remaining, &name, &value);)
        if (!qb_span_equal_text(name, QB_RUN_ID_HEADER))
            hash = qb_span_hash(value, qb_span_hash(name, hash));
    return qb_span_hash(message->body, hash);
}

void export_on_batch(void *context, const qb_batch *batch, bool is_first)
{
    qbr_move *move = context;
    export_record *record = &move->export.record;
    if (is_first)
        record->digest = 0;
    for (size_t i = 0; i < qb_batch_get_count(batch) && !move->options.job_name; i++)
        record->digest += hash_message(&qb_batch_get_item(batch, i)->message);
}

static void format_stream_name(qbr_move *move)
{
    const qbr_move_options *options = &move->options;
    char *stream = move->export.stream;
    if (options->job_name) {
        snprintf(stream, sizeof move->export.stream, "export job %s", options->job_name);
        return;
    }
    const char *const parts[] = {sql_get_export_address(move->engine.source), options->table,
                                 options->where, options->select, move->to.queue.name};
    uint64_t hash = 0;
    for (size_t i = 0; i < QB_COUNT(parts); i++)
        hash = qb_span_hash(qb_span_from_text(parts[i] ? parts[i] : ""), hash);
    snprintf(stream, sizeof move->export.stream, "export %016llx", (unsigned long long)hash);
}

/* A damaged part has no data, and gives no record. */
static void on_part(void *context, [[maybe_unused]] const char *name, qb_span data)
{
    export_record *record = context;
    qb_wire wire = {data, false};
    snprintf(record->run_id, sizeof record->run_id, "%s", qb_wire_read_text(&wire));
    record->started_at = (int64_t)qb_wire_read_number(&wire);
    record->covered_to = (int64_t)qb_wire_read_number(&wire);
    qb_wire_read_exact(&wire, &record->digest, sizeof record->digest);
    if (!qb_wire_is_complete(&wire))
        *record = (export_record){0};
}

static qbr_status add_record(qbr_move *move, xa_tx *tx, qbr_error *error)
{
    const export_record *record = &move->export.record;
    store_checkpoint *checkpoint = &move->export.checkpoint;
    store_branch *branch = nullptr;
    if (store_branch_get_or_create(&branch, move->node->store, tx, error) != QBR_OK)
        return error->status;
    qb_buffer data = {0};
    qb_wire_add_text(&data, move->run_id);
    qb_wire_add_number(&data, (uint64_t)record->started_at);
    qb_wire_add_number(&data, (uint64_t)record->covered_to);
    qb_wire_add_bytes(&data, (qb_span){(const char *)&record->digest, sizeof record->digest});
    checkpoint->stream = move->export.stream;
    store_checkpoint_set_only_part(checkpoint, &data);
    store_branch_set_checkpoint(branch, checkpoint);
    return QBR_OK;
}

static void warn_about_run(const qbr_move *move, const export_record *previous, const char *result)
{
    qbr_error warning;
    qb_error_set(&warning, QBR_CAUSE_OTHER,
                 "run %s of this export has committed, but did not report that; %s",
                 previous->run_id, result);
    node_warn(move->node, warning.message);
}

static qbr_status fail_ambiguous_run(const export_record *previous, qbr_error *error)
{
    (void)qb_fail(error, QBR_FAILED,
                  "run %s of this export has committed, but did not report that, and the rows have "
                  "changed since",
                  previous->run_id);
    qb_error_set_hint(error, "add --after-crash skip if this is a retry of that run, or "
                             "--after-crash send if it is the next run");
    return QBR_FAILED;
}

/* Returns without the lock if the job is stopped. */
static qbr_status lock_record(qbr_move *move, qbr_error *error)
{
    export_state *state = &move->export;
    while (!state->is_locked && move->engine.stop == 0) {
        if (store_checkpoint_try_lock(move->node->store, state->stream, &state->lock_file, error) !=
            QBR_OK)
            return error->status;
        state->is_locked = state->lock_file >= 0;
        if (!state->is_locked)
            qb_sleep(LOCK_RETRY_MS, &move->engine.stop);
    }
    return QBR_OK;
}

qbr_status export_before_commit(void *context, xa_tx *tx, bool *should_commit, qbr_error *error)
{
    qbr_move *move = context;
    qb_store *store = move->node->store;
    export_state *state = &move->export;
    const char *job_name = move->options.job_name;
    export_record previous = {0};
    qb_job job = {0};
    format_stream_name(move);
    const qbr_status status = lock_record(move, error);
    *should_commit = state->is_locked;
    if (!state->is_locked)
        return status;
    snprintf(job.name, sizeof job.name, "%s", job_name ? job_name : "");
    if ((job_name && qb_job_find(store, &job, error) != QBR_OK) ||
        store_checkpoint_read(store, state->stream, &state->checkpoint.previous_version, on_part,
                              &previous, error) != QBR_OK)
        return error->status;
    state->record.covered_to = job.covered_to;
    if (!previous.run_id[0] || previous.covered_to != job.covered_to)
        return add_record(move, tx, error);
    const bool is_ambiguous = !job_name && previous.digest != state->record.digest;
    if (is_ambiguous && move->options.after_crash == QBR_AFTER_CRASH_FAIL)
        return fail_ambiguous_run(&previous, error);
    if (is_ambiguous && move->options.after_crash == QBR_AFTER_CRASH_SEND) {
        warn_about_run(move, &previous, "the rows have changed since, and this is a new run");
        return add_record(move, tx, error);
    }
    *should_commit = false;
    memcpy(move->run_id, previous.run_id, sizeof move->run_id);
    warn_about_run(move, &previous, "nothing is sent again");
    /* Another run may have become due since the one that committed. */
    job.covered_to = previous.started_at;
    return job_name ? qb_job_update(store, &job, error) : QBR_OK;
}

void export_finish(qbr_move *move, bool has_succeeded)
{
    qbr_error error;
    if (!move->export.is_locked)
        return;
    /* After a crash here, the retry finds the record. */
    xa_mark_crash_point("exported");
    const qbr_progress *progress = &move->engine.progress;
    if (has_succeeded && !move->options.job_name && !(progress->stopped && progress->moved == 0) &&
        store_checkpoint_delete(move->node->store, move->export.stream, &error) != QBR_OK)
        node_warn(move->node, error.message);
    close(move->export.lock_file);
    move->export.is_locked = false;
}

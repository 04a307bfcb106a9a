#include "sql/verify/recheck.h"

#include "base/set.h"
#include "base/wait.h"
#include "sql/verify/literals.h"

enum {
    MAX_BATCH_KEYS = 20000,
    MAX_HISTORY_SIZE = 1 << 20,
    /* A row that returns to an earlier value looks constant unless it is sampled for a while. */
    MIN_SAMPLING_MS = 500,
    IDLE_POLL_INTERVAL_MS = 20
};

typedef struct recheck_state {
    const verify_recheck_options *options;
    verify_lookup lookup;
    QB_VECTOR(verify_candidate) candidates; /* The undecided keys of the current batch. */
    qb_arena arena;                         /* Has their records. */
    qb_set history;                         /* Of hash_state() for their source states. */
    int64_t sampled_at;                     /* No key is decided to differ before this time. */
    bool has_progress;
    bool has_source_change;
} recheck_state;

static uint64_t hash_state(const verify_candidate *candidate, verify_side_index side)
{
    return candidate->key.high ^ candidate->states[side].digest.low;
}

static qbr_status remember_source_state(recheck_state *state, const verify_candidate *candidate,
                                        qbr_error *error)
{
    return state->history.count >= MAX_HISTORY_SIZE ||
                   qb_set_add(&state->history, hash_state(candidate, VERIFY_SOURCE))
               ? QBR_OK
               : qb_fail_memory(error);
}

static qbr_status report_key(recheck_state *state, verify_candidate *candidate, bool is_confirmed,
                             qbr_error *error)
{
    const verify_recheck_options *options = state->options;
    return options->report(options->context, &state->lookup, candidate, is_confirmed, error);
}

static bool needs_lookup(recheck_state *state, const verify_candidate *candidate, bool has_literals)
{
    const bool has_both_rows =
        candidate->records[VERIFY_SOURCE].size > 0 && candidate->records[VERIFY_REPLICA].size > 0;
    return (state->options->get_delivery_time || (has_literals && has_both_rows)) &&
           verify_can_look_up(&state->lookup, candidate);
}

/* Reads the next differences, and reports those that no lookup could change. */
static qbr_status load_batch(recheck_state *state, int64_t *offset, qbr_error *error)
{
    const verify_recheck_options *options = state->options;
    const bool has_literals = verify_has_literals(state->lookup.pair);
    size_t count = VERIFY_SIDE_COUNT * MAX_BATCH_KEYS;
    qb_arena_clear(&state->arena);
    qb_set_free(&state->history);
    qb_span *records = qb_arena_alloc_array(&state->arena, count, sizeof *records);
    if (!records)
        return qb_fail_memory(error);
    sql_spool range = {.file = options->differences->file, .size = options->end_offset};
    qbr_status status = sql_spool_read(&range, offset, records, &count, &state->arena, error);
    for (size_t i = 0; i < count && status == QBR_OK; i += VERIFY_SIDE_COUNT) {
        verify_candidate candidate = verify_make_candidate(records + i);
        if (!needs_lookup(state, &candidate, has_literals)) {
            status = report_key(state, &candidate, true, error);
            continue;
        }
        candidate.source_changed_at = options->scanned_at;
        QB_VECTOR_ADD(&state->candidates, candidate);
        status = remember_source_state(state, &candidate, error);
    }
    return state->candidates.failed ? qb_fail_memory(error) : status;
}

/* Looks up @p count @p candidates, and records the changes of their sources. */
static qbr_status sample_keys(recheck_state *state, verify_candidate *candidates, size_t count,
                              qbr_error *error)
{
    verify_state *previous_states = calloc(count, sizeof *previous_states);
    if (!previous_states)
        return qb_fail_memory(error);
    for (size_t i = 0; i < count; i++)
        previous_states[i] = candidates[i].states[VERIFY_SOURCE];
    qbr_status status = verify_look_up(&state->lookup, candidates, count, error);
    const int64_t now = qb_monotonic_ms();
    for (size_t i = 0; i < count && status == QBR_OK; i++) {
        if (verify_states_equal(previous_states[i], candidates[i].states[VERIFY_SOURCE]))
            continue;
        candidates[i].source_changed_at = now + 1;
        state->has_source_change = true;
        status = remember_source_state(state, &candidates[i], error);
    }
    free(previous_states);
    return status;
}

static bool is_equal(const recheck_state *state, const verify_candidate *candidate)
{
    const verify_state *states = candidate->states;
    const bool is_same_state = verify_states_equal(states[VERIFY_SOURCE], states[VERIFY_REPLICA]);
    if (!state->options->get_delivery_time)
        return is_same_state && states[VERIFY_SOURCE].row_count > 0;
    return is_same_state || qb_set_contains(&state->history, hash_state(candidate, VERIFY_REPLICA));
}

/* Samples every candidate, and removes those that are decided. @p delivered_until was read before.
 */
static qbr_status poll_keys(recheck_state *state, int64_t delivered_until, qbr_error *error)
{
    verify_candidate *candidates = state->candidates.items;
    const size_t count = state->candidates.count;
    const size_t lookup_size = verify_get_lookup_size(state->lookup.pair);
    const bool is_sampled = delivered_until == INT64_MAX || qb_monotonic_ms() >= state->sampled_at;
    state->has_progress = state->has_source_change = false;
    for (size_t start = 0; start < count; start += lookup_size)
        if (sample_keys(state, candidates + start, qb_min(lookup_size, count - start), error) !=
            QBR_OK)
            return error->status;
    state->candidates.count = 0;
    for (size_t i = 0; i < count; i++) {
        if (is_equal(state, &candidates[i]))
            state->has_progress = true;
        else if (!is_sampled || candidates[i].source_changed_at > delivered_until)
            candidates[state->candidates.count++] = candidates[i];
        else if (report_key(state, &candidates[i], true, error) != QBR_OK)
            return error->status;
    }
    return QBR_OK;
}

static qbr_status decide_batch(recheck_state *state, qbr_error *error)
{
    const verify_recheck_options *options = state->options;
    const int64_t started_at = qb_monotonic_ms();
    int64_t deadline = INT64_MAX;
    while (state->candidates.count > 0 && qb_monotonic_ms() < deadline) {
        int64_t delivered_until = INT64_MAX;
        if (options->get_delivery_time &&
            options->get_delivery_time(options->context, state->has_progress, &delivered_until,
                                       error) != QBR_OK)
            return error->status;
        const int64_t polled_at = qb_monotonic_ms();
        if (poll_keys(state, delivered_until, error) != QBR_OK)
            return error->status;
        const int64_t now = qb_monotonic_ms();
        /* From now on, the replica receives the states that have been sampled. */
        if (deadline == INT64_MAX && delivered_until >= started_at)
            deadline = now + options->timeout_ms + MIN_SAMPLING_MS;
        if (state->candidates.count > 0 && !state->has_source_change)
            qb_sleep(IDLE_POLL_INTERVAL_MS + now - polled_at, nullptr);
    }
    qbr_status status = QBR_OK;
    for (size_t i = 0; i < state->candidates.count && status == QBR_OK; i++)
        status = report_key(state, &state->candidates.items[i], false, error);
    state->candidates.count = 0;
    return status;
}

qbr_status verify_recheck_pair(verify_pair *pair, const verify_recheck_options *options,
                               qbr_error *error)
{
    recheck_state state = {.options = options, .lookup = {.pair = pair, .hasher = {.pair = pair}}};
    state.sampled_at = qb_monotonic_ms() + MIN_SAMPLING_MS;
    qbr_status status = QBR_OK;
    for (int64_t offset = options->start_offset;
         offset < options->end_offset && status == QBR_OK;) {
        status = load_batch(&state, &offset, error);
        if (status == QBR_OK)
            status = decide_batch(&state, error);
    }
    verify_lookup_free(&state.lookup);
    QB_VECTOR_FREE(&state.candidates);
    qb_arena_free(&state.arena);
    qb_set_free(&state.history);
    return status;
}

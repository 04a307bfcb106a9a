#include "process/webhook_policy.h"

#include "base/backoff.h"

enum {
    MAX_PAUSE_MS = 60 * 1000,
    MAX_MESSAGE_DELAY_MS = 5 * 60 * 1000,
    FIRST_ROUND_SIZE = 16,
    MAX_ROUND_SIZE = 1024,
    MAX_HISTORY_COUNT = 1 << 18
};

static constexpr int64_t FIRST_SUSPECT_TIMEOUT_MS = 3600LL * 1000;
static constexpr int64_t MAX_SUSPECT_TIMEOUT_MS = 365 * 24 * FIRST_SUSPECT_TIMEOUT_MS;

void webhook_policy_free(webhook_policy *policy)
{
    QB_VECTOR_FREE(&policy->histories);
    qb_map_free(&policy->history_indexes);
}

/* Returns nullptr if out of memory. */
static webhook_history *get_or_add_history(webhook_policy *policy, int64_t key)
{
    const int64_t index = qb_map_get(&policy->history_indexes, key, -1);
    if (index >= 0)
        return &policy->histories.items[index];
    /* Discarding the histories restarts the backoffs, which could prevent a single pass from
     * ending. */
    if (policy->histories.failed ||
        (policy->histories.count >= MAX_HISTORY_COUNT && !policy->has_single_pass))
        webhook_policy_free(policy);
    webhook_history *history = QB_VECTOR_PUSH(&policy->histories);
    if (history)
        qb_map_set_minimum(&policy->history_indexes, key, (int64_t)policy->histories.count - 1);
    return history;
}

/* One failure never suffices, since only a retry distinguishes a message's fault from an outage. */
static bool has_exhausted_retries(const webhook_policy *policy, int64_t failure_count)
{
    return failure_count > 1 && failure_count >= policy->max_attempts;
}

/* Returns true if the processor must stop instead of waiting for the pause to end. */
static bool pause_requests(webhook_policy *policy, int64_t now_us, int64_t retry_after_ms)
{
    int64_t pause_ms = retry_after_ms;
    /* Requests that were in progress when a pause began belong to the same failure. */
    if (now_us >= policy->resume_us) {
        policy->outage.pause_count++;
        if (pause_ms == 0)
            pause_ms =
                qb_compute_backoff(policy->backoff_ms, MAX_PAUSE_MS, policy->outage.pause_count);
    }
    policy->outage.round_failure_count = 0;
    if (now_us + pause_ms * 1000 > policy->resume_us)
        policy->resume_us = now_us + pause_ms * 1000;
    return policy->has_single_pass && (retry_after_ms > MAX_PAUSE_MS ||
                                       has_exhausted_retries(policy, policy->outage.pause_count));
}

/* Returns true if the failure of message @p key completes a round. */
static bool add_to_round(struct webhook_outage *outage, int64_t key)
{
    if (outage->first_key == 0)
        outage->first_key = key;
    outage->has_several_messages |= key != outage->first_key;
    return ++outage->round_failure_count >=
           qb_compute_backoff(FIRST_ROUND_SIZE, MAX_ROUND_SIZE, outage->pause_count + 1);
}

/* May make the invalid message @p key the suspect. Returns whether the message is the suspect. */
static bool update_suspect(webhook_policy *policy, const webhook_history *history, int64_t key,
                           int64_t now_us)
{
    webhook_suspect *suspect = &policy->suspect;
    if (now_us >= suspect->deadline_us) {
        if (suspect->deadline_us != 0) {
            suspect->key = key;
            suspect->timeout_count++;
        }
        suspect->deadline_us =
            now_us + 1000 * qb_compute_backoff(FIRST_SUSPECT_TIMEOUT_MS, MAX_SUSPECT_TIMEOUT_MS,
                                               suspect->timeout_count + 1);
    }
    if (suspect->timeout_count > 0)
        return suspect->key == key;
    /* When a processor starts, the other messages are tried before the first retry. */
    const bool fails_alone = policy->outage.first_key == key &&
                             !policy->outage.has_several_messages &&
                             (policy->last_accepted_us != 0 || history->failure_count > 1);
    if (fails_alone && suspect->key == 0)
        suspect->key = key;
    return fails_alone && suspect->key == key;
}

static webhook_decision decide_retry(webhook_policy *policy, const webhook_exchange *exchange)
{
    const webhook_result result = exchange->response.result;
    const int64_t retry_after_ms = exchange->response.retry_after_ms;
    const int64_t key = (int64_t)(exchange->message_hash | 1);
    webhook_history *history = get_or_add_history(policy, key);
    if (!history)
        return (webhook_decision){.delay_ms = policy->backoff_ms + retry_after_ms};
    if (history->failure_count++ == 0)
        history->first_failed_us = exchange->end_us;
    if (result == WEBHOOK_INVALID && history->first_invalid_us == 0)
        history->first_invalid_us = exchange->end_us;
    /* The other messages are tried before this retry, in case the status is specific to this one.
     */
    if (result == WEBHOOK_WRONG_TARGET && policy->last_accepted_us == 0 &&
        history->failure_count > 1)
        return (webhook_decision){.stops_processor = true};

    const bool ends_round =
        policy->last_accepted_us <= history->first_failed_us && add_to_round(&policy->outage, key);
    if (result == WEBHOOK_INVALID && (policy->last_accepted_us > history->first_invalid_us ||
                                      update_suspect(policy, history, key, exchange->end_us)))
        return (webhook_decision){.counts_attempt = true};

    webhook_decision decision = {.is_postponed =
                                     policy->has_finite_passes &&
                                     (retry_after_ms > MAX_PAUSE_MS ||
                                      has_exhausted_retries(policy, history->failure_count))};
    if (result == WEBHOOK_THROTTLED || ends_round)
        decision.stops_processor = pause_requests(policy, exchange->end_us,
                                                  result == WEBHOOK_THROTTLED ? retry_after_ms : 0);
    /* The delay outlasts Retry-After, so that a message that always gets one cannot starve the
     * others. */
    decision.delay_ms =
        retry_after_ms + qb_compute_backoff(policy->backoff_ms, MAX_MESSAGE_DELAY_MS,
                                            decision.is_postponed ? 1 : history->failure_count);
    if (result == WEBHOOK_THROTTLED && retry_after_ms == 0 && !decision.stops_processor)
        decision.delay_ms += (policy->resume_us - exchange->end_us) / 1000;
    return decision;
}

webhook_decision webhook_policy_decide(webhook_policy *policy, const webhook_exchange *exchange)
{
    const webhook_result result = exchange->response.result;
    if (result == WEBHOOK_ACCEPTED) {
        if (exchange->start_us > policy->last_accepted_us)
            policy->last_accepted_us = exchange->start_us;
        policy->outage = (struct webhook_outage){0};
        policy->suspect = (webhook_suspect){0};
        return (webhook_decision){0};
    }
    if (result == WEBHOOK_GONE || (result == WEBHOOK_UNVERIFIED && policy->last_accepted_us == 0))
        return (webhook_decision){.stops_processor = true};
    if (result == WEBHOOK_UNREACHABLE || result == WEBHOOK_UNVERIFIED)
        return (webhook_decision){.stops_processor = pause_requests(policy, exchange->end_us, 0)};
    return decide_retry(policy, exchange);
}

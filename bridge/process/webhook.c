/* A processor that posts its messages to a webhook, in place of a handler. */
#include "process/pool.h"

enum {
    DEFAULT_TIMEOUT_MS = 30 * 1000,
    DEFAULT_GRACE_MS = 2000,
    WARNING_INTERVAL_US = 10 * 1000 * 1000
};

static constexpr int64_t UNLIMITED_TIMEOUT_MS = INT64_MAX / 2;

qbr_status pool_open_webhook(qbr_processor *pool, qbr_error *error)
{
    const qbr_processor_options *pool_options = &pool->options;
    qbr_webhook_options options;
    if (read_options(&options, sizeof options, pool_options->webhook, error) != QBR_OK)
        return error->status;
    if (options.timeout_ms != QBR_WAIT_FOREVER && !is_valid_duration(options.timeout_ms))
        return qb_fail(error, QBR_USAGE, "invalid qbr_webhook_options.timeout_ms: %lld",
                       (long long)options.timeout_ms);
    if (!is_valid_duration(options.grace_ms))
        return qb_fail(error, QBR_USAGE, "invalid qbr_webhook_options.grace_ms: %lld",
                       (long long)options.grace_ms);
    webhook_config config = {.url = options.url,
                             .secret_file = options.secret_file,
                             .ca_file = options.ca_file,
                             .timeout_ms =
                                 options.timeout_ms ? options.timeout_ms : DEFAULT_TIMEOUT_MS,
                             .grace_ms = options.grace_ms ? options.grace_ms : DEFAULT_GRACE_MS};
    if (options.timeout_ms == QBR_WAIT_FOREVER)
        config.timeout_ms = UNLIMITED_TIMEOUT_MS;
    const bool has_finite_passes = pool_options->wait_ms != QBR_WAIT_FOREVER;
    pool->webhook.policy =
        (webhook_policy){.backoff_ms = pool_options->backoff_ms,
                         .max_attempts = pool_options->max_attempts,
                         .has_finite_passes = has_finite_passes,
                         .has_single_pass = has_finite_passes && pool_options->every_ms == 0};
    return webhook_open(&pool->webhook.endpoint, &config, error) == QBR_OK
               ? pool_load_suspect(pool, error)
               : error->status;
}

int64_t pool_get_pause_us(const qbr_processor *pool)
{
    const int64_t resume_us = pool->webhook.policy.resume_us;
    const int64_t remaining_us = resume_us == 0 ? 0 : resume_us - qb_monotonic_us();
    return remaining_us > 0 ? remaining_us : 0;
}

static void report_retry(qbr_processor *pool, const qb_message *message, const qbr_error *reason)
{
    char id[QB_ID_TEXT_SIZE];
    qbr_error warning;
    const int64_t now_us = qb_monotonic_us();
    if (pool_get_pause_us(pool) > 0)
        node_report_activity(pool->node, QBR_STALLED, reason->message);
    if (now_us < pool->webhook.next_warning_us)
        return;
    pool->webhook.next_warning_us = now_us + WARNING_INTERVAL_US;
    qb_id_format(&message->id, id);
    qb_error_set(&warning, QBR_CAUSE_OTHER, "%s; message %s stays in the queue", reason->message,
                 id);
    node_warn(pool->node, warning.message);
}

void pool_post_message(qbr_processor *pool, pool_task *task)
{
    const qb_message *message = &task->item->message;
    qbr_error reason;
    pthread_mutex_unlock(&pool->mutex);
    webhook_exchange exchange = {.message_hash = qb_message_hash_id(message),
                                 .start_us = qb_monotonic_us()};
    pool->counters[QBR_COUNT_BUSY]++;
    exchange.response = webhook_post_message(pool->webhook.endpoint, message, &reason);
    pool->counters[QBR_COUNT_BUSY]--;
    exchange.end_us = qb_monotonic_us();
    pthread_mutex_lock(&pool->mutex);
    pool_record_duration(pool, exchange.end_us - exchange.start_us);

    webhook_decision decision = webhook_policy_decide(&pool->webhook.policy, &exchange);
    if (!pool_save_suspect(pool) && decision.counts_attempt)
        decision = (webhook_decision){.delay_ms = pool->options.backoff_ms,
                                      .is_postponed = pool->webhook.policy.has_finite_passes};
    if (exchange.response.result == WEBHOOK_ACCEPTED) {
        pool_set_disposition(pool, task, QBR_OUTCOME_COMMIT, "");
        return;
    }
    /* The stop may have cancelled the request, so its message returns unchanged. */
    if (pool->stop != 0 && exchange.response.retry_after_ms == 0)
        return;
    if (decision.counts_attempt) {
        pool_set_disposition(pool, task, QBR_OUTCOME_FAIL, reason.message);
        return;
    }
    task->counter = QBR_COUNT_RETRIED;
    if (decision.delay_ms > 0)
        pool_schedule_retry(pool, task, decision.delay_ms, decision.is_postponed);
    if (pool->stop != 0)
        return;
    if (decision.stops_processor) {
        qb_error_add_prefix(&reason, "the processor has stopped");
        pool_fail(pool, &reason);
    } else {
        report_retry(pool, message, &reason);
    }
}

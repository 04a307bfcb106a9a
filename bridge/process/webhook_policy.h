/* Decides how a processor reacts to a webhook's responses. Does no I/O, and reads no clock.
 *
 * A status does not show whether the message or the endpoint is at fault: a receiver with another
 * secret may return 400 for every message. The policy therefore compares messages.
 *
 * 1. Only WEBHOOK_INVALID counts an attempt, and so can dead-letter a message. The endpoint must
 *    have accepted a request that started after the message was first found invalid, or else the
 *    message must be the suspect. The first suspect since an accepted request is a message that
 *    fails alone. Another is chosen after an hour, two more hours, and so on, so that no group is
 *    blocked for ever, and an endpoint that refuses everything costs few dead letters.
 * 2. Each failing message has its own backoff, so that other groups proceed.
 * 3. All requests pause if the endpoint is unreachable or throttles, and after a round of
 *    consecutive failures. Each round is longer than the last, so that a series of poison messages
 *    is passed. A message is not part of a round once another was accepted after its failure. */
#ifndef QB_PROCESS_WEBHOOK_POLICY_H
#define QB_PROCESS_WEBHOOK_POLICY_H

#include "base/map.h"
#include "base/vector.h"
#include "webhook/response.h"

/* In this file, times are microseconds on the monotonic clock, and 0 means never. */

/** The failures of one message in this process. */
typedef struct webhook_history {
    int64_t first_failed_us;
    int64_t first_invalid_us;
    int64_t failure_count;
} webhook_history;

/** Zeroed by each accepted request. */
typedef struct webhook_suspect {
    int64_t key;           /* Of the message, or 0. */
    int64_t deadline_us;   /* When the next invalid message becomes the suspect. */
    int64_t timeout_count; /* The suspects that a deadline has chosen. */
} webhook_suspect;

/** Set the first four members, and zero the others. */
typedef struct webhook_policy {
    int64_t backoff_ms;
    int max_attempts;
    bool has_finite_passes; /* A pass must end even if a message keeps failing. */
    bool has_single_pass;   /* The processor must exit even if the endpoint keeps failing. */

    int64_t last_accepted_us; /* The latest start of an accepted request. */
    int64_t resume_us;        /* No request starts before this time. */
    struct webhook_outage {   /* Reset by each accepted request. */
        int64_t pause_count;
        int64_t round_failure_count;
        int64_t first_key; /* The first message that failed, or 0. */
        bool has_several_messages;
    } outage;
    webhook_suspect suspect;
    QB_VECTOR(webhook_history) histories;
    qb_map history_indexes;
} webhook_policy;

typedef struct webhook_exchange {
    uint64_t message_hash;
    int64_t start_us, end_us;
    webhook_response response;
} webhook_exchange;

typedef struct webhook_decision {
    bool counts_attempt; /* The other members are then zero. */
    int64_t delay_ms;    /* Until the message is redelivered. */
    bool is_postponed;   /* The message is left for the next pass. */
    bool stops_processor;
} webhook_decision;

/** Records @p exchange. Returns a zeroed decision for WEBHOOK_ACCEPTED. */
webhook_decision webhook_policy_decide(webhook_policy *policy, const webhook_exchange *exchange);

void webhook_policy_free(webhook_policy *policy);

#endif

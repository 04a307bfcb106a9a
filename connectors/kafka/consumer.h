/* The state of a topic's consumer, shared by group.c, which joins its group and reports its lag,
 * position.c, which finds where each partition continues, and claim.c, which reads the records. */
#ifndef QB_KAFKA_CONSUMER_H
#define QB_KAFKA_CONSUMER_H

#include "kafka/client.h"

typedef struct kafka_partition {
    bool is_assigned;
    bool is_at_end;
    bool is_verifying; /* The next record must be the destination's last one. */
    bool has_group_offset;
    bool is_changed;                /* `position` is in no batch yet. */
    qb_offset position;             /* After the records that have been claimed. */
    int64_t expected_next;          /* The destination's offset, once every claim has committed. */
    int64_t end;                    /* Of the log, when the position was found. */
    qb_offset invalid_offset;       /* A stored offset that belongs to another log. */
    _Atomic int64_t committed_next; /* For the group, or QB_NO_OFFSET. */
} kafka_partition;

typedef enum kafka_rebalance {
    KAFKA_STEADY,
    KAFKA_ASSIGNING, /* librdkafka waits for the consumer to accept its partitions. */
    KAFKA_REVOKING,  /* librdkafka waits for the consumer to release its partitions. */
    KAFKA_JOINING
} kafka_rebalance;

/** Must be zero-initialized. Only kafka_consumer_record_commit() may overlap a claim. */
typedef struct kafka_consumer {
    kafka_client client; /* Must be first: the callbacks cast it to the consumer. */
    /* Set by the owner. */
    bool is_following;
    bool is_read_only; /* Neither joins the group nor commits to it. */
    bool keeps_transactions;
    void (*warn)(void *context, const char *line);

    qb_stream stream;
    char stream_name[KAFKA_CLUSTER_ID_SIZE + 2 * BROKER_TEXT_SIZE + 16];
    uint64_t topic_hash;
    char group[BROKER_TEXT_SIZE]; /* Empty unless the client's handle is a consumer. */
    char destination_id[40];      /* Empty without a destination. */
    rd_kafka_queue_t *queue;
    bool is_member;
    kafka_rebalance rebalance;
    rd_kafka_topic_partition_list_t *assignment; /* For KAFKA_ASSIGNING. */

    QB_VECTOR(kafka_partition) partitions;
    bool is_positioned;
    size_t unfinished_count;            /* Of the assigned partitions that are not at their end. */
    _Atomic unsigned uncommitted_count; /* Claims. */
    rd_kafka_message_t *next_record;    /* Polled during a wait, or nullptr. */
    int64_t polled_at_ms;
    int64_t claimed_at_ms; /* When a batch last had offsets. */
    size_t bytes_since_wakeup;
    _Atomic int64_t reported_at_ms;
    _Atomic bool has_unreported_commit;
    qb_buffer scratch;
} kafka_consumer;

/* group.c */

/** Checks that the topic exists, and reopens a client that has failed. */
qbr_status kafka_consumer_connect(kafka_consumer *consumer, qbr_error *error);

/** Makes the client a consumer in the group of the destination that @p stored describes. */
qbr_status kafka_consumer_join(kafka_consumer *consumer, const qb_stored_offsets *stored,
                               qbr_error *error);

/** Releases the partitions, for KAFKA_REVOKING. */
void kafka_consumer_release(kafka_consumer *consumer);

/** Records that a claim has committed @p update. With @p is_cumulative, every claim has. */
void kafka_consumer_record_commit(kafka_consumer *consumer, const qb_offset_update *update,
                                  bool is_cumulative);

/** Sends the committed offsets to the group, and waits for the reply if @p waits is set. */
void kafka_consumer_report(kafka_consumer *consumer, bool waits);

/** Discards the uncommitted claims. */
void kafka_consumer_rewind(kafka_consumer *consumer);

/** Leaves the group. Only a connect or a claim may follow. */
void kafka_consumer_close(kafka_consumer *consumer);

/* position.c */

/** Completes any rebalance, and restarts each assigned partition at the offset that @p reader
 * gives. No claim may be uncommitted. */
qbr_status kafka_consumer_position(kafka_consumer *consumer, const qb_offset_reader *reader,
                                   qbr_error *error);

/** Checks the first event of a partition that `is_verifying`. @p record is nullptr if that is not
 * the destination's last record. May clear `is_positioned`. */
qbr_status kafka_consumer_verify(kafka_consumer *consumer, int32_t index,
                                 const rd_kafka_message_t *record, qbr_error *error);

/* claim.c */

/** Implements a source's claim(). A peek has no `batch->offsets`. */
qbr_status kafka_consumer_claim(kafka_consumer *consumer, const qb_offset_reader *reader,
                                bool is_peek, qb_limits limits, qb_batch *batch, qbr_error *error);

/** Waits until `client.event` differs from @p observed_sequence, or a claim may have work. */
void kafka_consumer_wait(kafka_consumer *consumer, uint32_t observed_sequence, int64_t timeout_ms);

#endif

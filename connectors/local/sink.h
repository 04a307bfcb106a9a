/* A local queue as a sink. */
#ifndef QB_LOCAL_SINK_H
#define QB_LOCAL_SINK_H

#include "core/sink.h"
#include "store/queue/queue.h"

/** Where a sink's messages come from. */
typedef enum qb_provenance {
    /* New messages, or ones that still wait for their original destination broker. */
    QB_FIRST_DELIVERY,
    QB_MOVED,
    QB_REQUEUED /* Dead letters that become ordinary messages again. */
} qb_provenance;

typedef struct local_sink_options {
    /* In an outgoing queue, the kind of destination that the messages require. */
    qb_target_queue_kind target_queue_kind;
    qb_provenance provenance;
    bool stores_dead_letters; /* Items can have a `dead_letter`. */
    const char *source_name;  /* Of the source queue, or nullptr. */
    bool is_dry_run;
    /* The messages are an atomic run, and one that a topic would dead-letter is rejected instead.
     */
    bool is_atomic;
} local_sink_options;

/** With QB_REQUEUED, if @p queue is nullptr, each message is sent back to its origin. */
qbr_status local_sink_open(qb_sink **out, qb_store *store, const qb_queue *queue,
                           const local_sink_options *options, qbr_error *error);

#endif

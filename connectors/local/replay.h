/* The history of a local queue as a source. Reading it removes nothing. */
#ifndef QB_LOCAL_REPLAY_H
#define QB_LOCAL_REPLAY_H

#include "core/source.h"
#include "store/queue/queue.h"

/** Reads, in order of arrival, the messages that left @p queue from @p since to before @p until. A
 * message that left several times is read once. */
qbr_status local_replay_open(qb_source **out, qb_store *store, const qb_queue *queue,
                             const qb_conditions *conditions, int64_t since, int64_t until,
                             qbr_error *error);

#endif

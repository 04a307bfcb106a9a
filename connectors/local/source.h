/* A local queue as a source. A rejected message that is not yet a dead letter becomes a dead
 * letter. */
#ifndef QB_LOCAL_SOURCE_H
#define QB_LOCAL_SOURCE_H

#include "core/connector.h"
#include "store/queue/history.h"
#include "store/queue/queue.h"

qbr_status local_source_open(qb_source **out, const qb_target *target,
                             const qb_source_options *options, qbr_error *error);

/** Opens an outgoing @p queue for its forwarder. The source has only the messages that precede the
 * first atomic run, and stops its job rather than wait behind that run. */
qbr_status local_source_open_outgoing(qb_source **out, qb_store *store, const qb_queue *queue,
                                      const qb_exit *exit, qbr_error *error);

#endif

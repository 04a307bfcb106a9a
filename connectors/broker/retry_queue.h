/* The local queue that holds the messages which a node has taken over from a broker's queue. */
#ifndef QB_BROKER_RETRY_QUEUE_H
#define QB_BROKER_RETRY_QUEUE_H

#include "broker/url.h"
#include "store/queue/queue.h"

/** Sets @p name to the retry queue for @p address. The fix for a failing job may change its
 * address, so if that queue is empty, prefers one that has messages, a common host, and the same
 * path and parameter @p parameter_index. */
qbr_status broker_choose_retry_queue(char name[QB_QUEUE_NAME_SIZE], qb_store *store,
                                     const broker_syntax *syntax, const char *address,
                                     size_t parameter_index, qbr_error *error);

#endif

/* The kinds of queues, and the queues that a node creates for itself. */
#ifndef QB_STORE_QUEUE_KIND_H
#define QB_STORE_QUEUE_KIND_H

/* These values are persisted in the store. */
typedef enum qb_queue_kind {
    QB_TRANSACTIONAL = 0,
    QB_NON_TRANSACTIONAL = 1,
    QB_EXPRESS = 2
} qb_queue_kind;

/* The ids and names of the dead-letter queues. */
enum {
    QB_DEAD_XACT = 1,
    QB_DEAD_LETTER = 2
};

#define QB_DEAD_XACT_NAME "dead-xact"
#define QB_DEAD_LETTER_NAME "dead-letter"

/* Name prefixes of the queues that a node creates automatically. An outgoing queue holds messages
 * that wait to be forwarded, a returns queue the dead letters that a peer will fetch, and a retry
 * queue the broker messages that a processor will retry. */
#define QB_OUTGOING "outgoing:"
#define QB_RETURNS "returns:"
#define QB_RETRIES "retries:"

#endif

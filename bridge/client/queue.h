/* The internal definition of qbr_queue. */
#ifndef QB_CLIENT_QUEUE_H
#define QB_CLIENT_QUEUE_H

#include "node/queue_location.h"
#include "store/queue/destination.h"

#include <qbridge/queue.h>

struct qbr_queue {
    queue_location location;
    pthread_mutex_t mutex; /* Guards `destination`. */
    /* For a remote location, its outgoing queue, whose id is 0 until the first send. */
    qb_destination destination;
    _Atomic size_t body_limit;
};

qbr_queue_info queue_make_info(const qb_queue *queue);

#endif

/* Delivers an atomic run from an outgoing queue to its peer, all at once.
 * connectors/remote/README.md explains the protocol. */
#ifndef QB_FORWARD_RUN_DELIVERY_H
#define QB_FORWARD_RUN_DELIVERY_H

#include "node/queue_location.h"
#include "store/queue/outgoing_run.h"

#include <qbridge/move.h>

typedef struct run_delivery {
    /* Set by the caller. */
    outgoing_run run;
    const queue_location *location;
    qb_sink *sink; /* Of `location`. */
    const _Atomic bool *stopping;
    /* Only `batch`, `on_reject`, `on_progress` and `context` apply. `on_progress` is called for
     * each staged batch, with the count of the messages that this attempt has staged. */
    const qbr_move_options *options;

    qbr_progress progress; /* Has `moved`, `dead_lettered` and `pending`, also after a failure. */
} run_delivery;

/** Delivers the whole run, or dead-letters the whole run if it can never be delivered. For a peer
 * that cannot stage a run, makes its messages ordinary ones. The caller holds the lock of the
 * outgoing queue, and has forwarded the messages that precede the run. */
qbr_status forward_deliver_run(run_delivery *delivery, qbr_error *error);

#endif

/* Orders threads by their tickets, which count from 1. A zeroed sequencer is valid. */
#ifndef QB_BASE_SEQUENCER_H
#define QB_BASE_SEQUENCER_H

#include "base/wait.h"

enum {
    QB_SEQUENCER_CAPACITY = 64 /* The maximum number of outstanding tickets. */
};

typedef struct qb_sequencer {
    _Atomic uint64_t last_completed;
    /* One slot for each waiter, so that an advance wakes only the holder of the next ticket. */
    struct {
        qb_event event;
        _Atomic bool has_waiter;
    } slots[QB_SEQUENCER_CAPACITY];
} qb_sequencer;

/** Waits until every ticket before @p ticket has completed. */
void qb_sequencer_wait(qb_sequencer *sequencer, uint64_t ticket);

/** Waits like qb_sequencer_wait(), then completes @p ticket so that the next ticket can proceed.
 * Does nothing if @p ticket has completed already. */
void qb_sequencer_advance(qb_sequencer *sequencer, uint64_t ticket);

#endif

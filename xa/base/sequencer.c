#include "base/sequencer.h"

void qb_sequencer_wait(qb_sequencer *sequencer, uint64_t ticket)
{
    const uint64_t slot_index = ticket % QB_SEQUENCER_CAPACITY;
    while (sequencer->last_completed + 1 < ticket) {
        const uint32_t observed_sequence = sequencer->slots[slot_index].event;
        sequencer->slots[slot_index].has_waiter = true;
        if (sequencer->last_completed + 1 < ticket)
            qb_event_wait(&sequencer->slots[slot_index].event, observed_sequence, -1);
    }
}

void qb_sequencer_advance(qb_sequencer *sequencer, uint64_t ticket)
{
    const uint64_t next_index = (ticket + 1) % QB_SEQUENCER_CAPACITY;
    qb_sequencer_wait(sequencer, ticket);
    if (sequencer->last_completed >= ticket)
        return;
    sequencer->last_completed = ticket;
    if (atomic_exchange(&sequencer->slots[next_index].has_waiter, false))
        qb_event_signal(&sequencer->slots[next_index].event);
}

/* The node's store: a decision log and a queue, with the contract of
 * connectors/store/engine/transaction.h. */
#ifndef SIM_STORE_H
#define SIM_STORE_H

#include "model.h"
#include "tm/log.h"

/** One process's handle on a store. */
typedef struct store_handle {
    xa_log log;
    xa_resource branches;
    store_file *file;
    bool poisoned;
    uint64_t next_ticket, serving_ticket; /* The tickets issued to writers, and those served. */
} store_handle;

/** The store as a participant in one transaction. `work` stays in memory until written. */
typedef struct store_participant {
    xa_resource base;
    store_handle *store;
    sim_branch work;
    bool written;
} store_participant;

void store_open(store_handle *handle, store_file *file);
void store_participant_init(store_participant *participant, store_handle *store);

/** Begins an unsynced write. On success the caller may read the queue and call
 * store_participant_lock_items() before any other thread runs. */
qbr_status store_participant_begin_claim(store_participant *participant, qbr_error *error);
void store_participant_lock_items(store_participant *participant, item_set items);

void store_simulate_power_loss(store_file *file);

/** Replaces @p file with @p backup. If @p adopted, none of its run records is authoritative. */
void store_restore(store_file *file, const store_image *backup, bool adopted);

#endif

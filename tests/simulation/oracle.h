/* The test oracle: the true outcome of each transaction. The outcomes survive every crash and
 * restore, and the product never reads them. Each event that a resource reports is checked against
 * the invariants. */
#ifndef TESTS_SIMULATION_ORACLE_H
#define TESTS_SIMULATION_ORACLE_H

#include "model.h"

extern const char LOCAL_NODE[XA_NODE_SIZE];

void oracle_reset(void);

/** Records that the current process has begun @p run. */
void oracle_begin_run(uint64_t run);
size_t oracle_get_run_count(void);
int64_t oracle_get_start_time(size_t run);

tx_key oracle_get_tx_key(const xa_id *id);
xa_id oracle_make_xa_id(tx_key tx, unsigned qualifier);

/** Records that @p items leave the source if @p tx commits. */
void oracle_record_intent(tx_key tx, item_set items);

/** Records that the commit point of @p tx has become durable. */
void oracle_record_decision(tx_key tx);
bool oracle_is_decided(tx_key tx);

/** Checks and records the commit or rollback of a prepared branch of @p tx. */
void oracle_finish_branch(tx_key tx, bool commit);

/** The number of items that the runs of @p process_id have moved or dead-lettered, and the number
 * of their commits. */
uint64_t oracle_get_item_count(int process_id);
unsigned oracle_get_commit_count(int process_id);

#endif

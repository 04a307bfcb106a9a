/* Makes the copy of a damaged store consistent. */
#ifndef QB_STORE_REPAIR_H
#define QB_STORE_REPAIR_H

#include "store/engine/db.h"

typedef struct qb_salvage_counts {
    int64_t queued;        /* In their queues, or held by their transactions. */
    int64_t dead_lettered; /* Intact, but the record of their state was lost. */
    int64_t quarantined;
    int64_t missing; /* That the source's queues counted, beyond the three counts above. */
    bool has_lost_writes;
} qb_salvage_counts;

/** Runs inside the transaction that has filled @p db. */
qbr_status store_repair(store_db *db, qb_salvage_counts *counts, qbr_error *error);

#endif

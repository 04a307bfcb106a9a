/* The store as the decision log. */
#ifndef QB_STORE_LOG_LOG_H
#define QB_STORE_LOG_LOG_H

#include "store/engine/transaction.h"

void store_log_init(qb_store *store);

#endif

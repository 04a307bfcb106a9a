/* Opens a store with all its layers. */
#ifndef QB_STORE_OPEN_H
#define QB_STORE_OPEN_H

#include "store/engine/store.h"

/** If @p directory is nullptr, creates a store in memory. Close the store with qb_store_close(). */
qbr_status qb_store_open(qb_store **out, const char *directory, bool create, qbr_error *error);

#endif

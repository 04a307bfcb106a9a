/* Opens, creates and upgrades the store's database file. */
#ifndef QB_STORE_ENGINE_FORMAT_H
#define QB_STORE_ENGINE_FORMAT_H

#include "store/engine/db.h"

enum {
    STORE_FORMAT = 2
};

/** Opens the existing file @p name in @p directory, or if that is nullptr a database in memory. */
void format_connect(store_db *db, const char *directory, const char *name);

/** Sets @p format to the version of the database, or to 0 if the database is empty. Fails unless
 * qbridge can read it. */
qbr_status format_read_version(store_db *db, int64_t *format, qbr_error *error);

/** Begins a transaction with @p journal_mode, and creates the schema in the empty database. */
void format_begin_create(store_db *db, const char *journal_mode);

/** Inserts the two dead-letter queues, unless they exist. */
void format_add_dead_letter_queues(store_db *db);

/** Commits the transaction of format_begin_create(), which must have inserted the node's row. */
void format_commit(store_db *db);

/** Atomically changes a store of format 1 to the current format. */
void format_upgrade(store_db *db);

#endif

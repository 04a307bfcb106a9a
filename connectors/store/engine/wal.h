/* A failed fsync leaves its pages marked clean, so the next fsync succeeds without writing them.
 * That leaves a gap in the write-ahead log, and a power failure then loses every later commit, even
 * a synced commit. So after a failure, the next process to sync rewrites the log first. */
#ifndef QB_STORE_ENGINE_WAL_H
#define QB_STORE_ENGINE_WAL_H

#include <sqlite3.h>

#include "store/engine/lock_file.h"

typedef struct wal_guard {
    sqlite3_io_methods methods; /* First member, so that `pMethods` can be cast to a wal_guard *. */
    const sqlite3_io_methods *original_methods;
    lock_file_page *page;
} wal_guard;

/** Installs @p guard on the write-ahead log of @p handle, which must have read from that log.
 * @p guard must outlive the connection. */
void wal_guard_install(wal_guard *guard, sqlite3 *handle, lock_file_page *page);

#endif

#include "store/engine/wal.h"

#include "base/span.h"

static int rewrite_file(sqlite3_file *file, const sqlite3_io_methods *original_methods)
{
    char bytes[16 << 10];
    sqlite3_int64 size = 0;
    int code = original_methods->xFileSize(file, &size);
    for (sqlite3_int64 offset = 0; offset < size && code == SQLITE_OK;
         offset += (int)sizeof bytes) {
        const int length = (int)qb_min(sizeof bytes, (size_t)(size - offset));
        if ((code = original_methods->xRead(file, bytes, length, offset)) == SQLITE_OK)
            code = original_methods->xWrite(file, bytes, length, offset);
    }
    return code;
}

/* Runs under the write lock. Sets `sync_failed` before the sync, in case this process dies. */
static int sync_log(sqlite3_file *file, int flags)
{
    const wal_guard *guard = (const wal_guard *)file->pMethods;
    const bool failed_before = guard->page->sync_failed;
    guard->page->sync_failed = true;
    /* The commit record has been written, so even a full disk must not be reported as a
     * rollback. */
    if (failed_before && rewrite_file(file, guard->original_methods) != SQLITE_OK)
        return SQLITE_IOERR_FSYNC;
    const int code = guard->original_methods->xSync(file, flags);
    guard->page->sync_failed = code != SQLITE_OK;
    return code;
}

void wal_guard_install(wal_guard *guard, sqlite3 *handle, lock_file_page *page)
{
    sqlite3_file *file = nullptr;
    if (sqlite3_file_control(handle, "main", SQLITE_FCNTL_JOURNAL_POINTER, &file) != SQLITE_OK ||
        !file || !file->pMethods || file->pMethods == &guard->methods)
        return;
    *guard = (wal_guard){*file->pMethods, file->pMethods, page};
    guard->methods.xSync = sync_log;
    file->pMethods = &guard->methods;
}

#include "store/engine/space.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "store/engine/directory.h"

#define RESERVE_FILE "qbridge.reserve"

/* Sizes are in units, so that they suit a small file system too. One unit must stay available. */
enum {
    MAX_UNIT_BYTES = 4 << 20,
    UNITS_PER_FILE_SYSTEM = 32,
    RESERVE_UNITS = 4,
    CHECKPOINT_UNITS = 2,
    WRITE_SHARE = 8, /* A write touches at most this fraction of the spare space, or of a unit. */
    BLOCK_BYTES = 64 << 10,
    AMPLE_BYTES = 1 << 30, /* With this much available, a pending checkpoint is ignored. */
    WARNING_BYTES = 256 << 20
};

static int64_t get_unit(space_usage usage)
{
    const size_t block_count = (size_t)usage.total_bytes / UNITS_PER_FILE_SYSTEM / BLOCK_BYTES;
    return (int64_t)qb_min(MAX_UNIT_BYTES, qb_max(block_count, 1) * BLOCK_BYTES);
}

space_usage space_measure(int directory)
{
    struct statvfs file_system;
    struct stat reserve = {0};
    /* Some file systems report no size. */
    if (directory < 0 || fstatvfs(directory, &file_system) != 0 || file_system.f_blocks == 0)
        return (space_usage){INT64_MAX, INT64_MAX, RESERVE_UNITS * MAX_UNIT_BYTES};
    fstatat(directory, RESERVE_FILE, &reserve, 0);
    return (space_usage){(int64_t)(file_system.f_bavail * file_system.f_frsize),
                         (int64_t)(file_system.f_blocks * file_system.f_frsize), reserve.st_size};
}

static int64_t get_warning_bytes(space_usage usage)
{
    return (int64_t)qb_min(WARNING_BYTES, (size_t)usage.total_bytes / 10);
}

bool space_is_nearly_full(space_usage usage)
{
    return usage.available_bytes < get_warning_bytes(usage);
}

static void release_reserve(int directory, space_usage usage, int64_t byte_count)
{
    const int file = usage.reserve_bytes > 0 && byte_count > 0
                         ? openat(directory, RESERVE_FILE, O_WRONLY | O_CLOEXEC | O_NOFOLLOW)
                         : -1;
    if (file < 0)
        return;
    (void)!ftruncate(file, usage.reserve_bytes > byte_count ? usage.reserve_bytes - byte_count : 0);
    close(file);
}

/* Allocates one unit more than the reserve keeps, to prove that a write still fits under a quota.
 * Returns false if there is no space. After any other failure the node works without a reserve. */
static bool restore_reserve(int directory, space_usage usage)
{
    const int64_t size = RESERVE_UNITS * get_unit(usage);
    const int64_t allocated_size = size + get_unit(usage);
    struct rlimit size_limit;
    struct stat owner;
    /* Exceeding that limit would raise SIGXFSZ. */
    if (getrlimit(RLIMIT_FSIZE, &size_limit) != 0 || size_limit.rlim_cur < (rlim_t)allocated_size)
        return true;
    const int file =
        openat(directory, RESERVE_FILE, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0660);
    const int error_code = file < 0 ? errno : posix_fallocate(file, 0, allocated_size);
    if (file >= 0) {
        (void)!ftruncate(file, error_code == 0 ? size : usage.reserve_bytes);
        if (geteuid() == 0 && fstatat(directory, STORE_FILE, &owner, 0) == 0)
            (void)!fchown(file, owner.st_uid, owner.st_gid);
        close(file);
    }
    return error_code != ENOSPC && error_code != EDQUOT;
}

void space_prepare_open(int directory)
{
    const space_usage usage = space_measure(directory);
    release_reserve(directory, usage, 2 * BLOCK_BYTES - usage.available_bytes);
}

void space_handle_full_disk(int directory)
{
    const space_usage usage = space_measure(directory);
    release_reserve(directory, usage, get_unit(usage));
}

/* Returns by how much the next checkpoint extends the database file. */
static int64_t get_pending_growth(store_db *db)
{
    struct stat info = {0};
    fstatat(db->lock_file->directory, STORE_FILE, &info, 0);
    const int64_t growth = db_run(db, "PRAGMA page_count") * STORE_PAGE_SIZE - info.st_size;
    return growth > 0 ? growth : 0;
}

void space_prepare_write(store_db *db)
{
    const int directory = db->lock_file->directory;
    const space_usage usage = space_measure(directory);
    const int64_t unit = get_unit(usage);
    const int64_t full_reserve = RESERVE_UNITS * unit;
    const int64_t missing_bytes =
        usage.reserve_bytes < full_reserve ? full_reserve - usage.reserve_bytes : 0;
    db->free_bytes = usage.available_bytes - unit -
                     (usage.available_bytes < AMPLE_BYTES ? get_pending_growth(db) : 0);
    db->spare_bytes = db->free_bytes - missing_bytes;
    release_reserve(directory, usage, -db->free_bytes);
    if (missing_bytes > 0 && db->spare_bytes > 0 && !restore_reserve(directory, usage))
        db->spare_bytes = 0;
    db->history_bytes = db->spare_bytes - get_warning_bytes(usage) - CHECKPOINT_UNITS * unit;
    db->is_space_low = db->spare_bytes < CHECKPOINT_UNITS * unit;
    db->write_limit_bytes = (size_t)(db->is_space_low ? unit : db->spare_bytes) / WRITE_SHARE;
    const size_t checkpoint_bytes =
        qb_min((size_t)(CHECKPOINT_UNITS * unit), db->write_limit_bytes);
    sqlite3_wal_autocheckpoint(db->handle, (int)(checkpoint_bytes / STORE_PAGE_SIZE));
}

qbr_status space_check_admission(store_db *db, size_t new_bytes, qbr_error *error)
{
    /* The messages are written to the log, and then to the database file. */
    const int64_t required_bytes = 2 * (int64_t)new_bytes;
    if (new_bytes == 0 || db->spare_bytes > required_bytes) {
        db->spare_bytes -= required_bytes;
        return QBR_OK;
    }
    (void)qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_QUEUE_FULL,
                     "the disk of the node at \"%s\" is full: %zu bytes of new messages do not fit "
                     "beside the space that is reserved for draining",
                     db->lock_file->directory_path, new_bytes);
    qb_error_set_hint(error, "no data was lost; receive or purge messages, or free disk space");
    return QBR_TRANSIENT;
}

#include "store/engine/lock_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* Offsets of the byte-range locks. Each run has two: one for its owner, then one for recovery. */
enum {
    WRITE_BYTE = 1,
    FIRST_RUN_BYTE = 16
};

qbr_status lock_file_fail(const store_lock_file *lock_file, const char *action, qbr_error *error)
{
    return qb_fail_as(error, QBR_FAILED, store_get_errno_cause(errno),
                      "cannot %s the lock file \"%s/" LOCK_FILE_NAME "\": %s", action,
                      lock_file->directory_path, strerror(errno));
}

static bool set_lock(int file, int command, short type, off_t byte)
{
    struct flock range = {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
    while (fcntl(file, command, &range) != 0)
        if (errno != EINTR)
            return false;
    return true;
}

qbr_status lock_file_open(store_lock_file *lock_file, int directory, const char *directory_path,
                          qbr_error *error)
{
    struct stat info;
    *lock_file = (store_lock_file){.directory = directory};
    snprintf(lock_file->directory_path, sizeof lock_file->directory_path, "%s", directory_path);
    lock_file->file = directory < 0
                          ? memfd_create(LOCK_FILE_NAME, MFD_CLOEXEC)
                          : openat(directory, LOCK_FILE_NAME, O_RDWR | O_CREAT | O_CLOEXEC, 0660);
    if (lock_file->file < 0 || fstat(lock_file->file, &info) != 0)
        return lock_file_fail(lock_file, "open", error);
    /* With a sparse file, a full disk would raise SIGBUS. */
    if ((size_t)info.st_size < sizeof *lock_file->page &&
        (errno = posix_fallocate(lock_file->file, 0, sizeof *lock_file->page)) != 0)
        return lock_file_fail(lock_file, "write", error);
    void *page = mmap(nullptr, sizeof *lock_file->page, PROT_READ | PROT_WRITE, MAP_SHARED,
                      lock_file->file, 0);
    if (page == MAP_FAILED)
        return lock_file_fail(lock_file, "map", error);
    lock_file->page = page;
    return QBR_OK;
}

void lock_file_close(store_lock_file *lock_file)
{
    if (lock_file->page)
        munmap(lock_file->page, sizeof *lock_file->page);
    if (lock_file->file >= 0)
        close(lock_file->file);
}

void lock_file_warn(const store_lock_file *lock_file, const char *line)
{
    if (lock_file->warn)
        lock_file->warn(lock_file->warn_context, line);
}

bool lock_file_try_lock(const store_lock_file *lock_file)
{
    return set_lock(lock_file->file, F_OFD_SETLK, F_WRLCK, WRITE_BYTE);
}

bool lock_file_is_locked_by_another(const store_lock_file *lock_file)
{
    struct flock range = {
        .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = WRITE_BYTE, .l_len = 1};
    return fcntl(lock_file->file, F_OFD_GETLK, &range) != 0 || range.l_type != F_UNLCK;
}

void lock_file_unlock(const store_lock_file *lock_file)
{
    set_lock(lock_file->file, F_OFD_SETLK, F_UNLCK, WRITE_BYTE);
}

static qbr_status check_same_file(const store_lock_file *lock_file, int file, qbr_error *error)
{
    struct stat original_stat;
    struct stat reopened_stat;
    if (file < 0 || fstat(lock_file->file, &original_stat) != 0 || fstat(file, &reopened_stat) != 0)
        return lock_file_fail(lock_file, "open", error);
    if (original_stat.st_ino != reopened_stat.st_ino)
        return qb_fail(error, QBR_FAILED,
                       "the lock file \"%s/" LOCK_FILE_NAME "\" was replaced while in use",
                       lock_file->directory_path);
    return QBR_OK;
}

qbr_status lock_file_lock_run(const store_lock_file *lock_file, uint64_t run, xa_lock_kind kind,
                              int *handle, qbr_error *error)
{
    const off_t byte = FIRST_RUN_BYTE + (off_t)run * 2;
    char path[32] = LOCK_FILE_NAME;
    if (lock_file->directory < 0)
        snprintf(path, sizeof path, "/proc/self/fd/%d", lock_file->file);
    /* A separate open file description, so that the lock also excludes this process. */
    const int file = openat(lock_file->directory, path, O_RDWR | O_CLOEXEC);
    qbr_status status = check_same_file(lock_file, file, error);
    *handle = -1;
    if (status == QBR_OK) {
        if ((kind == XA_LOCK_OWNER || set_lock(file, F_OFD_SETLKW, F_WRLCK, byte + 1)) &&
            set_lock(file, F_OFD_SETLK, F_WRLCK, byte))
            *handle = file;
        else if (errno != EAGAIN && errno != EACCES)
            status = lock_file_fail(lock_file, "lock", error);
    }
    if (*handle < 0 && file >= 0)
        close(file);
    return status;
}

qb_event *lock_file_get_receiver_event(const store_lock_file *lock_file, int64_t queue_id)
{
    return &lock_file->page->receiver_events[queue_id % LOCK_FILE_EVENT_COUNT];
}

qb_event *lock_file_get_watcher_event(const store_lock_file *lock_file, int64_t queue_id)
{
    return &lock_file->page->watcher_events[queue_id % LOCK_FILE_EVENT_COUNT];
}

/* An SQLite VFS that maintains the sidecar files which power/disk.h describes. A power loss can
 * occur before each write, and before and after each sync. "sync" fails one sync, and "disk" fails
 * the Nth write and all later ones. The store's own lock serializes writers. */
#include "power/disk.h"
#include "power/injection/fault_injection.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    FRAME_HEADER_SIZE = 24 /* In the WAL. The frame's page follows immediately. */
};

typeof(sqlite3_open_v2) WRAPPER(sqlite3_open_v2), ORIGINAL(sqlite3_open_v2);
typeof(sqlite3_close) WRAPPER(sqlite3_close), ORIGINAL(sqlite3_close);

/* Stored after the base VFS's file struct. The base methods handle every call that is not
 * overridden. */
typedef struct file_wrapper {
    sqlite3_io_methods methods;
    const sqlite3_io_methods *base_methods;
    const char *path;
} file_wrapper;

typedef struct sidecar_path {
    char text[PATH_MAX];
} sidecar_path;

static sqlite3_vfs *base_vfs;

static void abort_unless(bool condition)
{
    if (!condition) {
        perror("qbridge-system-faults");
        abort();
    }
}

static file_wrapper *get_file_wrapper(sqlite3_file *file)
{
    return (file_wrapper *)(void *)((char *)file + base_vfs->szOsFile);
}

static sidecar_path make_sidecar_path(const char *path, const char *suffix)
{
    sidecar_path result;
    snprintf(result.text, sizeof result.text, "%s%s", path, suffix);
    return result;
}

static int open_sidecar(const char *path, const char *suffix)
{
    const int sidecar_fd =
        open(make_sidecar_path(path, suffix).text, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    abort_unless(sidecar_fd >= 0);
    return sidecar_fd;
}

static int write_file(sqlite3_file *file, const void *bytes, int size, sqlite3_int64 offset)
{
    const file_wrapper *wrapper = get_file_wrapper(file);
    if (size != FRAME_HEADER_SIZE)
        fault_maybe_lose_power();
    if (fault_should_inject("stop"))
        raise(SIGSTOP);
    if (fault_should_inject("suspend"))
        raise(SIGTSTP);
    if (fault_should_inject_persistent("disk"))
        return SQLITE_FULL;
    const int dirty = open_sidecar(wrapper->path, DISK_DIRTY);
    for (off_t page = offset / DISK_PAGE; page * DISK_PAGE < offset + size; page++)
        abort_unless(pwrite(dirty, "\1", 1, page) == 1);
    close(dirty);
    return wrapper->base_methods->xWrite(file, bytes, size, offset);
}

/* Reads through SQLite's descriptor, since closing another descriptor of the file would release the
 * process's POSIX locks. */
static void write_back(sqlite3_file *file)
{
    const file_wrapper *wrapper = get_file_wrapper(file);
    const int dirty = open_sidecar(wrapper->path, DISK_DIRTY);
    const int durable = open_sidecar(wrapper->path, DISK_DURABLE);
    sqlite3_int64 size = 0;
    char is_dirty = 0;
    abort_unless(wrapper->base_methods->xFileSize(file, &size) == SQLITE_OK);
    for (off_t page = 0; page * DISK_PAGE < size && pread(dirty, &is_dirty, 1, page) == 1; page++) {
        char bytes[DISK_PAGE];
        if (!is_dirty)
            continue;
        wrapper->base_methods->xRead(file, bytes, DISK_PAGE, page * DISK_PAGE);
        abort_unless(pwrite(durable, bytes, DISK_PAGE, page * DISK_PAGE) == DISK_PAGE);
    }
    abort_unless(ftruncate(durable, size) == 0);
    close(dirty);
    close(durable);
    unlink(make_sidecar_path(wrapper->path, DISK_DELETED).text);
}

/* As on Linux, a failed sync marks its pages clean, so a later sync does not write them. */
static int sync_file(sqlite3_file *file, int flags)
{
    (void)flags;
    fault_maybe_lose_power();
    if (getenv("SYSTEM_FAULT_NO_SYNC"))
        return SQLITE_OK;
    const bool fails = fault_should_inject("sync");
    if (!fails)
        write_back(file);
    unlink(make_sidecar_path(get_file_wrapper(file)->path, DISK_DIRTY).text);
    fault_maybe_lose_power();
    errno = EIO;
    return fails ? SQLITE_IOERR_FSYNC : SQLITE_OK;
}

static int open_file(sqlite3_vfs *vfs, const char *path, sqlite3_file *file, int flags,
                     int *out_flags)
{
    (void)vfs;
    const int code = base_vfs->xOpen(base_vfs, path, file, flags, out_flags);
    if (code != SQLITE_OK || !path)
        return code;
    file_wrapper *wrapper = get_file_wrapper(file);
    *wrapper = (file_wrapper){*file->pMethods, file->pMethods, path};
    wrapper->methods.xWrite = write_file;
    wrapper->methods.xSync = sync_file;
    file->pMethods = &wrapper->methods;
    return SQLITE_OK;
}

static int delete_file(sqlite3_vfs *vfs, const char *path, int syncs_directory)
{
    (void)vfs;
    fault_maybe_lose_power();
    const int code = base_vfs->xDelete(base_vfs, path, 0);
    (void)rename(make_sidecar_path(path, DISK_DURABLE).text,
                 make_sidecar_path(path, DISK_DELETED).text);
    unlink(make_sidecar_path(path, DISK_DIRTY).text);
    if (syncs_directory)
        unlink(make_sidecar_path(path, DISK_DELETED).text);
    return code;
}

int WRAPPER(sqlite3_open_v2)(const char *path, sqlite3 **out, int flags, const char *name)
{
    static sqlite3_vfs vfs;
    *out = nullptr;
    if (!base_vfs) {
        if (!(base_vfs = sqlite3_vfs_find(name)))
            return SQLITE_NOMEM;
        vfs = *base_vfs;
        vfs.zName = "fault_injection";
        vfs.szOsFile += (int)sizeof(file_wrapper);
        vfs.xOpen = open_file;
        vfs.xDelete = delete_file;
        abort_unless(sqlite3_vfs_register(&vfs, false) == SQLITE_OK);
    }
    return ORIGINAL(sqlite3_open_v2)(path, out, flags, vfs.zName);
}

int WRAPPER(sqlite3_close)(sqlite3 *db)
{
    if (db && getenv("SYSTEM_FAULT_SHARED"))
        sqlite3_db_config(db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
    return ORIGINAL(sqlite3_close)(db);
}

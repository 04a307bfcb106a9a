#include "store/engine/directory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "store/engine/lock_file.h"

qbr_status directory_fail_no_node(const char *path, qbr_error *error)
{
    (void)qb_fail_as(error, QBR_FAILED, QBR_CAUSE_NOT_FOUND, "there is no node at \"%s\"", path);
    qb_error_set_hint(error,
                      "check --node or $QBRIDGE_NODE, or create a node with \"qbridge queue create "
                      "NAME\" or \"qbridge node init\"");
    return QBR_FAILED;
}

static bool make_directory_durably(const char *path)
{
    char parent[PATH_MAX + 3];
    if (mkdir(path, 0700) != 0)
        return errno == EEXIST;
    snprintf(parent, sizeof parent, "%s/..", path);
    const int file = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    /* The parent directory may be writable but not readable. */
    const bool synced = file < 0 || fsync(file) == 0;
    if (file >= 0)
        close(file);
    return synced;
}

static bool make_path(const char *path)
{
    char part[PATH_MAX];
    if (snprintf(part, sizeof part, "%s", path) >= (int)sizeof part) {
        errno = ENAMETOOLONG;
        return false;
    }
    for (char *slash = strchr(part + (part[0] != '\0'), '/'); slash;
         slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (access(part, F_OK) != 0 && !make_directory_durably(part))
            return false;
        *slash = '/';
    }
    return make_directory_durably(part);
}

/* The write-ahead log requires shared memory among all its processes. */
static bool is_network_file_system(int directory)
{
    static const uint32_t network_types[] = {
        NFS_SUPER_MAGIC,       SMB_SUPER_MAGIC,  0xff534d42 /* CIFS */,
        0xfe534d42 /* SMB2 */, CEPH_SUPER_MAGIC, AFS_SUPER_MAGIC,
        AFS_FS_MAGIC,          V9FS_MAGIC,       OCFS2_SUPER_MAGIC,
        0x01161970 /* GFS2 */, 0x0bd00bd0 /* Lustre */};
    struct statfs info;
    const bool has_info = fstatfs(directory, &info) == 0;
    for (size_t i = 0; i < QB_COUNT(network_types) && has_info; i++)
        if ((uint32_t)info.f_type == network_types[i])
            return true;
    return false;
}

qbr_status directory_open(int *out, const char *path, bool create, qbr_error *error)
{
    *out = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (*out < 0 && errno == ENOENT && create && make_path(path))
        *out = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (*out < 0 && (create || errno != ENOENT))
        return qb_fail_as(error, QBR_FAILED, store_get_errno_cause(errno),
                          "cannot open the node directory \"%s\": %s", path, strerror(errno));
    if (*out < 0 || !(create || directory_has_file(*out, STORE_FILE) ||
                      directory_has_file(*out, LOCK_FILE_NAME)))
        return directory_fail_no_node(path, error);
    if (is_network_file_system(*out))
        return qb_fail(error, QBR_FAILED,
                       "\"%s\" is on a network file system, which is not safe for a node", path);
    return QBR_OK;
}

bool directory_has_file(int directory, const char *file)
{
    struct stat info;
    return fstatat(directory, file, &info, 0) == 0 || errno != ENOENT;
}

qbr_status directory_add_store(int directory, const char *path, qbr_error *error)
{
    /* O_EXCL, because closing a file that SQLite has open would release this process's locks. */
    const int file = openat(directory, STORE_FILE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0660);
    if (file >= 0 ? close(file) == 0 && fsync(directory) == 0 : errno == EEXIST)
        return QBR_OK;
    return qb_fail_as(error, QBR_FAILED, store_get_errno_cause(errno),
                      "cannot create the store \"%s/" STORE_FILE "\": %s", path, strerror(errno));
}

void directory_get_fingerprint(int directory, char out[FINGERPRINT_SIZE])
{
    const char *const files[] = {STORE_FILE, LOCK_FILE_NAME};
    size_t used = 0;
    for (size_t i = 0; i < QB_COUNT(files); i++) {
        struct statx info = {0};
        statx(directory, files[i], 0, STATX_INO | STATX_BTIME, &info);
        if (!(info.stx_mask & STATX_BTIME))
            info.stx_btime = (struct statx_timestamp){0};
        used += (size_t)snprintf(out + used, FINGERPRINT_SIZE - used, "%llx:%llx.%x;", info.stx_ino,
                                 (unsigned long long)info.stx_btime.tv_sec, info.stx_btime.tv_nsec);
    }
}

int64_t directory_exchange_clock(int directory, int64_t clock)
{
    static const char prefix[] = "qbridge.clock.";
    char new_name[sizeof prefix + 20];
    struct dirent **names = nullptr;
    int64_t max_clock = 0;
    snprintf(new_name, sizeof new_name, "%s%lld", prefix, (long long)clock);
    const int count = scandirat(directory, ".", &names, nullptr, nullptr);
    for (int i = 0; i < count; i++) {
        const qb_span name = qb_span_from_text(names[i]->d_name);
        int64_t file_clock = 0;
        if (qb_span_starts_with(name, prefix) &&
            qb_span_to_int(qb_span_skip(name, sizeof prefix - 1), &file_clock)) {
            max_clock = file_clock > max_clock ? file_clock : max_clock;
            if (clock > 0)
                renameat(directory, name.data, directory, new_name);
        }
        free(names[i]);
    }
    free(names);
    if (clock > 0 && max_clock == 0)
        mknodat(directory, new_name, S_IFREG | 0660, 0);
    return max_clock;
}

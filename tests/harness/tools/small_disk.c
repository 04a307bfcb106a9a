/* Preloaded, gives the directory $SMALL_DISK a capacity of $SMALL_DISK_BYTES. */
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define CALL_NEXT(function, ...)                                                                   \
    (__extension__(typeof(function) *) dlsym(RTLD_NEXT, #function))(__VA_ARGS__)

static long long get_capacity(void)
{
    const char *text = getenv("SMALL_DISK_BYTES");
    return text ? strtoll(text, nullptr, 10) : 0;
}

/* Returns the available bytes, or -1 if @p file is not on the disk. */
static long long get_available_bytes(int file)
{
    const char *directory_path = getenv("SMALL_DISK");
    char link[32];
    char path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    if (!directory_path || readlink(link, path, sizeof path - 1) < 0 ||
        strncmp(path, directory_path, strlen(directory_path)) != 0)
        return -1;
    long long available_bytes = get_capacity();
    DIR *directory = opendir(directory_path);
    if (!directory)
        abort();
    struct stat info;
    for (const struct dirent *entry; (entry = readdir(directory)) != nullptr;)
        if (fstatat(dirfd(directory), entry->d_name, &info, 0) == 0 && S_ISREG(info.st_mode))
            available_bytes -= info.st_size;
    closedir(directory);
    return available_bytes > 0 ? available_bytes : 0;
}

static bool can_extend(int file, off_t end)
{
    struct stat info;
    if (fstat(file, &info) != 0 || end <= info.st_size)
        return true;
    const long long available_bytes = get_available_bytes(file);
    return available_bytes < 0 || end - info.st_size <= available_bytes;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved */
ssize_t pwrite64(int file, const void *bytes, size_t size, off64_t offset)
{
    if (can_extend(file, offset + (off_t)size))
        return CALL_NEXT(pwrite64, file, bytes, size, offset);
    errno = ENOSPC;
    return -1;
}

int posix_fallocate64(int file, off64_t offset, off64_t size)
{
    return can_extend(file, offset + size) ? CALL_NEXT(posix_fallocate64, file, offset, size)
                                           : ENOSPC;
}

int fstatvfs64(int file, struct statvfs64 *info)
{
    const long long available_bytes = get_available_bytes(file);
    const int result = CALL_NEXT(fstatvfs64, file, info);
    if (result == 0 && available_bytes >= 0) {
        info->f_blocks = (fsblkcnt64_t)get_capacity() / info->f_frsize;
        info->f_bavail = info->f_bfree = (fsblkcnt64_t)available_bytes / info->f_frsize;
    }
    return result;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

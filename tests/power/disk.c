#include "power/disk.h"

#include "harness/harness.h"

#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *const SYNCED_FILES[] = {"qbridge.db", "qbridge.db-wal"};
static const char *const MAPPED_FILES[] = {"qbridge.lock", "qbridge.db-shm"};

/* The path of the "qbridge.clock.*" file at the last flush. Its name contains the count of synced
 * writes. */
static char flushed_clock_path[256];

static bool load_file(const char *path, qb_buffer *out)
{
    struct stat info;
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    out->size = 0;
    if (file < 0)
        return false;
    assert_int_equal(fstat(file, &info), 0);
    const size_t size = (size_t)info.st_size;
    assert_int_equal(read(file, qb_buffer_reserve(out, size), size), size);
    out->size = size;
    close(file);
    return true;
}

/* Overwrites @p path in place, since a node identifies its files by their inodes. */
static void save_file(const char *path, const qb_buffer *bytes)
{
    const int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    assert_int_equal(write(file, qb_buffer_get_span(bytes).data, bytes->size), bytes->size);
    assert_int_equal(ftruncate(file, (off_t)bytes->size), 0);
    close(file);
}

static void flush_file(const char *path)
{
    qb_buffer bytes = {0};
    unlink(format_string("%s" DISK_DIRTY, path));
    unlink(format_string("%s" DISK_DELETED, path));
    if (load_file(path, &bytes))
        save_file(format_string("%s" DISK_DURABLE, path), &bytes);
    else
        unlink(format_string("%s" DISK_DURABLE, path));
    qb_buffer_free(&bytes);
}

/* Returns the path of the "qbridge.clock.*" file of @p node, or "" if there is none. */
static const char *find_clock_file(const char *node)
{
    glob_t found;
    const bool exists = glob(format_string("%s/qbridge.clock.*", node), 0, nullptr, &found) == 0;
    const char *path = format_string("%s", exists ? found.gl_pathv[0] : "");
    globfree(&found);
    return path;
}

void disk_flush(const char *node)
{
    for (size_t i = 0; i < QB_COUNT(SYNCED_FILES); i++)
        flush_file(format_string("%s/%s", node, SYNCED_FILES[i]));
    for (size_t i = 0; i < QB_COUNT(MAPPED_FILES); i++)
        flush_file(format_string("%s/%s", node, MAPPED_FILES[i]));
    snprintf(flushed_clock_path, sizeof flushed_clock_path, "%s", find_clock_file(node));
}

static uint32_t choose_random(uint64_t *seed, uint32_t choice_count)
{
    return *seed == DISK_DROP_ALL ? 0 : random_below(seed, choice_count);
}

/* Copies a random part of @p cached to @p disk: nothing, all, a prefix, all but a few sectors, or
 * about half of the sectors. */
static void write_random_sectors(qb_buffer *disk, const qb_buffer *cached, uint64_t *seed)
{
    const uint32_t mode = choose_random(seed, 5);
    if (mode == 0)
        return;
    const size_t end = mode == 2 ? choose_random(seed, (uint32_t)cached->size + 1) : cached->size;
    if (disk->size < cached->size) {
        char *extension = qb_buffer_reserve(disk, cached->size - disk->size);
        assert_non_null(extension);
        memset(extension, 0, cached->size - disk->size);
        disk->size = cached->size;
    } else if (choose_random(seed, 2)) {
        disk->size = cached->size;
    }
    for (size_t offset = 0; offset < end && disk->data; offset += DISK_SECTOR) {
        size_t size = qb_min(DISK_SECTOR, end - offset);
        if (mode > 2 && choose_random(seed, mode == 3 ? 64 : 2) == 0)
            size = choose_random(seed, 2) ? 0 : choose_random(seed, (uint32_t)size);
        memcpy(disk->data + offset, qb_buffer_get_span(cached).data + offset, size);
    }
}

static void crash_synced_file(const char *path, uint64_t *seed)
{
    qb_buffer cached = {0};
    qb_buffer disk = {0};
    const bool exists = load_file(path, &cached);
    if (load_file(format_string("%s" DISK_DELETED, path), &disk) && choose_random(seed, 2) == 0) {
        save_file(path, &disk);
    } else if (exists) {
        load_file(format_string("%s" DISK_DURABLE, path), &disk);
        write_random_sectors(&disk, &cached, seed);
        save_file(path, &disk);
    }
    qb_buffer_free(&cached);
    qb_buffer_free(&disk);
}

/* The kernel writes back a mapped page at any time, so the page can be newer or older than the
 * store. */
static void crash_mapped_file(const char *path, uint64_t *seed)
{
    qb_buffer cached = {0};
    qb_buffer disk = {0};
    if (load_file(path, &cached)) {
        if (choose_random(seed, 4) < 3)
            load_file(format_string("%s" DISK_DURABLE, path), &disk);
        const uint32_t mode = choose_random(seed, 3);
        if (mode == 1)
            write_random_sectors(&disk, &cached, seed);
        save_file(path, mode == 2 ? &cached : &disk);
    }
    qb_buffer_free(&cached);
    qb_buffer_free(&disk);
}

void disk_simulate_power_loss(const char *node, uint64_t seed)
{
    for (size_t i = 0; i < QB_COUNT(SYNCED_FILES); i++)
        crash_synced_file(format_string("%s/%s", node, SYNCED_FILES[i]), &seed);
    for (size_t i = 0; i < QB_COUNT(MAPPED_FILES); i++)
        crash_mapped_file(format_string("%s/%s", node, MAPPED_FILES[i]), &seed);
    if (choose_random(&seed, 2) == 0 && flushed_clock_path[0])
        assert_int_equal(rename(find_clock_file(node), flushed_clock_path), 0);
}

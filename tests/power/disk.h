/* A simulated disk that can lose power.
 *
 * A node's files represent the kernel's page cache. For each file that SQLite writes,
 * qbridge-system-faults records what has reached the disk in sidecar files, which outlive any one
 * process, as the page cache does. */
#ifndef TESTS_POWER_DISK_H
#define TESTS_POWER_DISK_H

#include <stdint.h>

/* The suffixes of the sidecar files. */
#define DISK_DURABLE ".durable" /* The file as stored on the disk. */
#define DISK_DIRTY ".dirty"     /* A byte for each page: 1 if the next sync will write the page. */
#define DISK_DELETED ".deleted" /* An earlier file of that name, whose deletion is not synced. */

enum {
    DISK_PAGE = 4096,
    DISK_SECTOR = 512,
    DISK_DROP_ALL = 0 /* The seed that discards every unsynced write. */
};

/** Marks all files of @p node as durable. No process may have the node open. */
void disk_flush(const char *node);

/** Simulates a power loss on @p node, which no process may have open. @p seed selects whether each
 * unsynced sector is old, new or torn, and whether each file that is never synced is old, new or
 * blank. */
void disk_simulate_power_loss(const char *node, uint64_t seed);

#endif

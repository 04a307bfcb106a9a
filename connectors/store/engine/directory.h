/* A node's directory. */
#ifndef QB_STORE_ENGINE_DIRECTORY_H
#define QB_STORE_ENGINE_DIRECTORY_H

#include "base/error.h"

#include <stdint.h>

#define STORE_FILE "qbridge.db"

enum {
    FINGERPRINT_SIZE = 128
};

/** Opens the node directory @p path. With @p create, durably creates the directory and its
 * parents. */
qbr_status directory_open(int *out, const char *path, bool create, qbr_error *error);

bool directory_has_file(int directory, const char *file);

/** Creates an empty STORE_FILE that other users cannot read, unless the file exists. */
qbr_status directory_add_store(int directory, const char *path, qbr_error *error);

/** Computes a fingerprint of the store file and the lock file that survives a rename and differs
 * for a copy. */
void directory_get_fingerprint(int directory, char out[FINGERPRINT_SIZE]);

/** The store's clock is also recorded in the name of an empty file, the clock file. Copying a
 * backup over a node restores every file's contents, but does not remove a newer name.
 *
 * Returns the highest clock in such a name. If @p clock is above 0, then replaces all such names
 * with the one for @p clock. */
int64_t directory_exchange_clock(int directory, int64_t clock);

qbr_status directory_fail_no_node(const char *path, qbr_error *error);

#endif

/* A sync of table "t" to queue "q" from PostgreSQL's write-ahead log. */
#ifndef TESTS_WAL_H
#define TESTS_WAL_H

#include "harness/sync.h"

#define WAL_SYNC "qbridge sync --capture wal --db \"$DB\" --to q --table "
#define WAL_SLOT "pg_replication_slots WHERE starts_with(slot_name, 'qbridge_wal_')"

/** A cmocka setup: setup_node(), and a new database on a server with wal_level = logical. */
int setup_logical_postgres(void **state);

/** Like setup_logical_postgres(), and syncs "t", which has an id and a note, with rows 1 and 2.
 * They have been applied to "copy". */
int setup_wal_sync(void **state);

/** Like expect_replica() for "t", and asserts that the sync's warnings contain @p warning. */
void expect_warning_and_replica(const char *warning, const char *operations);

/** Starts a sync of "t" with --follow and @p options, whose standard error goes to the file "log",
 * and waits until that reads the stream. */
pid_t start_wal_follower(const char *options);

void stop_wal_follower(pid_t job);

/** A shell command that runs @p action of tests/harness/standby for the current server. */
const char *get_standby_command(const char *action);

const char *get_publication_name(void);

#endif

/* Syncing a table to queue "q", and comparing that table with the table "copy" that its changes
 * reach. */
#ifndef TESTS_SYNC_H
#define TESTS_SYNC_H

#include "harness/database.h"

#define SYNC "qbridge sync --db \"$DB\" --to q --table "
#define APPLY "qbridge take --apply --db \"$DB\" --from q "
#define BACK_UP_NODE "$UNSANITIZED node backup backup"
#define RESTORE_NODE "rm -r \"$QBRIDGE_NODE\" && mv backup \"$QBRIDGE_NODE\" && qbridge node adopt"

/** SQL that creates the trigger function @p name. */
#define PLPGSQL_TRIGGER(name, body)                                                                \
    "CREATE FUNCTION " name "() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN " body " END $$;"

/** Uses a new database with the empty tables "t" and "copy", which have @p columns, and empties
 * "q". */
void use_sync_database(server_kind server, client_kind client, const char *columns);

/** The op and the key's id of each change in "q", such as "c1 u1 t". */
const char *peek_operations(void);

/** Syncs @p table, asserts that peek_operations() returns @p operations unless @p operations is
 * nullptr, applies the changes to "copy", and asserts that the two tables are equal. */
void expect_replica(const char *table, const char *operations);

/** Uses a new PostgreSQL database with the first release's sync of table "item" to "q". Its changes
 * have been sent and applied to "copy". */
void use_released_sync(void);

/** The name of the only change log in the database. */
const char *get_log_name(void);

#endif

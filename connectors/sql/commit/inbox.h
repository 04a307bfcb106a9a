/* A database's inbox, shared by all the jobs that write to its tables. See dedup.h. */
#ifndef QB_SQL_COMMIT_INBOX_H
#define QB_SQL_COMMIT_INBOX_H

#include "core/dedup.h"
#include "sql/core/session.h"
#include "tm/tx.h"

/** Must be zero-initialized. */
typedef struct sql_inbox {
    const char *table; /* Quoted. Valid until the session that opened the inbox is closed. */
    qb_inbox_key scope;
    /* Pruning cycles through the key space, one slice at a time. */
    int64_t prune_at; /* In qb_monotonic_ms(). */
    uint64_t cursor;
    uint64_t remaining_width; /* Of the key space, in this cycle. */
    uint64_t slice_width;
} sql_inbox;

/** Finds or creates the inbox in @p schema, which may be nullptr, for the keys of
 * @p destination. */
qbr_status sql_inbox_open(sql_inbox *inbox, sql_session *session, const char *schema,
                          const char *destination, qbr_error *error);

/** Deletes some of the expired keys, if that is due. Calls must not overlap, and @p session must
 * have no transaction. */
qbr_status sql_inbox_prune(sql_inbox *inbox, sql_session *session, qbr_error *error);

/** Marks the items of @p batch that the inbox has as duplicates, and adds the others to the inbox
 * in @p tx. @p session is that of the batch's worker. */
qbr_status sql_inbox_deduplicate(sql_inbox *inbox, sql_session *session, xa_tx *tx, qb_batch *batch,
                                 qbr_error *error);

#endif

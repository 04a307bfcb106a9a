/* Entries record the state of a pack's messages: ready, delayed, or held by a branch. These
 * functions run inside a write, and keep each queue's `depth` and `bytes` accurate. */
#ifndef QB_STORE_QUEUE_ENTRY_H
#define QB_STORE_QUEUE_ENTRY_H

#include "base/vector.h"
#include "store/queue/counters.h"
#include "store/queue/history.h"

enum {
    ENTRY_READY = 0
};

typedef QB_VECTOR(store_entry) store_entry_vector;

/** The index of the first column after those of "SELECT entry.*". */
enum {
    ENTRY_COLUMNS = 14
};

/** The SQL for the checksum of an entry with the given values of the columns that can change. */
#define ENTRY_CHECKSUM_OF(holder, credit, mask, bytes, incoming)                                   \
    "checksum(" holder ", queue, rank, pack, " credit ", " mask ", whole, " bytes                  \
    ", arrived, due, expires, " incoming ")"
#define ENTRY_CHECKSUM ENTRY_CHECKSUM_OF("holder", "credit", "mask", "bytes", "incoming")

store_entry entry_from_row(sqlite3_stmt *statement);

bool entry_is_intact(const store_db *db, const store_entry *entry);

/** Steps @p statement, which selects whole entries. Returns false at the end, or if the entry is
 * damaged, which sets the error and the damage of @p db. */
bool entry_fetch(store_db *db, sqlite3_stmt *statement, store_entry *out);

static inline int64_t entry_count_messages(const store_entry *entry)
{
    return __builtin_popcountll((uint64_t)entry->mask);
}

/** Stores @p entry, which belongs to a new pack. */
void entry_insert(store_db *db, const store_entry *entry);

/** Moves the messages in `to->mask`, of `to->bytes` bytes, from one stored entry to another. */
void entry_split(store_db *db, const store_entry *from, const store_entry *to);

/** Returns the `owner_id` for unclaimed messages that become ready at @p due. */
int64_t entry_get_unclaimed_owner_id(const store_db *db, int64_t due);

/** Deletes the messages in `entry->mask`, of `entry->bytes` bytes, from their queue. */
void entry_remove(store_db *db, const store_entry *entry, const qb_exit *exit);

/** Commits or rolls back all entries of the branch @p owner_id. */
void entries_resolve(store_db *db, int64_t owner_id, bool commit);

/** Records that the messages of @p entry become dead letters if its prepared branch commits. */
void entry_mark_rejected(store_db *db, const store_entry *entry);

/** Iterates over the messages of an entry. */
typedef struct entry_reader {
    store_entry entry;
    stored_pack pack;
    pack_reader cursor;
} entry_reader;

/** Reads the pack of @p entry. Close @p reader before another pack is read. */
void entry_open_reader(store_db *db, const store_entry *entry, entry_reader *reader);

/** Sets `reader->cursor` to the next message. Returns false at the end, or if the pack is damaged,
 * which sets the error and the damage of @p db. */
bool entry_read_next(store_db *db, entry_reader *reader);

static inline void entry_close_reader(const entry_reader *reader)
{
    pack_close(&reader->pack);
}

#endif

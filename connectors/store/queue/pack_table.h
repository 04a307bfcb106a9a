/* The stored packs, and which of their messages have been removed. */
#ifndef QB_STORE_QUEUE_PACK_TABLE_H
#define QB_STORE_QUEUE_PACK_TABLE_H

#include "message/pack.h"
#include "store/engine/db.h"

/** A row of the pack table. */
typedef struct stored_pack {
    int64_t id, omitted_mask, queue;
    qb_span data;
    bool is_intact;
    sqlite3_stmt *statement; /* Owns `data`. */
} stored_pack;

void pack_insert(store_db *db, const stored_pack *pack);

/** Stores @p data once, for the packs from @p first_id to @p last_id. Insert each of those with
 * pack_insert_shared(). */
void pack_insert_shared_data(store_db *db, int64_t first_id, int64_t last_id, qb_span data);
void pack_insert_shared(store_db *db, const stored_pack *pack);

/** Reads and verifies pack @p id. Its data is empty if the pack is missing. A corrupt page sets the
 * error of @p db. Call pack_close() before the next call. */
stored_pack pack_open(store_db *db, int64_t id);
void pack_close(const stored_pack *pack);

/** Iterates over the messages in a pack's data, whether or not the data is intact. */
typedef struct pack_reader {
    qb_span remaining;
    int64_t omitted_mask;
    int bit; /* The bit index of `message` in the pack. */
    qb_message message;
} pack_reader;

pack_reader pack_make_reader(const stored_pack *pack);

/** Returns false at the end, or if the data is malformed. */
bool pack_read_next(pack_reader *reader);

/** Zeroed bytes in a damaged pack parse as empty messages, whose id is 0. */
static inline bool pack_is_at_zeroed_data(const pack_reader *reader)
{
    return memcmp(&reader->message.id, &(qb_id){0}, sizeof(qb_id)) == 0;
}

/** Returns the mask of the messages that were removed from pack @p id, or 0 if the record of them
 * is damaged. */
int64_t pack_get_spent_mask(store_db *db, int64_t id);

/** Returns @p pack without the messages in @p spent_mask, with its data in @p writer. */
stored_pack pack_omit_messages(store_db *db, const stored_pack *pack, int64_t spent_mask,
                               pack_writer *writer);

/** Inside a write, stores pack @p id again with a checksum and without its removed messages, unless
 * the pack is damaged. */
void pack_compact(store_db *db, int64_t id);

/** Inside a write, records that the messages of @p entry are in no entry any more. A pack is
 * deleted with its last message. */
void pack_release_messages(store_db *db, const store_entry *entry);

#endif

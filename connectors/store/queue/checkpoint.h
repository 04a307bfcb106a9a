/* The state of a reader of an external stream, which commits together with its messages. */
#ifndef QB_STORE_QUEUE_CHECKPOINT_H
#define QB_STORE_QUEUE_CHECKPOINT_H

#include "base/buffer.h"
#include "store/engine/transaction.h"

/** Changes to the named parts of the state of `stream`. They are written only if the stream still
 * has `previous_version`, so an update cannot overtake an earlier update that has failed. */
typedef struct store_checkpoint {
    const char *stream;
    int64_t previous_version; /* 0 if the stream has no state. */
    int64_t version;          /* The new version, or 0 for `previous_version` + 1. */
    qb_buffer parts;
} store_checkpoint;

/** Sets the part @p name to @p data, or deletes the part if @p data is empty. Every update must set
 * the part with the empty name, which has the stream's version. */
void store_checkpoint_set_part(store_checkpoint *checkpoint, const char *name, qb_span data);

/** Replaces the changes of @p checkpoint with one that sets the part with the empty name to
 * @p data, which is freed. */
void store_checkpoint_set_only_part(store_checkpoint *checkpoint, qb_buffer *data);

/** Inside a write, applies @p checkpoint. */
qbr_status store_checkpoint_apply(store_db *db, const store_checkpoint *checkpoint,
                                  qbr_error *error);

/** Applies @p checkpoint in a synced write of its own. */
qbr_status store_checkpoint_commit(qb_store *store, store_checkpoint *checkpoint, qbr_error *error);

/** Sets the only part of @p stream to @p data, which is freed, whatever its version. Empty @p data
 * deletes the stream. The write is durable with the store's next synced one. */
qbr_status store_checkpoint_overwrite(qb_store *store, const char *stream, qb_buffer *data,
                                      qbr_error *error);

/** Receives a part. @p data is "no value" if the part is damaged. Must not use the store. */
typedef void store_checkpoint_fn(void *context, const char *name, qb_span data);

/** Passes each part of @p stream to @p on_part, and sets @p version. */
qbr_status store_checkpoint_read(qb_store *store, const char *stream, int64_t *version,
                                 store_checkpoint_fn *on_part, void *context, qbr_error *error);

/** Takes an advisory lock on @p stream, which closing @p file releases. Sets @p file to -1 if the
 * lock has another holder. */
qbr_status store_checkpoint_try_lock(qb_store *store, const char *stream, int *file,
                                     qbr_error *error);

/** Deletes every part of @p stream. */
qbr_status store_checkpoint_delete(qb_store *store, const char *stream, qbr_error *error);

/** Reports that @p subject is stored in @p format, which is newer than @p supported_format. */
qbr_status store_checkpoint_fail_format(const char *subject, uint64_t format, int supported_format,
                                        qbr_error *error);

#endif

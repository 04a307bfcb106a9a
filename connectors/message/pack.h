/* Packs: sequences of messages stored as one blob, so that the store needs one b-tree operation per
 * few dozen messages rather than one per message. Nodes also exchange packs. docs/store.md has the
 * layout. */
#ifndef QB_MESSAGE_PACK_H
#define QB_MESSAGE_PACK_H

#include "base/vector.h"
#include "message/message.h"

enum {
    PACK_MAX_MESSAGES = 63, /* The bits of a positive mask. */
    PACK_FULL_BYTES = 32 << 10
};

/** A pack that is not stored yet. The attributes that its messages share are stored in its
 * entry. */
typedef struct qb_pending_pack {
    int64_t queue;
    int64_t due_at;
    int64_t expires_at;
    int32_t attempts;
    uint8_t priority;
    unsigned count;
    size_t bytes;  /* The sum of qb_message_get_size(). */
    size_t offset; /* Into the writer's `data`. */
    size_t size;
    bool has_groups;
    size_t first_share; /* If `queue` is a topic, the pack has these of the writer's `shares`. */
    size_t share_count;
} qb_pending_pack;

/** The messages of a pending pack that one subscriber of a topic gets. */
typedef struct qb_pack_share {
    int64_t queue;
    int64_t mask;
    size_t bytes;
} qb_pack_share;

enum {
    PACK_LABEL_COUNT = 4
};

/** Serializes messages into pending packs, for any number of queues. Must be zero-initialized. */
typedef struct pack_writer {
    qb_buffer data;
    QB_VECTOR(qb_pending_pack) pending_packs;
    QB_VECTOR(qb_pack_share) shares;
    /* Writes a group as the first header, as version 1 of the peer protocol requires. */
    bool is_for_peer;
    /* The previous message's time and labels. The next message omits those that are equal. */
    int64_t sent_at;
    struct {
        size_t offset, size;
    } labels[PACK_LABEL_COUNT];
} pack_writer;

void pack_writer_add(pack_writer *writer, int64_t queue, const qb_message *message);

/** Also gives the last added @p message, which was added for a topic, to @p subscriber. */
void pack_writer_share(pack_writer *writer, int64_t subscriber, const qb_message *message);

bool pack_writer_has_failed(const pack_writer *writer);
void pack_writer_clear(pack_writer *writer);
void pack_writer_free(pack_writer *writer);

/** Reads the next message of a pack into @p message, which holds the previous message or zeros.
 * Returns false if @p remaining is corrupt. */
bool pack_read(qb_span *remaining, qb_message *message);

#endif

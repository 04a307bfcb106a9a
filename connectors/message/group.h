/* A message's group: its ids in the store, and its form on a wire that has only headers. */
#ifndef QB_MESSAGE_GROUP_H
#define QB_MESSAGE_GROUP_H

#include "message/message.h"

/** Carries the group to a peer or a broker. */
#define QB_GROUP_HEADER "qbridge-group"

/** Has the key of a Kafka record, if the group cannot. */
#define QB_RECORD_KEY_HEADER "kafka-key"

/** A second group, with which a change keeps order too: its old key's, or its whole table's. */
#define QB_PREVIOUS_GROUP_HEADER "previous-group"

/** In the group of a change, separates the table from the key. */
#define QB_GROUP_KEY_SEPARATOR ":"

/** Positive hashes of a message's two groups, or 0. Groups with equal ids only wait for each
 * other. The ids are stored, so they must never change. */
typedef struct qb_group_ids {
    int64_t current, previous;
} qb_group_ids;

qb_group_ids qb_message_get_group_ids(const qb_message *message);

/* The ids of one table's changes differ only in these bits. */
constexpr int64_t QB_GROUP_KEY_MASK = ((int64_t)1 << 46) - 1;
constexpr int64_t QB_GROUP_OF_CHANGE = (int64_t)1 << 62;

static inline bool qb_group_is_of_change(int64_t id)
{
    return (id & QB_GROUP_OF_CHANGE) != 0;
}

/** Returns the id of a truncation of the same table, which keeps order with all its changes. */
static inline int64_t qb_group_get_truncation_id(int64_t id)
{
    return id & ~QB_GROUP_KEY_MASK;
}

/** Returns an id that no message has, which stands for any change of the same table. */
static inline int64_t qb_group_get_table_id(int64_t id)
{
    return qb_group_get_truncation_id(id) | 1;
}

/** Copies @p text as a group. If @p text is too long or is not text, a hash replaces its end. */
qb_span qb_group_copy_to_arena(qb_span text, qb_arena *arena);

/** If the first header of @p message is QB_GROUP_HEADER, makes its value the group. */
void qb_message_extract_group(qb_message *message);

#endif

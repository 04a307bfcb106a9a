#include "message/group.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/utf8.h"
#include "message/change.h"

/* A database may compare keys without regard to letter case, so their ids do too. */
static int64_t hash_key(qb_span key)
{
    char folded[QB_LABEL_LIMIT];
    const size_t size = qb_min(key.size, sizeof folded);
    for (size_t i = 0; i < size; i++)
        folded[i] = (char)(key.data[i] | 0x20);
    return (int64_t)(qb_span_hash((qb_span){folded, size}, 0) & QB_GROUP_KEY_MASK) | 2;
}

static int64_t compute_id(qb_span group, const qb_message *message)
{
    static const char key_start[] = QB_GROUP_KEY_SEPARATOR "{";
    if (group.size == 0)
        return 0;
    if (!qb_is_change(message))
        return (int64_t)(qb_span_hash(group, 0) >> 2 | 1);
    const char *key = memmem(group.data, group.size, key_start, sizeof key_start - 1);
    const qb_span table = {group.data, key ? (size_t)(key - group.data) : group.size};
    const int64_t truncation_id =
        qb_group_get_truncation_id((int64_t)(qb_span_hash(table, 0) >> 2) | QB_GROUP_OF_CHANGE);
    return key ? truncation_id | hash_key(qb_span_skip(group, table.size)) : truncation_id;
}

qb_group_ids qb_message_get_group_ids(const qb_message *message)
{
    if (message->group.size == 0)
        return (qb_group_ids){0};
    const qb_span previous =
        qb_is_change(message)
            ? qb_headers_find(message->headers, qb_span_from_text(QB_PREVIOUS_GROUP_HEADER))
            : (qb_span){0};
    return (qb_group_ids){compute_id(message->group, message), compute_id(previous, message)};
}

qb_span qb_group_copy_to_arena(qb_span text, qb_arena *arena)
{
    char hash[18];
    if (text.size <= QB_LABEL_LIMIT && qb_utf8_is_text(text))
        return qb_arena_copy(arena, text);
    snprintf(hash, sizeof hash, "#%016" PRIx64, qb_span_hash(text, 0));
    qb_span prefix = {text.data, strnlen(text.data, qb_min(text.size, QB_LABEL_LIMIT / 2))};
    while (!qb_utf8_is_valid(prefix))
        prefix.size--;
    return qb_arena_join(arena, prefix, qb_span_from_text(hash));
}

void qb_message_extract_group(qb_message *message)
{
    qb_span remaining = message->headers;
    qb_span name;
    qb_span value;
    if (qb_headers_next(&remaining, &name, &value) && qb_span_equal_text(name, QB_GROUP_HEADER)) {
        message->group = value;
        message->headers = remaining;
    }
}

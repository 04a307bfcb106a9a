#include "core/dedup.h"

#include <stdlib.h>
#include <uuid/uuid.h>

enum {

    MAX_SERIES_GAP = 8 /* Within a range. Gaps occur when consumers share a queue. */
};

qb_inbox_key qb_inbox_make_scope(qb_span name)
{
    static const uuid_t uuid_namespace = {0};
    uuid_t hash;
    uint64_t halves[2] = {0};
    uuid_generate_sha1(hash, uuid_namespace, name.data, name.size);
    for (size_t i = 0; i < sizeof hash; i++)
        halves[i / 8] = halves[i / 8] << 8 | hash[i];
    return (qb_inbox_key){(int64_t)(halves[0] >> 1) & ~QB_INBOX_ORDINAL_MASK,
                          (int64_t)(halves[1] >> 1) & ~1};
}

static int compare_keys(const void *left, const void *right)
{
    const qb_inbox_key *a = left;
    const qb_inbox_key *b = right;
    return a->series != b->series ? (a->series > b->series) - (a->series < b->series)
                                  : (a->digest > b->digest) - (a->digest < b->digest);
}

static int compare_entries(const void *left, const void *right)
{
    const qb_inbox_entry *a = left;
    const qb_inbox_entry *b = right;
    const int order = compare_keys(&a->key, &b->key);
    return order != 0 ? order : (a->item > b->item) - (a->item < b->item);
}

void qb_inbox_set_legacy_key(qb_item *item, qb_inbox_key key, qb_arena *arena)
{
    qb_inbox_key *copy = key.digest != 0 ? qb_arena_alloc_array(arena, 1, sizeof *copy) : nullptr;
    if (!copy)
        return;
    *copy = key;
    item->legacy_key = copy;
}

qb_inbox_key qb_inbox_get_legacy_key(const qb_item *item)
{
    return item->legacy_key ? *item->legacy_key : (qb_inbox_key){0};
}

static void remove_duplicates(qb_inbox_list *list, bool keep_legacy_keys)
{
    size_t retained_count = 0;
    for (size_t i = 0; i < list->count; i++) {
        const qb_inbox_entry entry = list->entries[i];
        if (entry.item->skip_reason != QB_SKIP_DUPLICATE && (keep_legacy_keys || !entry.is_legacy))
            list->entries[retained_count++] = entry;
    }
    list->count = retained_count;
}

void qb_inbox_filter_new(qb_inbox_list *list)
{
    remove_duplicates(list, false);
}

qbr_status qb_inbox_list_batch(qb_inbox_list *out, qb_batch *batch, qb_inbox_key scope,
                               qbr_error *error)
{
    qb_inbox_entry *entries =
        qb_arena_alloc_array(&batch->arena, 2 * qb_batch_get_count(batch), sizeof *entries);
    *out = (qb_inbox_list){entries, 0};
    if (!entries)
        return qb_fail_memory(error);
    for (size_t i = 0; i < qb_batch_get_count(batch); i++) {
        qb_item *item = qb_batch_get_item(batch, i);
        const qb_inbox_key legacy_key = qb_inbox_get_legacy_key(item);
        if (item->key.digest != 0)
            entries[out->count++] =
                (qb_inbox_entry){qb_inbox_apply_scope(scope, item->key), item, false};
        if (legacy_key.digest != 0)
            entries[out->count++] =
                (qb_inbox_entry){qb_inbox_apply_scope(scope, legacy_key), item, true};
    }
    qsort(entries, out->count, sizeof *entries, compare_entries);
    for (size_t i = 1; i < out->count; i++)
        if (qb_inbox_key_equal(entries[i].key, entries[i - 1].key))
            qb_item_skip(entries[i].item, QB_SKIP_DUPLICATE);
    remove_duplicates(out, true);
    return QBR_OK;
}

size_t qb_inbox_find_range_end(const qb_inbox_list *list, size_t from)
{
    size_t end = from + 1;
    while (end < list->count &&
           list->entries[end].key.series - list->entries[end - 1].key.series <= MAX_SERIES_GAP)
        end++;
    return end;
}

bool qb_inbox_mark_duplicate(const qb_inbox_list *list, qb_inbox_key key)
{
    const qb_inbox_entry *entry =
        bsearch(&key, list->entries, list->count, sizeof *entry, compare_keys);
    if (entry)
        qb_item_skip(entry->item, QB_SKIP_DUPLICATE);
    return entry != nullptr;
}

qbr_status qb_inbox_fail_conflict(qbr_error *error)
{
    return qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_EXISTS,
                      "another transaction has a copy of the same message");
}

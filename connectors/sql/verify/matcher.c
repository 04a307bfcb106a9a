#include "sql/verify/matcher.h"

enum {
    MIN_BUCKET_COUNT = 1024,
    RECORDS_PER_READ = 256,
    /* Beyond this, a partition that does not fit has copies of one record, which no hash splits. */
    MAX_LEVEL = 4
};

typedef struct verify_entry {
    struct verify_entry *next_in_bucket;
    struct verify_entry *older, *newer;
    size_t size;
    char bytes[];
} verify_entry;

static qb_span get_record(const verify_entry *entry)
{
    return (qb_span){entry->bytes, entry->size};
}

static verify_digest get_key(qb_span record)
{
    return verify_record_get_digests(record).key;
}

static qbr_status append_cells(sql_spool *spool, const qb_span *cells, size_t count,
                               qbr_error *error)
{
    if (!spool->file && sql_spool_start(spool, false, error) != QBR_OK)
        return error->status;
    sql_spool_add(spool, cells, count);
    return QBR_OK;
}

/* @p counterpart is empty if the other side has no row. */
static qbr_status add_difference(const verify_matcher *matcher, qb_span record, qb_span counterpart,
                                 qbr_error *error)
{
    qb_span records[VERIFY_SIDE_COUNT] = {counterpart, counterpart};
    records[verify_record_get_side(record)] = record;
    return append_cells(matcher->differences, records, VERIFY_SIDE_COUNT, error);
}

static verify_entry **get_bucket(const verify_matcher *matcher, verify_digest key)
{
    return &matcher->buckets[key.low & (matcher->bucket_count - 1)];
}

static void link_to_bucket(const verify_matcher *matcher, verify_entry *entry)
{
    verify_entry **bucket = get_bucket(matcher, get_key(get_record(entry)));
    entry->next_in_bucket = *bucket;
    *bucket = entry;
}

static bool grow_buckets(verify_matcher *matcher)
{
    const size_t count = qb_max(MIN_BUCKET_COUNT, 2 * matcher->bucket_count);
    verify_entry **buckets = calloc(count, sizeof(verify_entry *));
    if (!buckets)
        return false;
    free(matcher->buckets);
    matcher->buckets = buckets;
    matcher->bucket_count = count;
    for (verify_entry *entry = matcher->oldest; entry; entry = entry->newer)
        link_to_bucket(matcher, entry);
    return true;
}

static void clear_entries(verify_matcher *matcher)
{
    while (matcher->oldest) {
        verify_entry *entry = matcher->oldest;
        matcher->oldest = entry->newer;
        free(entry);
    }
    free(matcher->buckets);
    matcher->buckets = nullptr;
    matcher->newest = nullptr;
    matcher->bucket_count = matcher->byte_count = 0;
    memset(matcher->unmatched_counts, 0, sizeof matcher->unmatched_counts);
}

/* Moves every entry to its partition, or without @p is_partitioned to the differences. */
static qbr_status flush_entries(verify_matcher *matcher, bool is_partitioned, qbr_error *error)
{
    qbr_status status = QBR_OK;
    matcher->has_partitions |= is_partitioned;
    for (verify_entry *entry = matcher->oldest; entry && status == QBR_OK; entry = entry->newer) {
        const qb_span record = get_record(entry);
        const size_t index = (get_key(record).high >> (matcher->level * VERIFY_PARTITION_BITS)) %
                             QB_COUNT(matcher->partitions);
        status = is_partitioned ? append_cells(&matcher->partitions[index], &record, 1, error)
                                : add_difference(matcher, record, (qb_span){"", 0}, error);
    }
    clear_entries(matcher);
    return status;
}

static qbr_status insert_entry(verify_matcher *matcher, qb_span record, qbr_error *error)
{
    verify_entry *entry = malloc(sizeof *entry + record.size);
    if (!entry)
        return qb_fail_memory(error);
    *entry = (verify_entry){.older = matcher->newest, .size = record.size};
    memcpy(entry->bytes, record.data, record.size);
    *(matcher->newest ? &matcher->newest->newer : &matcher->oldest) = entry;
    matcher->newest = entry;
    link_to_bucket(matcher, entry);
    matcher->unmatched_counts[verify_record_get_side(record)]++;
    matcher->byte_count += sizeof *entry + record.size;
    return matcher->byte_count > matcher->max_bytes
               ? flush_entries(matcher, matcher->level < MAX_LEVEL, error)
               : QBR_OK;
}

static void remove_entry(verify_matcher *matcher, verify_entry **link)
{
    verify_entry *entry = *link;
    *link = entry->next_in_bucket;
    *(entry->older ? &entry->older->newer : &matcher->oldest) = entry->newer;
    *(entry->newer ? &entry->newer->older : &matcher->newest) = entry->older;
    matcher->unmatched_counts[verify_record_get_side(get_record(entry))]--;
    matcher->byte_count -= sizeof *entry + entry->size;
    free(entry);
}

/* Of several entries with the key of @p link, returns one that has @p digests, or else @p link. */
static verify_entry **prefer_equal_row(verify_entry **link, const verify_row_digests *digests)
{
    for (verify_entry **next = link; *next; next = &(*next)->next_in_bucket)
        if (memcmp((*next)->bytes, digests, sizeof *digests) == 0)
            return next;
    return link;
}

qbr_status verify_matcher_add(verify_matcher *matcher, qb_span record, qbr_error *error)
{
    const size_t *counts = matcher->unmatched_counts;
    if (counts[VERIFY_SOURCE] + counts[VERIFY_REPLICA] >= matcher->bucket_count &&
        !grow_buckets(matcher))
        return qb_fail_memory(error);
    const verify_row_digests digests = verify_record_get_digests(record);
    verify_entry **link = get_bucket(matcher, digests.key);
    while (*link && !verify_digests_equal(get_key(get_record(*link)), digests.key))
        link = &(*link)->next_in_bucket;
    /* All the entries that have one key are of one side. */
    if (!*link || verify_record_get_side(get_record(*link)) == verify_record_get_side(record))
        return insert_entry(matcher, record, error);
    link = prefer_equal_row(link, &digests);
    const qb_span counterpart = get_record(*link);
    const qbr_status status =
        verify_digests_equal(verify_record_get_digests(counterpart).row, digests.row)
            ? QBR_OK
            : add_difference(matcher, record, counterpart, error);
    remove_entry(matcher, link);
    return status;
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than MAX_LEVEL */
static qbr_status match_partition(const verify_matcher *parent, sql_spool *partition,
                                  qbr_error *error)
{
    verify_matcher matcher = {.differences = parent->differences,
                              .max_bytes = parent->max_bytes,
                              .level = parent->level + 1};
    qb_arena arena = {0};
    qbr_status status = QBR_OK;
    for (int64_t offset = 0; offset < partition->size && status == QBR_OK; qb_arena_clear(&arena)) {
        qb_span records[RECORDS_PER_READ];
        size_t count = QB_COUNT(records);
        status = sql_spool_read(partition, &offset, records, &count, &arena, error);
        for (size_t i = 0; i < count && status == QBR_OK; i++)
            status = verify_matcher_add(&matcher, records[i], error);
    }
    qb_arena_free(&arena);
    sql_spool_free(partition);
    if (status == QBR_OK)
        status = verify_matcher_finish(&matcher, error);
    verify_matcher_free(&matcher);
    return status;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
qbr_status verify_matcher_finish(verify_matcher *matcher, qbr_error *error)
{
    qbr_status status = flush_entries(matcher, matcher->has_partitions, error);
    for (size_t i = 0; i < QB_COUNT(matcher->partitions) && status == QBR_OK; i++)
        if (matcher->partitions[i].file)
            status = match_partition(matcher, &matcher->partitions[i], error);
    return status;
}

void verify_matcher_free(verify_matcher *matcher)
{
    clear_entries(matcher);
    for (size_t i = 0; i < QB_COUNT(matcher->partitions); i++)
        sql_spool_free(&matcher->partitions[i]);
}

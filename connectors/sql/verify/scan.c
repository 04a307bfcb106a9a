#include "sql/verify/scan.h"

#include "base/wait.h"
#include "sql/verify/cursor.h"
#include "sql/verify/matcher.h"

enum {
    MAX_MATCHER_BYTES = 16 << 20,
    MAX_LEAD_ROWS = 20000 /* A side waits while it has this many more unmatched rows. */
};

typedef struct pair_scan {
    pthread_mutex_t mutex; /* Protects the other members. */
    pthread_cond_t has_advanced;
    verify_matcher matcher;
    bool is_finished[VERIFY_SIDE_COUNT];
    qbr_error failure; /* The first of either side. */
} pair_scan;

typedef struct side_scan {
    pair_scan *shared;
    verify_side_index index;
    verify_progress_fn *on_progress; /* Or nullptr. */
    void *context;
    verify_cursor cursor;
    verify_hasher hasher;
    qb_buffer records; /* Of the current page. */
    qb_index_vector record_ends;
    uint64_t row_count;
} side_scan;

static qbr_status add_record(void *context, const qb_span *cells, qbr_error *error)
{
    side_scan *scan = context;
    verify_row_digests digests;
    if (verify_hash_row(&scan->hasher, scan->index, cells, nullptr, &digests, error) != QBR_OK)
        return error->status;
    verify_record_write(&scan->records, scan->index, &digests, cells, scan->hasher.pair->key_count);
    QB_VECTOR_ADD(&scan->record_ends, scan->records.size);
    return scan->records.failed || scan->record_ends.failed ? qb_fail_memory(error) : QBR_OK;
}

/* At most one side is ahead at a time, so the two never wait for each other. */
static bool is_ahead(const side_scan *scan)
{
    const size_t other = scan->index == VERIFY_SOURCE ? VERIFY_REPLICA : VERIFY_SOURCE;
    const size_t *counts = scan->shared->matcher.unmatched_counts;
    return !scan->shared->is_finished[other] && counts[scan->index] > counts[other] + MAX_LEAD_ROWS;
}

/* Also fails if the other side has failed. */
static qbr_status match_page(side_scan *scan, qbr_error *error)
{
    pair_scan *shared = scan->shared;
    qbr_status status = QBR_OK;
    pthread_mutex_lock(&shared->mutex);
    for (size_t i = 0, start = 0; i < scan->record_ends.count && status == QBR_OK; i++) {
        const size_t end = scan->record_ends.items[i];
        status = verify_matcher_add(&shared->matcher,
                                    (qb_span){scan->records.data + start, end - start}, error);
        start = end;
    }
    pthread_cond_signal(&shared->has_advanced);
    while (status == QBR_OK && is_ahead(scan))
        pthread_cond_wait(&shared->has_advanced, &shared->mutex);
    if (shared->failure.status != QBR_OK) {
        *error = shared->failure;
        status = error->status;
    }
    pthread_mutex_unlock(&shared->mutex);
    return status;
}

static qbr_status read_pages(side_scan *scan, qbr_error *error)
{
    while (!scan->cursor.is_at_end) {
        scan->records.size = scan->record_ends.count = 0;
        if (verify_cursor_read_page(&scan->cursor, error) != QBR_OK) {
            qb_error_add_prefix(error, "cannot read the %s",
                                scan->index == VERIFY_SOURCE ? "source" : "replica");
            return error->status;
        }
        scan->row_count += scan->record_ends.count;
        if (match_page(scan, error) != QBR_OK ||
            (scan->on_progress &&
             scan->on_progress(scan->context, scan->record_ends.count, error) != QBR_OK))
            return error->status;
    }
    return QBR_OK;
}

static void *scan_side(void *context)
{
    side_scan *scan = context;
    pair_scan *shared = scan->shared;
    qbr_error error;
    const qbr_status status = read_pages(scan, &error);
    pthread_mutex_lock(&shared->mutex);
    if (status != QBR_OK && shared->failure.status == QBR_OK)
        shared->failure = error;
    shared->is_finished[scan->index] = true;
    pthread_cond_signal(&shared->has_advanced);
    pthread_mutex_unlock(&shared->mutex);
    verify_cursor_free(&scan->cursor);
    verify_hasher_free(&scan->hasher);
    qb_buffer_free(&scan->records);
    QB_VECTOR_FREE(&scan->record_ends);
    return nullptr;
}

qbr_status verify_scan_pair(verify_pair *pair, sql_spool *differences,
                            uint64_t row_counts[VERIFY_SIDE_COUNT], verify_progress_fn *on_progress,
                            void *context, qbr_error *error)
{
    pair_scan shared = {.mutex = PTHREAD_MUTEX_INITIALIZER,
                        .has_advanced = PTHREAD_COND_INITIALIZER,
                        .matcher = {.differences = differences, .max_bytes = MAX_MATCHER_BYTES}};
    /* Each thread writes its own for every row, so the two must not share a cache line. */
    struct {
        alignas(128) side_scan scan;
    } sides[VERIFY_SIDE_COUNT];
    for (verify_side_index i = VERIFY_SOURCE; i < VERIFY_SIDE_COUNT; i++)
        sides[i].scan = (side_scan){
            .shared = &shared,
            .index = i,
            .on_progress = i == VERIFY_SOURCE ? on_progress : nullptr,
            .context = context,
            .cursor = {.side = &pair->sides[i], .visit = add_record, .context = &sides[i].scan},
            .hasher = {.pair = pair}};
    pthread_t replica_thread;
    if (!qb_thread_start(&replica_thread, scan_side, &sides[VERIFY_REPLICA].scan))
        return qb_fail(error, QBR_FAILED, "cannot start a thread");
    scan_side(&sides[VERIFY_SOURCE].scan);
    pthread_join(replica_thread, nullptr);
    for (size_t i = 0; i < VERIFY_SIDE_COUNT; i++)
        row_counts[i] = sides[i].scan.row_count;
    qbr_status status = shared.failure.status;
    if (status == QBR_OK)
        status = verify_matcher_finish(&shared.matcher, error);
    else
        *error = shared.failure;
    verify_matcher_free(&shared.matcher);
    pthread_cond_destroy(&shared.has_advanced);
    return status;
}

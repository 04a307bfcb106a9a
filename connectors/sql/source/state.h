/* The state of a table source, shared by source.c, which initializes the state, claim.c, which
 * selects the next rows, read_batch.c, which reads them, precheck_references.c and removal.c. */
#ifndef QB_SQL_SOURCE_STATE_H
#define QB_SQL_SOURCE_STATE_H

#include <pthread.h>

#include "base/set.h"
#include "message/row.h"
#include "sql/commit/session_pool.h"
#include "sql/source/document.h"
#include "sql/source/scan_bound.h"
#include "sql/source/spool.h"

enum {
    SQL_MAX_BUFFERED_LIST_ROWS = 200000, /* For a driver that buffers the whole result. */
    SQL_MAX_RESULT_BYTES = 12 << 20, /* The size of a capped result if every row reaches the cap. */
    /* The same, if other workers may be reading concurrently. */
    SQL_MAX_CONCURRENT_RESULT_BYTES = SQL_MAX_RESULT_BYTES / 3,
    SQL_MIN_OVERLAP_ROWS = 500 /* For a claim to be read concurrently with another batch. */
};

/** A position in a pass over the table. */
typedef struct sql_position {
    uint64_t pass;
    uint64_t claim; /* The claim counter, which continues across passes. */
    bool started;   /* If false, the position is the first row. */
    qb_buffer key;  /* The last key, as a size and the bytes for each cell. */
    int64_t offset; /* The offset in the spool, if the query has `uses_list`. */
} sql_position;

/** The buffers of one claim, which last until its batch has ended. */
typedef struct sql_claim_state {
    sql_position end;        /* Of the batch. */
    qb_span_vector locators; /* An item's ticket is its index. */
    qb_span_vector selected_locators;
    qb_buffer scratch;
    sql_builder builder;
    qb_id_generator id_generator;
} sql_claim_state;

/** One attempt at a claim. */
typedef struct sql_attempt {
    struct sql_table_source *source;
    struct sql_source_worker *worker;
    sql_claim_state *state;
    qb_batch *batch;
    qb_limits limits;
    sql_select_options select_options;
    size_t requested_count;
    size_t listed_item_count; /* The items that the rows which were taken from the list hold. */
    bool needs_list;          /* A claim that uses no list has read a packed row. */
    bool has_packed_rows;     /* A listed row of this claim is packed. */
    bool needs_unpack;        /* The next row of the list is packed, and does not fit. */
    bool is_concurrent;       /* The rows are read concurrently with later claims. */
    qb_span last_key; /* The required last key, if the next claim has already continued after that
                         key. */
    const char *escape_token; /* Of the statement that was built, or nullptr: see encoding.h. */
    size_t max_long_size;
    size_t row_count;
    bool at_end;              /* No row of the table follows the last row read. */
    size_t rows_within_limit; /* Items read before the batch exceeded `limits.bytes`. */
    int64_t now;
    qbr_error failure; /* Its status is QBR_OK until a row fails. */
} sql_attempt;

typedef struct sql_source_worker {
    sql_worker base;
    qb_row_writer *writer; /* For the current plan. */
    void *translator;      /* For a change log. */
    sql_attempt attempt;
    sql_claim_state state;
} sql_source_worker;

typedef struct sql_table_source {
    sql_session_pool pool;
    sql_source_options options;
    sql_query query;
    sql_documents documents;
    sql_worker observer;     /* For sql_check_cascades(). */
    sql_claim_state scratch; /* For the statements of the control thread. */

    /* Only one claim runs at a time. */
    sql_position position;
    bool in_pass;
    uint64_t pass_row_count; /* Rows claimed by the current or the last pass. */
    sql_spool spool;
    uint64_t list_limit; /* 0 if the list is of all the rows. */
    struct sql_prefetch *prefetch;
    bool needs_unpack; /* See packed_rows.h. */
    sql_scan_bound scan_bound;

    /* Estimates from earlier claims. */
    _Atomic size_t row_capacity;   /* Rows that fit in a batch, estimated from the last batch. */
    _Atomic bool has_read_items;   /* `row_capacity` is based on a batch. */
    _Atomic size_t max_long_size;  /* The recent maximum size of a row's long values. */
    _Atomic bool needs_wide_cells; /* A claim has been truncated, possibly by a cell over
                                      INITIAL_CELL_LIMIT. */
    /* A range reservation or range delete has failed since the source was last idle. */
    _Atomic bool speculation_disabled;

    struct {
        bool is_loaded;
        /* Matches referenced rows. nullptr if there is none, or the precheck is disabled. */
        const char *condition;
        _Atomic int remaining_batches;
    } reference_precheck; /* A referenced table has one worker. */
    sql_loss_watch loss_watch;

    /* Polling state, for a job that follows. */
    int64_t last_rows_at;              /* When a claim last returned rows. */
    size_t empty_poll_durations_us[2]; /* Of the last two claims that returned no rows. */
    int64_t data_version;
    int64_t write_counter; /* See schemas/postgresql/write_counter.sql. */
    int64_t retained_since;

    pthread_mutex_t mutex; /* Guards `committed` and `retained_ids`. */
    sql_position committed;
    qb_set retained_ids; /* The identities of rejected rows, which later passes skip. */
} sql_table_source;

static inline sql_table_source *sql_worker_get_source(const sql_source_worker *worker)
{
    return (sql_table_source *)worker->base.base.endpoint;
}

/** Clears the attempt's batch, and builds the query for the rows at the source's position. */
qbr_status sql_attempt_build(sql_attempt *attempt, const sql_session *session, qbr_error *error);

/** Runs the query of sql_attempt_build(). Sets @p too_large if the rows exceeded a size limit and
 * were discarded. */
qbr_status sql_attempt_read(sql_attempt *attempt, sql_session *session, bool *too_large,
                            qbr_error *error);

/** Sets `last_key` and the end position of a built attempt to the last key that the attempt should
 * read, without reading any row. Leaves `last_key` unset if fewer than `requested_count` rows
 * remain. */
qbr_status sql_attempt_find_last(sql_attempt *attempt, sql_session *session, qbr_error *error);

/** Sets `at_end` for an attempt that has read some rows. */
qbr_status sql_attempt_check_end(sql_attempt *attempt, sql_session *session, qbr_error *error);

qbr_status sql_claim_batch(qb_session *self, xa_tx *tx, qb_limits limits, qb_batch *batch,
                           qbr_error *error);

qbr_status sql_read_deferred(qb_session *self, qb_batch *batch, qbr_error *error);

qbr_status sql_precheck_references(qb_session *self, xa_tx *tx, qb_batch *batch, qbr_error *error);

qbr_status sql_remove_rows(qb_session *self, xa_tx *tx, qb_batch *batch, qb_range *range,
                           qbr_error *error);

/** Sleeps until the next poll, since there is no notification of new rows. */
void sql_source_wait(qb_source *self, int64_t timeout_ms, qb_event *stop);

void sql_claim_state_free(sql_claim_state *state);

void sql_position_copy(sql_position *destination, const sql_position *source);

/** Whether the source reads a log in which a change that commits late can appear before the
 * position. */
static inline bool sql_has_out_of_order_commits(const sql_table_source *source)
{
    return source->options.translator &&
           source->query.dialect->overlap != SQL_OVERLAP_SINGLE_WRITER;
}

/** Returns how many rows the next claim should request. For a dialect without `size_of`, nothing
 * else bounds the claim. */
static inline size_t sql_get_claim_size(const sql_table_source *source, qb_limits limits)
{
    const sql_query *query = &source->query;
    const size_t max_rows = query->lists_keys ? sql_get_max_keys(query->dialect, query->scan_table)
                            : query->uses_list || !query->dialect->size_of ? query->max_rows
                                                                           : SIZE_MAX;
    return qb_min(qb_min(limits.items, source->row_capacity), max_rows);
}

#endif

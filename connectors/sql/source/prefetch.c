#include "sql/source/prefetch.h"

#include <stdlib.h>

typedef struct sql_prefetch {
    sql_session *session;
    pthread_t thread;
    bool is_reading;
    bool is_complete;
    bool is_disabled; /* Another session has committed, or `session` cannot be opened. */
    int64_t data_version;
    sql_attempt attempt;
    sql_claim_state state;
    qb_batch batch;
} sql_prefetch;

static void *read_next_batch(void *context)
{
    sql_prefetch *prefetch = context;
    bool too_large = true;
    qbr_error ignored_error; /* After a failure the claim reads its own rows. */
    prefetch->is_complete =
        sql_attempt_build(&prefetch->attempt, prefetch->session, &ignored_error) == QBR_OK &&
        sql_attempt_read(&prefetch->attempt, prefetch->session, &too_large, &ignored_error) ==
            QBR_OK &&
        !too_large;
    return nullptr;
}

void sql_prefetch_start(sql_table_source *source, const sql_attempt *previous_claim)
{
    const sql_session_pool *pool = &source->pool;
    const size_t requested_count = sql_get_claim_size(source, previous_claim->limits);
    qbr_error ignored_error;
    /* The current batch must not change other rows, or which rows match --where. */
    if ((source->options.where && strcasestr(source->options.where, "select")) ||
        !pool->first_session->dialect->get_data_version || requested_count < SQL_MIN_OVERLAP_ROWS ||
        source->query.uses_list || source->options.set || pool->table.has_triggers ||
        pool->table.delete_side_effect || source->documents.level_count > 0 ||
        (!source->prefetch && !(source->prefetch = calloc(1, sizeof *source->prefetch))))
        return;
    sql_prefetch *prefetch = source->prefetch;
    prefetch->is_disabled =
        prefetch->is_disabled ||
        (!prefetch->session && sql_session_open(&prefetch->session, pool->config.connect,
                                                pool->config.address, &ignored_error) != QBR_OK);
    prefetch->attempt = (sql_attempt){.source = source,
                                      .worker = previous_claim->worker,
                                      .state = &prefetch->state,
                                      .batch = &prefetch->batch,
                                      .limits = previous_claim->limits,
                                      .select_options = previous_claim->select_options,
                                      .requested_count = requested_count,
                                      .now = qb_realtime_ms()};
    prefetch->is_reading =
        !prefetch->is_disabled &&
        (prefetch->data_version = sql_get_data_version(pool->first_session)) >= 0 &&
        pthread_create(&prefetch->thread, nullptr, read_next_batch, prefetch) == 0;
}

static bool join_reader_thread(sql_prefetch *prefetch)
{
    if (!prefetch || !prefetch->is_reading)
        return false;
    pthread_join(prefetch->thread, nullptr);
    prefetch->is_reading = false;
    return prefetch->is_complete;
}

bool sql_prefetch_take(sql_table_source *source, sql_attempt *attempt)
{
    sql_prefetch *prefetch = source->prefetch;

    if (!join_reader_thread(prefetch) ||
        prefetch->attempt.requested_count > attempt->requested_count ||
        (prefetch->is_disabled =
             sql_get_data_version(source->pool.first_session) != prefetch->data_version))
        return false;
    const sql_attempt caller_attempt = *attempt;
    const sql_claim_state caller_state = *caller_attempt.state;
    const qb_batch caller_batch = *caller_attempt.batch;
    *caller_attempt.state = prefetch->state;
    caller_attempt.batch->items = prefetch->batch.items;
    caller_attempt.batch->arena = prefetch->batch.arena;
    caller_attempt.batch->bytes = prefetch->batch.bytes;
    prefetch->state = caller_state;
    prefetch->batch = caller_batch;
    *attempt = prefetch->attempt;
    attempt->state = caller_attempt.state;
    attempt->batch = caller_attempt.batch;
    return true;
}

void sql_prefetch_free(sql_table_source *source)
{
    sql_prefetch *prefetch = source->prefetch;
    if (!prefetch)
        return;
    (void)join_reader_thread(prefetch);
    sql_session_close(prefetch->session);
    sql_claim_state_free(&prefetch->state);
    qb_batch_free(&prefetch->batch);
    free(prefetch);
    source->prefetch = nullptr;
}

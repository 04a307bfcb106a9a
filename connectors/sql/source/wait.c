/* Polling a table. NOTIFY would be quicker, but a trigger that uses NOTIFY keeps the application's
 * transactions from preparing. */
#include "sql/source/state.h"

enum {
    MAX_POLL_INTERVAL_MS = 100,
    MAX_SLOW_POLL_INTERVAL_MS = 10000,
    MAX_UNWATCHED_INTERVAL_MS = 1000, /* During a longer sleep, the write counter is read. */
    ACTIVE_PERIOD_MS = 500,           /* The source is active for this long after its last rows. */
    ACTIVE_SLEEP_RATIO = 3,           /* The ratio of sleep time to poll time while active. */
    IDLE_SLEEP_RATIO = 200,           /* The same ratio while idle. */
    WRITTEN_SLEEP_RATIO = 10, /* The same ratio once the table's write counter has changed. */
    MAX_UNCHANGED_MS = 1000,  /* A --where can become true by the clock alone. */
    REJECTED_RETRY_MS = 60000 /* After this, a rejected row may have been corrected. */
};

static int64_t compute_poll_interval(const sql_table_source *source, size_t poll_duration_us)
{
    const int64_t idle_ms = qb_monotonic_ms() - source->last_rows_at;
    const size_t sleep_ms = poll_duration_us *
                            (idle_ms < ACTIVE_PERIOD_MS ? ACTIVE_SLEEP_RATIO : IDLE_SLEEP_RATIO) /
                            1000;
    return (int64_t)qb_max(qb_min((size_t)idle_ms / 8 + 1, MAX_POLL_INTERVAL_MS),
                           qb_min(sleep_ms, MAX_SLOW_POLL_INTERVAL_MS));
}

/* Compares data versions, since a claim would take the write lock and block the application. */
static bool is_unchanged(sql_table_source *source)
{
    sql_session *session = source->pool.first_session;
    const int64_t previous_version = source->data_version;
    source->data_version = session ? sql_get_data_version(session) : -1;
    return source->data_version >= 0 && source->data_version == previous_version;
}

/* A failure is left for the next claim to report. */
static bool has_write_counter_changed(sql_table_source *source, const char *query)
{
    const sql_table *table = &source->pool.table;
    const int64_t previous_counter = source->write_counter;
    qbr_error ignored;
    return sql_execute_template(source->pool.first_session, query,
                                SQL_VARS({"table", table->quoted}, {"name", table->name},
                                         {"schema", table->catalog_name.schema}),
                                &(sql_statement){.on_row = sql_on_integer_row,
                                                 .context = &source->write_counter,
                                                 .is_reused = true},
                                &ignored) != QBR_OK ||
           source->write_counter != previous_counter;
}

/* Sleeps for @p interval_ms, but for only @p min_interval_ms if the table is written. So a slow
 * poll, as under an old snapshot, does not delay a new row for the whole interval. */
static void sleep_until_written(sql_table_source *source, size_t interval_ms,
                                size_t min_interval_ms, qb_event *stop)
{
    const sql_session *session = source->pool.first_session;
    const char *query = session && interval_ms > qb_max(min_interval_ms, MAX_UNWATCHED_INTERVAL_MS)
                            ? sql_get_dialect_file(session->dialect, "write_counter.sql")
                            : nullptr;
    const int64_t deadline = qb_monotonic_ms() + (int64_t)interval_ms;
    qb_sleep((int64_t)(query ? min_interval_ms : interval_ms), stop);
    while (query && *stop == 0 && qb_monotonic_ms() + MAX_POLL_INTERVAL_MS <= deadline &&
           !has_write_counter_changed(source, query))
        qb_sleep(MAX_POLL_INTERVAL_MS, stop);
}

void sql_source_wait(qb_source *self, int64_t timeout_ms, qb_event *stop)
{
    sql_table_source *source = (sql_table_source *)self;
    const int64_t start_time = qb_monotonic_ms();
    source->speculation_disabled = false;
    source->scan_bound.is_following = timeout_ms < 0;
    if (source->options.translator) /* The log's backlog is drained. */
        source->query.uses_list = source->query.lists_keys = false;
    const size_t max_wait_ms =
        (size_t)timeout_ms; /* An infinite timeout converts to the maximum. */
    /* A single slow poll is more likely due to load than to an expensive query. */
    const size_t poll_duration_us =
        qb_min(source->empty_poll_durations_us[0], source->empty_poll_durations_us[1]);
    sleep_until_written(
        source, qb_min((size_t)compute_poll_interval(source, poll_duration_us), max_wait_ms),
        poll_duration_us * WRITTEN_SLEEP_RATIO / 1000, stop);
    while (*stop == 0 &&
           (size_t)(qb_monotonic_ms() - start_time) < qb_min(max_wait_ms, MAX_UNCHANGED_MS) &&
           is_unchanged(source))
        qb_sleep(compute_poll_interval(source, 0), stop);
    if (source->retained_ids.count == 0 ||
        qb_monotonic_ms() - source->retained_since > REJECTED_RETRY_MS) {
        qb_set_free(&source->retained_ids);
        source->retained_since = qb_monotonic_ms();
    }
}

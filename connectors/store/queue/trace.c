#include "store/queue/trace.h"

#include "store/queue/entry.h"
#include "store/queue/timers.h"

enum {
    MAX_READ_BYTES = 8 << 20, /* For each read, so that this process's other threads go on. */
    PACK_OVERHEAD_BYTES = 1024
};

typedef struct trace_search {
    qb_trace *trace;
    const qb_id *id;
    int64_t last_pack; /* A message that moves gets a higher pack, so none is missed. */
    bool has_more;
} trace_search;

/* The columns are those that add_records() reads. */
static const char SELECT_STATES[] =
    "SELECT name, CASE WHEN holder = 0 THEN ?3 WHEN holder < 0 THEN ?3 + 1 ELSE ?3 + 2 + incoming "
    "END,"
    " rank, credit, arrived, iif(holder < 0, due, 0), 0, 0, '', node, run, number"
    " FROM entry CROSS JOIN queue ON queue.id = queue LEFT JOIN branch ON branch.id = holder"
    " WHERE pack = ?1 AND mask >> ?2 & 1"
    " UNION ALL SELECT name, ?3 + 4, 0, 0, arrived, 0, 0, 0, '', '', 0, 0"
    " FROM quarantine LEFT JOIN queue ON id = queue WHERE pack = ?1 AND mask >> ?2 & 1"
    " UNION ALL SELECT name, ?3 + 5, rank, credit, arrived, 0, left_at, outcome, destination, '', "
    "0, 0"
    " FROM queue CROSS JOIN history ON id = queue AND pack = ?1"
    " WHERE mask >> ?2 & 1 AND retain_ms > 0 AND left_at > ?4 - retain_ms";

static void add_records(store_db *db, qb_trace *trace, int64_t pack, const pack_reader *reader)
{
    sqlite3_stmt *statement =
        DB_QUERY(db, SELECT_STATES, pack, reader->bit, QB_TRACE_READY, db->now);
    while (db_step(db, statement)) {
        qb_trace_record record = {
            .queue = qb_arena_copy_text(&trace->arena, db_column_text(statement, 0)),
            .state =
                (qb_trace_state)qb_min((size_t)sqlite3_column_int(statement, 1), QB_TRACE_LEFT),
            .message = reader->message,
            .arrived_at = sqlite3_column_int64(statement, 4),
            .due_at = sqlite3_column_int64(statement, 5),
            .left_at = sqlite3_column_int64(statement, 6),
            .exit.outcome =
                (qb_exit_outcome)qb_min((size_t)sqlite3_column_int(statement, 7), QB_EXIT_PURGED),
            .transaction = {.run = (uint64_t)sqlite3_column_int64(statement, 10),
                            .number = (uint64_t)sqlite3_column_int64(statement, 11)}};
        record.message.priority = (uint8_t)(QB_MAX_PRIORITY - sqlite3_column_int(statement, 2));
        record.message.attempts = (int32_t)-sqlite3_column_int64(statement, 3);
        qb_message_copy_to_arena(&record.message, nullptr, &trace->arena);
        DB_COPY_TEXT(record.exit.destination, statement, 8);
        DB_COPY_TEXT(record.transaction.node, statement, 9);
        QB_VECTOR_ADD(&trace->records, record);
    }
}

static qbr_status search_packs(store_db *db, void *context, qbr_error *error)
{
    trace_search *search = context;
    for (size_t byte_count = 0; byte_count < MAX_READ_BYTES;) {
        const int64_t id =
            DB_RUN(db, "SELECT id FROM pack WHERE id > ?1 ORDER BY id LIMIT 1", search->last_pack);
        if (!(search->has_more = id > search->last_pack))
            break;
        const stored_pack pack = pack_open(db, search->last_pack = id);
        for (pack_reader reader = pack_make_reader(&pack); pack_read_next(&reader);)
            if (qb_id_equal(&reader.message.id, search->id))
                add_records(db, search->trace, id, &reader);
        byte_count += pack.data.size + PACK_OVERHEAD_BYTES;
        pack_close(&pack);
    }
    return search->trace->records.failed || search->trace->arena.failed ? qb_fail_memory(error)
                                                                        : db_get_status(db, error);
}

qbr_status qb_trace_find(qb_trace *out, qb_store *store, const qb_id *id, qbr_error *error)
{
    trace_search search = {.trace = out, .id = id, .has_more = true};
    timers_run_all_due(store);
    while (search.has_more)
        if (store_read(store, search_packs, &search, error) != QBR_OK)
            return error->status;
    return QBR_OK;
}

void qb_trace_free(qb_trace *trace)
{
    QB_VECTOR_FREE(&trace->records);
    qb_arena_free(&trace->arena);
}

#include "sql/verify/sequences.h"

#include <inttypes.h>
#include <stdckdint.h>

#include "sql/verify/query.h"

/* Two integers of a result's first row. */
typedef struct integer_pair {
    int64_t values[2];
    bool is_set;
} integer_pair;

static bool on_integer_pair(void *context, const qb_span *cells, size_t count)
{
    integer_pair *pair = context;
    pair->is_set = count == 2 && cells[0].data && cells[1].data;
    for (size_t i = 0; i < 2 && pair->is_set; i++)
        pair->is_set = qb_span_to_int(qb_span_split(&(qb_span){cells[i].data, cells[i].size}, '.'),
                                      &pair->values[i]);
    return true;
}

static qbr_status select_integers(const verify_side *side, const char *template, size_t index,
                                  integer_pair *out, qbr_error *error)
{
    sql_session *session = side->database->session;
    const sql_table *table = side->table;
    const sql_column *column = &table->sql[side->cells.items[index]];
    sql_builder_reset(&session->builder, session->connection);
    sql_add_template(&session->builder, template,
                     SQL_VARS({"sequence", column->sequence}, {"column", column->quoted},
                              {"table", table->quoted}, {"schema", table->catalog_name.schema},
                              {"name", table->name}));
    /* The name of a sequence is resolved under the session's own search path. */
    verify_side unconditional = *side;
    unconditional.condition = (verify_condition){0};
    return verify_run_query(&unconditional,
                            &(sql_statement){.on_row = on_integer_pair, .context = out}, error);
}

/* Sets @p out to the next value and the increment, if the column has a sequence or a counter. */
static qbr_status read_next_value(const verify_side *side, size_t index, integer_pair *out,
                                  qbr_error *error)
{
    const size_t column = side->cells.items[index];
    const sql_dialect *dialect = side->database->session->dialect;
    const char *query = nullptr;
    if (side->table->sql[column].sequence)
        query = sql_get_dialect_file(dialect, "verify/sequence.sql");
    else if (side->table->columns[column].generates_for_null)
        query = sql_get_dialect_file(dialect, "verify/counter.sql");
    return query ? select_integers(side, query, index, out, error) : QBR_OK;
}

int64_t verify_read_source_sequence(const verify_pair *pair, size_t index)
{
    integer_pair next = {0};
    qbr_error ignored; /* A lost connection also fails the next query. */
    if (read_next_value(&pair->sides[VERIFY_SOURCE], index, &next, &ignored) != QBR_OK)
        return INT64_MIN;
    return next.is_set ? next.values[0] : INT64_MIN;
}

static bool is_behind(const integer_pair *next, int64_t used_value)
{
    const bool is_descending = next->values[1] < 0;
    return next->is_set &&
           (is_descending ? next->values[0] >= used_value : next->values[0] <= used_value);
}

static void set_setval_hint(const sql_session *session, const char *sequence, int64_t used_value,
                            qbr_error *finding)
{
    const char *quote = session->dialect == &sql_postgresql ? "$$" : "";
    qb_error_set_hint(finding, "before a cutover, run: SELECT setval(%s%s%s, %" PRId64 ");", quote,
                      sequence, quote, used_value);
}

qbr_status verify_check_sequence(const verify_pair *pair, size_t index, int64_t source_value,
                                 verify_sequence_result *out, qbr_error *error)
{
    const verify_side *side = &pair->sides[VERIFY_REPLICA];
    const sql_column *column = verify_get_sql_column(pair, VERIFY_REPLICA, index);
    integer_pair range = {0};
    integer_pair next = {0};
    *out = (verify_sequence_result){0};
    /* An apply advances the sequence before it commits a row, so the rows are read first. A counter
     * is never behind its table. */
    if (column->sequence &&
        select_integers(side, "SELECT MIN({column}), MAX({column}) FROM {table}", index, &range,
                        error) != QBR_OK)
        return error->status;
    const qbr_status status = read_next_value(side, index, &next, &out->finding);
    if (status == QBR_TRANSIENT) {
        *error = out->finding;
        return status;
    }
    if (status != QBR_OK && column->sequence) {
        out->state = VERIFY_SEQUENCE_UNREADABLE;
        qb_error_add_prefix(&out->finding, "cannot check the sequence for column %s",
                            column->quoted);
    }
    if (status != QBR_OK || !next.is_set)
        return QBR_OK;
    const bool is_descending = next.values[1] < 0;
    int64_t used_value = range.values[is_descending ? 0 : 1];
    if (range.is_set && is_behind(&next, used_value))
        out->state = VERIFY_SEQUENCE_BEHIND;
    else if (source_value != INT64_MIN &&
             !ckd_add(&used_value, source_value, is_descending ? 1 : -1) &&
             is_behind(&next, used_value))
        out->state = VERIFY_SEQUENCE_BEHIND_SOURCE;
    else
        return QBR_OK;
    qb_error_set(
        &out->finding, QBR_CAUSE_OTHER,
        "the replica's sequence for column %s would next return %" PRId64 ", but the %s %" PRId64,
        column->quoted, next.values[0],
        out->state == VERIFY_SEQUENCE_BEHIND ? "table already has" : "source's has already reached",
        used_value);
    if (column->sequence)
        set_setval_hint(side->database->session, column->sequence, used_value, &out->finding);
    return QBR_OK;
}

static qbr_status compare_sequence(sql_session *session, const char *name, int64_t used_value,
                                   verify_sequence_result *out, qbr_error *error)
{
    integer_pair next = {0};
    const qbr_status status =
        sql_execute_template(session, sql_get_dialect_file(session->dialect, "verify/sequence.sql"),
                             SQL_VARS({"sequence", name}),
                             &(sql_statement){.on_row = on_integer_pair, .context = &next}, error);
    if (status == QBR_FAILED) {
        *out = (verify_sequence_result){VERIFY_SEQUENCE_UNREADABLE, *error};
        qb_error_add_prefix(&out->finding, "cannot check the replica's sequence");
        return QBR_OK;
    }
    if (status == QBR_OK && is_behind(&next, used_value)) {
        out->state = VERIFY_SEQUENCE_BEHIND;
        qb_error_set(&out->finding, QBR_CAUSE_OTHER,
                     "the replica's sequence would next return %" PRId64
                     ", but the source's has already reached %" PRId64,
                     next.values[0], used_value);
        set_setval_hint(session, name, used_value, &out->finding);
    }
    return status;
}

qbr_status verify_check_unowned_sequence(const verify_database databases[VERIFY_SIDE_COUNT],
                                         const sync_sequence *sequence, verify_sequence_result *out,
                                         qbr_error *error)
{
    const verify_database *source = &databases[VERIFY_SOURCE];
    const verify_database *replica = &databases[VERIFY_REPLICA];
    const char *query =
        sql_get_dialect_file(replica->session->dialect, "replica/find_sequence.sql");
    *out = (verify_sequence_result){0};
    if (!query || !sequence->has_value)
        return QBR_OK;
    const bool is_local = strcmp(source->instance_id.text, replica->instance_id.text) == 0;
    const bool is_mirrored = sql_is_mirrored_schema(
        &(qb_change_source){.connector = qb_span_from_text(source->session->dialect->name),
                            .schema = sequence->schema});
    qb_arena arena = {0};
    sql_rows rows = {.arena = &arena};
    qbr_status status = sql_fetch_rows(replica->session, query,
                                       SQL_VARS({"schema", is_local ? "" : sequence->schema.data},
                                                {"name", sequence->name.data},
                                                {"is_mirrored", is_mirrored ? "true" : "false"}),
                                       &rows, error);
    if (status == QBR_OK && rows.count > 0)
        status = compare_sequence(replica->session, sql_get_cell(&rows, 0, 0), sequence->value, out,
                                  error);
    QB_VECTOR_FREE(&rows.cells);
    qb_arena_free(&arena);
    return status;
}

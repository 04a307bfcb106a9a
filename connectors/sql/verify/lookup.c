#include "sql/verify/lookup.h"

#include "sql/verify/literals.h"
#include "sql/verify/query.h"

enum {
    MAX_LOOKUP_KEYS = 1000
};

typedef struct keyed_row {
    verify_row_digests digests;
    const qb_span *cells;
} keyed_row;

typedef QB_VECTOR(keyed_row) keyed_row_vector;

verify_candidate verify_make_candidate(const qb_span records[VERIFY_SIDE_COUNT])
{
    verify_candidate candidate = {0};
    for (size_t i = 0; i < VERIFY_SIDE_COUNT; i++) {
        candidate.records[i] = records[i];
        if (records[i].size == 0)
            continue;
        const verify_row_digests digests = verify_record_get_digests(records[i]);
        candidate.key = digests.key;
        candidate.states[i] = (verify_state){1, digests.row};
    }
    return candidate;
}

verify_side_index verify_get_key(verify_lookup *lookup, const verify_candidate *candidate,
                                 verify_side_index preferred_side, const qb_span **out)
{
    verify_side_index side = preferred_side;
    if (candidate->records[side].size == 0)
        side = side == VERIFY_SOURCE ? VERIFY_REPLICA : VERIFY_SOURCE;
    qb_span *cells = qb_arena_alloc_array(&lookup->arena, lookup->pair->key_count, sizeof *cells);
    if (cells)
        verify_decode_key(verify_record_get_key(candidate->records[side]), cells,
                          lookup->pair->key_count);
    *out = cells;
    return side;
}

bool verify_can_look_up(verify_lookup *lookup, const verify_candidate *candidate)
{
    const qb_span *key = nullptr;
    qb_arena_clear(&lookup->arena);
    const verify_side_index side = verify_get_key(lookup, candidate, VERIFY_SOURCE, &key);
    return key && !verify_is_unusable_key(&lookup->pair->sides[side], key, lookup->pair->key_count);
}

/* The replica's own key may have more columns than those that match rows. */
static sql_table describe_matching_key(const verify_pair *pair, const verify_side *side)
{
    return (sql_table){
        .sql = side->table->sql, .key = side->cells.items, .key_count = pair->key_count};
}

size_t verify_get_lookup_size(const verify_pair *pair)
{
    size_t count = MAX_LOOKUP_KEYS;
    for (size_t i = 0; i < VERIFY_SIDE_COUNT; i++) {
        const verify_side *side = &pair->sides[i];
        const sql_table key = describe_matching_key(pair, side);
        count = qb_min(count, sql_get_max_keys(side->database->session->dialect, &key));
        count = qb_min(count, VERIFY_MAX_RESULT_BYTES / 4 / (side->max_row_size + 1));
    }
    return qb_max(count, 1);
}

/* Appends the key of @p candidate as @p side would have it, unless @p side cannot hold that key. */
static qbr_status add_key(verify_lookup *lookup, const verify_candidate *candidate,
                          verify_side_index side, qb_span_vector *keys, qbr_error *error)
{
    const size_t start = keys->count;
    const qb_span *key = nullptr;
    const verify_side_index key_side = verify_get_key(lookup, candidate, side, &key);
    if (!key)
        return qb_fail_memory(error);
    for (size_t i = 0; i < lookup->pair->key_count; i++) {
        qb_span cell = key[i];
        const qbr_status status = key_side == side ? QBR_OK
                                                   : verify_convert_cell(&lookup->hasher, key_side,
                                                                         i, key[i], &cell, error);
        if (status != QBR_OK) {
            keys->count = start;
            return status == QBR_ITEM ? QBR_OK : status;
        }
        cell = qb_arena_copy(&lookup->arena, cell);
        QB_VECTOR_ADD(keys, cell);
    }
    return keys->failed || lookup->arena.failed ? qb_fail_memory(error) : QBR_OK;
}

static qbr_status select_rows(verify_lookup *lookup, verify_side *side, const qb_span *keys,
                              size_t key_count, sql_rows *rows, qbr_error *error)
{
    for (int64_t deadline = 0;;) {
        const sql_table key = describe_matching_key(lookup->pair, side);
        sql_builder *builder = verify_begin_query(side);
        verify_add_cells(builder, side, 0);
        verify_add_source(builder, side);
        sql_add_text(builder, " AND ");
        sql_add_key_in(builder, &key, keys, key_count);
        rows->count = rows->cells.count = 0;
        if (verify_run_query(side, &(sql_statement){.on_row = sql_collect_row, .context = rows},
                             error) == QBR_OK)
            return rows->cells.failed || rows->arena->failed ? qb_fail_memory(error) : QBR_OK;
        if (!verify_prepare_retry(side, error, &deadline))
            return error->status;
    }
}

static int compare_keys(const void *left_item, const void *right_item)
{
    const keyed_row *left = left_item;
    const keyed_row *right = right_item;
    return memcmp(&left->digests.key, &right->digests.key, sizeof left->digests.key);
}

static qbr_status hash_rows(verify_lookup *lookup, verify_side_index side, const sql_rows *rows,
                            keyed_row_vector *out, qbr_error *error)
{
    qb_span *cells = qb_arena_alloc_array(&lookup->arena, rows->cells.count, sizeof *cells);
    if (!cells || !QB_VECTOR_EXTEND(out, rows->count))
        return qb_fail_memory(error);
    memcpy(cells, rows->cells.items, rows->cells.count * sizeof *cells);
    for (size_t i = 0; i < rows->count; i++) {
        keyed_row *row = &out->items[i];
        row->cells = cells + i * rows->width;
        if (verify_hash_row(&lookup->hasher, side, row->cells, nullptr, &row->digests, error) !=
            QBR_OK)
            return error->status;
    }
    qsort(out->items, out->count, sizeof *out->items, compare_keys);
    return QBR_OK;
}

/* A loose collation also selects rows of other keys, which are ignored. */
static void assign_rows(verify_candidate *candidate, verify_side_index side,
                        const keyed_row_vector *rows)
{
    const keyed_row probe = {.digests.key = candidate->key};
    const keyed_row *row = rows->count > 0 ? bsearch(&probe, rows->items, rows->count,
                                                     sizeof *rows->items, compare_keys)
                                           : nullptr;
    verify_state *state = &candidate->states[side];
    *state = (verify_state){0};
    candidate->rows[side] = row ? row->cells : nullptr;
    if (!row)
        return;
    while (row > rows->items && compare_keys(row - 1, &probe) == 0)
        row--;
    for (; row < rows->items + rows->count && compare_keys(row, &probe) == 0; row++) {
        state->row_count++;
        state->digest.low += row->digests.row.low;
        state->digest.high += row->digests.row.high;
    }
}

/* Fails with QBR_ITEM if the database rejects a key. The candidates then have no rows. */
static qbr_status try_side(verify_lookup *lookup, verify_side_index side,
                           verify_candidate *candidates, size_t count, qbr_error *error)
{
    qb_span_vector keys = {0};
    sql_rows rows = {.arena = &lookup->arena};
    keyed_row_vector keyed_rows = {0};
    qbr_status status = QBR_OK;
    size_t key_count = 0;
    for (size_t i = 0; i < count && status == QBR_OK; i++) {
        const size_t cell_count = keys.count;
        status = add_key(lookup, &candidates[i], side, &keys, error);
        key_count += keys.count > cell_count ? 1 : 0;
    }
    if (status == QBR_OK && key_count > 0)
        status =
            select_rows(lookup, &lookup->pair->sides[side], keys.items, key_count, &rows, error);
    if (status == QBR_OK && rows.count > 0)
        status = hash_rows(lookup, side, &rows, &keyed_rows, error);
    for (size_t i = 0; i < count; i++)
        assign_rows(&candidates[i], side, &keyed_rows);
    QB_VECTOR_FREE(&keys);
    QB_VECTOR_FREE(&rows.cells);
    QB_VECTOR_FREE(&keyed_rows);
    return status;
}

/* A side has no row for a key of the other side that is invalid for its type. */
static qbr_status read_side(verify_lookup *lookup, verify_side_index side,
                            verify_candidate *candidates, size_t count, qbr_error *error)
{
    qbr_status status = try_side(lookup, side, candidates, count, error);
    if (status != QBR_ITEM)
        return status;
    for (size_t i = 0; i < count; i++) {
        status = try_side(lookup, side, &candidates[i], 1, error);
        if (status != QBR_OK && (status != QBR_ITEM || candidates[i].records[side].size > 0))
            return status;
    }
    return QBR_OK;
}

static bool is_changed_row(const verify_candidate *candidate)
{
    const verify_state *states = candidate->states;
    return states[VERIFY_SOURCE].row_count == 1 && states[VERIFY_REPLICA].row_count == 1 &&
           !verify_states_equal(states[VERIFY_SOURCE], states[VERIFY_REPLICA]);
}

/* Hashes again each source row that may differ only in the notation of a literal. */
static qbr_status parse_literals(verify_lookup *lookup, verify_candidate *candidates, size_t count,
                                 qbr_error *error)
{
    verify_literal_batch batch = {.hasher = &lookup->hasher, .arena = &lookup->arena};
    qbr_status status = QBR_OK;
    for (size_t i = 0; i < count && status == QBR_OK; i++)
        if (is_changed_row(&candidates[i]))
            status =
                verify_add_literals(&batch, candidates[i].rows, &candidates[i].parsed_cells, error);
    if (status == QBR_OK)
        status = verify_parse_literals(&batch, error);
    QB_VECTOR_FREE(&batch.literals);
    for (size_t i = 0; i < count && status == QBR_OK; i++) {
        verify_candidate *candidate = &candidates[i];
        verify_row_digests digests = {0};
        if (!candidate->parsed_cells)
            continue;
        status = verify_hash_row(&lookup->hasher, VERIFY_SOURCE, candidate->rows[VERIFY_SOURCE],
                                 candidate->parsed_cells, &digests, error);
        candidate->states[VERIFY_SOURCE].digest = digests.row;
    }
    return status;
}

qbr_status verify_look_up(verify_lookup *lookup, verify_candidate *candidates, size_t count,
                          qbr_error *error)
{
    qb_arena_clear(&lookup->arena);
    for (size_t i = 0; i < count; i++)
        candidates[i].parsed_cells = nullptr;
    if (read_side(lookup, VERIFY_SOURCE, candidates, count, error) != QBR_OK ||
        read_side(lookup, VERIFY_REPLICA, candidates, count, error) != QBR_OK)
        return error->status;
    return parse_literals(lookup, candidates, count, error);
}

void verify_lookup_free(verify_lookup *lookup)
{
    verify_hasher_free(&lookup->hasher);
    qb_arena_free(&lookup->arena);
}

#include "sql/verify/digest.h"

#include <pthread.h>
#include <xxhash.h>

#include "format/canonical.h"
#include "format/cell_conversion.h"
#include "format/id.h"

/* Starts no canonical form. */
#define UNCONVERTIBLE_MARK '!'

static uint64_t seed;

static void generate_seed(void)
{
    const qb_id random = qb_id_generate(&(qb_id_generator){0});
    seed = XXH3_64bits(random.bytes, sizeof random.bytes);
}

static verify_digest hash_bytes(const char *bytes, size_t size)
{
    const XXH128_hash_t hash = XXH3_128bits_withSeed(bytes, size, seed);
    return (verify_digest){hash.low64, hash.high64};
}

/* Between equal types a conversion would only cost time, and reject values that both tables hold,
 * such as MariaDB's invalid ENUM value. */
static bool has_same_type(const verify_pair *pair, size_t index)
{
    const char *source_type = verify_get_sql_column(pair, VERIFY_SOURCE, index)->declared_type;
    const char *replica_type = verify_get_sql_column(pair, VERIFY_REPLICA, index)->declared_type;
    return pair->sides[VERIFY_SOURCE].database->session->dialect ==
               pair->sides[VERIFY_REPLICA].database->session->dialect &&
           verify_get_column(pair, VERIFY_SOURCE, index)->kind ==
               verify_get_column(pair, VERIFY_REPLICA, index)->kind &&
           source_type && replica_type && strcmp(source_type, replica_type) == 0;
}

static qbr_status reset_hasher(verify_hasher *hasher, qbr_error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    qb_buffer_clear(&hasher->form);
    if (hasher->is_same_type)
        return QBR_OK;
    pthread_once(&once, generate_seed);
    hasher->is_same_type = calloc(hasher->pair->column_count, sizeof *hasher->is_same_type);
    if (!hasher->is_same_type)
        return qb_fail_memory(error);
    for (size_t i = 0; i < hasher->pair->column_count; i++)
        hasher->is_same_type[i] = has_same_type(hasher->pair, i);
    return QBR_OK;
}

qbr_status verify_convert_cell(verify_hasher *hasher, verify_side_index side, size_t index,
                               qb_span cell, qb_span *out, qbr_error *error)
{
    const verify_pair *pair = hasher->pair;
    const bool is_source = side == VERIFY_SOURCE;
    qb_arena_clear(&hasher->arena);
    hasher->converter.arena = &hasher->arena;
    hasher->converter.allows_rounding = is_source && pair->rules->allows_rounding;
    return qb_convert_cell(
        &hasher->converter, verify_get_column(pair, side, index), cell,
        verify_get_column(pair, is_source ? VERIFY_REPLICA : VERIFY_SOURCE, index), out,
        &hasher->export_scratch, error);
}

/* The size follows each form, so that no two rows have the same concatenation. */
static qbr_status add_cell(verify_hasher *hasher, verify_side_index side, size_t index,
                           const qb_span *cells, const qb_span *parsed_cells, qbr_error *error)
{
    const size_t start = hasher->form.size;
    qb_span cell = cells[index];
    qbr_status status = QBR_OK;
    if (parsed_cells && parsed_cells[index].data)
        cell = parsed_cells[index];
    else if (side == VERIFY_SOURCE && cell.data && !hasher->is_same_type[index])
        status = verify_convert_cell(hasher, side, index, cells[index], &cell, error);
    if (status == QBR_OK) {
        qb_canonical_add_cell(&hasher->form, verify_get_column(hasher->pair, VERIFY_REPLICA, index),
                              cell, &hasher->form_scratch);
    } else if (status == QBR_ITEM) {
        qb_buffer_add_char(&hasher->form, UNCONVERTIBLE_MARK);
        qb_buffer_add_span(&hasher->form, cells[index]);
    } else {
        return status;
    }
    const uint32_t size = (uint32_t)(hasher->form.size - start);
    qb_buffer_add(&hasher->form, &size, sizeof size);
    return hasher->form.failed ? qb_fail_memory(error) : QBR_OK;
}

qbr_status verify_hash_row(verify_hasher *hasher, verify_side_index side, const qb_span *cells,
                           const qb_span *parsed_cells, verify_row_digests *out, qbr_error *error)
{
    const verify_pair *pair = hasher->pair;
    size_t key_size = 0;
    bool has_null_key = false;
    if (reset_hasher(hasher, error) != QBR_OK)
        return error->status;
    for (size_t i = 0; i < pair->column_count; i++) {
        if (add_cell(hasher, side, i, cells, parsed_cells, error) != QBR_OK)
            return error->status;
        if (i < pair->key_count) {
            key_size = hasher->form.size;
            has_null_key |= !cells[i].data;
        }
    }
    out->row = hash_bytes(hasher->form.data, hasher->form.size);
    out->key = has_null_key ? out->row : hash_bytes(hasher->form.data, key_size);
    return QBR_OK;
}

qbr_status verify_hash_cell(verify_hasher *hasher, verify_side_index side, size_t index,
                            const qb_span *cells, const qb_span *parsed_cells, verify_digest *out,
                            qbr_error *error)
{
    if (reset_hasher(hasher, error) != QBR_OK ||
        add_cell(hasher, side, index, cells, parsed_cells, error) != QBR_OK)
        return error->status;
    *out = hash_bytes(hasher->form.data, hasher->form.size);
    return QBR_OK;
}

void verify_hasher_free(verify_hasher *hasher)
{
    free(hasher->is_same_type);
    qb_converter_free(&hasher->converter);
    qb_arena_free(&hasher->arena);
    qb_buffer_free(&hasher->form);
    qb_buffer_free(&hasher->export_scratch);
    qb_buffer_free(&hasher->form_scratch);
    *hasher = (verify_hasher){0};
}

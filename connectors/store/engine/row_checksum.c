#include "store/engine/row_checksum.h"

#include <assert.h>
#include <endian.h>

#include "format/checksum.h"

enum {
    MAX_INTEGER_RUN = 16
};

/* A run of integer columns is hashed at once, and any other column alone. Each hash, plus SQLite's
 * code for the next type, is the seed of the next. */
static uint64_t add_integers(uint64_t hash, const int64_t *values, size_t count)
{
    uint64_t bytes[MAX_INTEGER_RUN];
    assert(count <= MAX_INTEGER_RUN);
    for (size_t i = 0; i < count; i++)
        bytes[i] = htole64((uint64_t)values[i]);
    return count == 0 ? hash
                      : qb_compute_checksum((qb_span){(const char *)bytes, count * sizeof *bytes},
                                            hash + SQLITE_INTEGER);
}

static int64_t finish_checksum(uint64_t hash)
{
    return (int64_t)(hash >> 18) + 1;
}

int64_t row_compute_checksum(const int64_t *columns, size_t count, qb_span blob)
{
    const uint64_t hash = add_integers(0, columns, count);
    return finish_checksum(blob.data ? qb_compute_checksum(blob, hash + SQLITE_BLOB) : hash);
}

static void on_checksum(sqlite3_context *context, int count, sqlite3_value **values)
{
    int64_t integers[MAX_INTEGER_RUN];
    size_t integer_count = 0;
    uint64_t hash = 0;
    for (int i = 0; i < count; i++) {
        const int type = sqlite3_value_type(values[i]);
        if (type != SQLITE_INTEGER || integer_count == MAX_INTEGER_RUN) {
            hash = add_integers(hash, integers, integer_count);
            integer_count = 0;
        }
        if (type == SQLITE_INTEGER) {
            integers[integer_count++] = sqlite3_value_int64(values[i]);
        } else {
            const char *data = sqlite3_value_blob(values[i]);
            hash = qb_compute_checksum(
                (qb_span){data, data ? (size_t)sqlite3_value_bytes(values[i]) : 0},
                hash + (unsigned)type);
        }
    }
    sqlite3_result_int64(context, finish_checksum(add_integers(hash, integers, integer_count)));
}

static void on_bit_count(sqlite3_context *context, [[maybe_unused]] int count,
                         sqlite3_value **values)
{
    sqlite3_result_int(context, __builtin_popcountll((uint64_t)sqlite3_value_int64(values[0])));
}

static void on_bit_or_step(sqlite3_context *context, [[maybe_unused]] int count,
                           sqlite3_value **values)
{
    int64_t *mask = sqlite3_aggregate_context(context, sizeof *mask);
    if (mask)
        *mask |= sqlite3_value_int64(values[0]);
    else
        sqlite3_result_error_nomem(context);
}

static void on_bit_or_final(sqlite3_context *context)
{
    const int64_t *mask = sqlite3_aggregate_context(context, 0);
    sqlite3_result_int64(context, mask ? *mask : 0);
}

void row_checksum_register(store_db *db)
{
    const int flags = SQLITE_UTF8 | SQLITE_DETERMINISTIC | SQLITE_INNOCUOUS;
    db_fail(db, sqlite3_create_function(db->handle, "checksum", -1, flags, nullptr, on_checksum,
                                        nullptr, nullptr));
    db_fail(db, sqlite3_create_function(db->handle, "bit_count", 1, flags, nullptr, on_bit_count,
                                        nullptr, nullptr));
    db_fail(db, sqlite3_create_function(db->handle, "bit_or", 1, flags, nullptr, nullptr,
                                        on_bit_or_step, on_bit_or_final));
}

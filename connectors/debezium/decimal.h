/* Kafka Connect's decimal: the base64 of an integer in two's complement, most significant byte
 * first, and a scale. The functions allocate in @p arena, whose `failed` the caller checks. */
#ifndef QB_DEBEZIUM_DECIMAL_H
#define QB_DEBEZIUM_DECIMAL_H

#include "base/arena.h"
#include "format/number.h"

/** Appends the base64 of @p number times ten to the power of @p scale. Returns false if that is
 * not an integer, or if @p number has an exponent. */
bool debezium_write_decimal(qb_buffer *out, const qb_number *number, int64_t scale,
                            qb_arena *arena);

/** Appends a JSON number. Returns false if @p base64 is malformed, or if the number has more digits
 * than any database's. */
bool debezium_read_decimal(qb_buffer *out, qb_span base64, int64_t scale, qb_arena *arena);

#endif

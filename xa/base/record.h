/* Named values, as one JSON object or as a "name: value" line for each. */
#ifndef QB_BASE_RECORD_H
#define QB_BASE_RECORD_H

#include "base/buffer.h"

/** To initialize, set `json` and zero the other members. */
typedef struct qb_record {
    bool json;
    qb_buffer text;
} qb_record;

/** If @p value is nullptr, the field is null in JSON and omitted in text. */
void record_add_text(qb_record *record, const char *name, const char *value);
void record_add_number(qb_record *record, const char *name, int64_t value);
/** A negative @p value is written like a nullptr value in record_add_text(). */
void record_add_optional_number(qb_record *record, const char *name, int64_t value);
void record_add_flag(qb_record *record, const char *name, bool value);

/** A @p timestamp of 0 is written like a nullptr value in record_add_text(). */
void record_add_timestamp(qb_record *record, const char *name, int64_t timestamp);

/** Writes the JSON @p record as the next value of @p out (see json_writer.h), and frees
 * @p record. */
void record_end(qb_record *record, qb_buffer *out);

#endif

/* A path into a nested JSON or XML body, such as "customer.name" or "lines[0].sku". A member's name
 * may have dots itself, so each step takes the longest name that the document has. */
#ifndef QB_MESSAGE_PATH_H
#define QB_MESSAGE_PATH_H

#include "base/arena.h"
#include "format/field.h"

enum {
    QB_MAX_PATH_DEPTH = 32
};

/** The members of a document, or of one of its fields. */
typedef struct qb_path_level {
    qb_field_list members;
    bool has_indexes; /* A number selects an element. */
} qb_path_level;

/** Storage for the members at each depth. Must be zero-initialized. */
typedef struct qb_path_reader {
    qb_field_vector levels[QB_MAX_PATH_DEPTH];
} qb_path_reader;

/** Fails with QBR_USAGE if @p path is empty or too deep. */
qbr_status qb_path_check(qb_span path, qbr_error *error);

/** Returns the member of @p level with which @p path begins, or nullptr. Advances @p path past that
 * step, or sets it to "no value" after its last. Sets @p is_ambiguous if the step is a name that
 * several members have. */
const qb_field *qb_path_find_member(qb_path_level level, qb_span *path, bool *is_ambiguous);

/** Sets @p out to the members of @p parent, of which a JSON scalar has none. They are valid until
 * the next call with that @p depth. */
qbr_status qb_path_read_members(qb_path_reader *reader, size_t depth, const qb_field *parent,
                                qb_path_level *out, qb_arena *arena, qbr_error *error);

/** Returns the field at @p path among @p fields, or nullptr if there is none or a nested name
 * repeats. */
const qb_field *qb_path_find(qb_path_reader *reader, qb_field_list fields, qb_span path,
                             qb_arena *arena);

void qb_path_reader_free(qb_path_reader *reader);

#endif

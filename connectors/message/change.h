/* Parses the envelope in which a sync sends a change. */
#ifndef QB_MESSAGE_CHANGE_H
#define QB_MESSAGE_CHANGE_H

#include "message/document.h"

/** The member of `source` which says that the table's key has changed since the change's `key` was
 * chosen. That `key` may then denote several rows, and a truncation follows. */
#define QB_OBSOLETE_KEY_MEMBER "has_obsolete_key"

/** The member of `source` which says that `after` omits values that the update has not changed. */
#define QB_PARTIAL_ROW_MEMBER "has_partial_row"

/** A member of the envelope that is a JSON object. */
typedef struct qb_change_member {
    qb_span json; /* "No value" if the member is missing or null. */
    qb_field_list fields;
} qb_change_member;

typedef struct qb_change {
    char op; /* One of "rcudt". */
    qb_change_member key, before, after, source;
} qb_change;

/** The spans in @p out point into @p message or @p arena, and its fields into @p scratch. Fails
 * with QBR_ITEM if @p message is not a change envelope. */
qbr_status qb_change_read(qb_change *out, const qb_message *message, qb_document *scratch,
                          qb_arena *arena, qbr_error *error);

/** Returns a string member of the change's `source`, or "no value". */
qb_span qb_change_get_source_member(const qb_change *change, const char *name);

bool qb_change_has_obsolete_key(const qb_change *change);
bool qb_change_has_partial_row(const qb_change *change);

/** The members of `source` that identify a table. A missing member is "no value". */
typedef struct qb_change_source {
    qb_span connector;
    qb_span database_id;
    qb_span schema;
    qb_span table;
    /* Space-separated table ids: each upstream table's, and then the source table's. */
    qb_span lineage;
} qb_change_source;

qb_change_source qb_change_get_source(const qb_change *change);

/** Compares the connector, the schema and the table. */
bool qb_change_source_names_equal(const qb_change_source *first, const qb_change_source *second);

/** Returns the last id of the lineage, which is that of the source table. */
qb_span qb_change_get_table_id(const qb_change_source *source);

/** Returns how often @p table_id occurs in the lineage, or 0 if @p table_id is empty. */
size_t qb_change_count_in_lineage(const qb_change_source *source, qb_span table_id);

/** Appends the headers of an update's `before` image to @p headers, under prefixed names. A message
 * needs them only if they differ from those of its `after` image. */
void qb_change_add_before_headers(qb_buffer *headers, qb_span before_headers);

/** Returns the headers with which to read the `before` image of a message that has @p headers. */
qb_span qb_change_get_before_headers(qb_span headers, qb_arena *arena);

/** Whether the body of @p message has the prefix of a change envelope. A change must not be
 * skipped, or reordered with a later change of its row, or a replica would diverge permanently. */
static inline bool qb_is_change(const qb_message *message)
{
    const size_t op_end = strlen("{\"op\":\"c");
    return message->body.size > op_end && qb_span_starts_with(message->body, "{\"op\":\"") &&
           qb_span_starts_with(qb_span_skip(message->body, op_end), "\",\"key\":");
}

static inline bool qb_is_truncation(const qb_message *message)
{
    return qb_is_change(message) && qb_span_starts_with(message->body, "{\"op\":\"t");
}

/** Whether @p message is a change from a write-ahead log that is not the last of its transaction.
 */
bool qb_change_has_successor(const qb_message *message);

/** Whether @p next is a later change of the source transaction of @p previous. */
bool qb_change_continues_transaction(const qb_message *previous, const qb_message *next);

/** Hashes of the table and the row that a change affects. */
typedef struct qb_change_scope {
    uint64_t table_hash;
    uint64_t row_hash;
    bool affects_table; /* Also set if the change affects several rows, as a key update does. */
} qb_change_scope;

qb_change_scope qb_change_get_scope(const qb_message *message, qb_arena *arena);

#endif

/* Converts a change to an edit of its target table. */
#ifndef QB_SQL_REPLICA_CHANGE_READER_H
#define QB_SQL_REPLICA_CHANGE_READER_H

#include "message/change.h"
#include "sql/replica/replica.h"

/** Identifies a change in an error message. */
typedef struct sql_change_label {
    qb_id id;
    qb_span key; /* `key` and `row` are JSON, or "no value". */
    qb_span row;
} sql_change_label;

/** What a change has besides its edit. The spans are in the batch. */
typedef struct sql_change_details {
    sql_change_label label;
    uint64_t prefix_count; /* See qb_item. */
    const char *rejection; /* Why the edit cannot be written, or nullptr. */
    bool has_key_mismatch; /* The source's key does not fit the table's, so only a truncation
                           replaces the change. */
    /* The text of a key that the table cannot hold. The edit's key is then nullptr. */
    qb_span invalid_old_key;
    qb_span invalid_new_key;
} sql_change_details;

/** Fails unless the key of @p target distinguishes exactly the rows that the source's key does, or
 * can be checked for that. Sets `target->source_key_count`. */
qbr_status sql_validate_key(sql_replica_table *target, const qb_change *change, qb_arena *arena,
                            qbr_error *error);

/** Sets @p out to the details of a change that has `has_key_mismatch`. */
void sql_set_key_mismatch(sql_change_details *out, qb_id id, const char *reason, const char *hint,
                          qb_arena *arena);

/** Sets the keys and the row of @p edit, whose target is set. Fails with QBR_ITEM if the table
 * cannot hold a value. */
qbr_status sql_read_edit(sql_edit *edit, const qb_change *change, qb_span headers, qb_arena *arena,
                         qbr_error *error);

/** After sql_read_edit() has failed, sets each key of @p edit, or else its text in @p details. */
void sql_read_keys(sql_edit *edit, sql_change_details *details, const qb_change *change,
                   qb_span headers, qb_arena *arena);

/** Prepends the table and the key of a change to @p error. */
void sql_add_change_context(qbr_error *error, const sql_replica_table *target,
                            const sql_change_label *label);

/** Gives @p error, unless it has one, the hint for a change that a later one can replace. */
void sql_set_resume_hint(qbr_error *error);

#endif

/* Maps the relations of a stream to the synced tables, and their columns to a message format. */
#ifndef QB_WAL_RELATION_H
#define QB_WAL_RELATION_H

#include "sql/capture/envelope.h"
#include "wal/pgoutput.h"
#include "wal/progress.h"

/** A relation's columns, as the stream last described them. Only the last two members change
 * once an event refers to it. */
typedef struct wal_relation {
    uint32_t id;
    size_t column_count;
    qb_span *entries;    /* For each column, its name, a space and its type. */
    uint64_t generation; /* Of the members below, or 0. */

    wal_table *table;                       /* nullptr if the relation is not synced. */
    const wal_table_state *evaluated_state; /* The state of `table` whose query applies. */
    sync_format *format;
    size_t *cell_indexes; /* For each column, its index among the cells of `format`. */
    /* The same for each input and each result of the table's query: see evaluation.h. A result
     * that the stream has too is SIZE_MAX. */
    size_t input_count;
    size_t *input_indexes;
    size_t generated_count;
    size_t *generated_indexes;
    /* An input was dropped, renamed or retyped, or a selected column may have been replaced. No row
     * can be sent. */
    bool lacks_input;
    bool is_catalog_checked; /* Since the stream last described the relation. */
} wal_relation;

/** Set the first two members, and zero the others. */
typedef struct wal_relations {
    const wal_progress *progress;
    sync_envelopes *envelopes;
    uint64_t generation; /* Increment this when a table's state or next state is replaced. */
    uint32_t xid;        /* Of the transaction that is being read. */
    qb_arena arena;
    QB_VECTOR(wal_relation *) sorted; /* By `id`. */
} wal_relations;

/** Records the relation that @p frame describes. */
qbr_status wal_define_relation(wal_relations *relations, const pgoutput_frame *frame,
                               qbr_error *error);

qbr_status wal_get_relation(wal_relation **out, wal_relations *relations, uint32_t id,
                            qbr_error *error);

/** Gets the format for rows of @p table that have @p column_set, or with "no value" the columns of
 * the table's definition. */
qbr_status wal_get_format(sync_format **out, sync_envelopes *envelopes, const wal_table *table,
                          qb_span column_set, qbr_error *error);

void wal_relations_free(wal_relations *relations);

#endif

/* Reads the definitions in the headers of a batch. The headers are untrusted. */
#ifndef QB_SQL_REPLICA_ANNOUNCED_TABLES_H
#define QB_SQL_REPLICA_ANNOUNCED_TABLES_H

#include "core/batch.h"
#include "message/change.h"
#include "sql/replica/table_definition.h"

typedef struct sql_announced_table {
    sql_table_definition definition;
    qb_span json;
    qb_change_source source; /* Of the message that has the definition. */
    size_t item_index;
    bool is_arriving;     /* That message is a change of this table. */
    bool is_redefinition; /* An earlier message of the batch has another definition. */
    bool is_truncated;    /* By a message of the batch. */
} sql_announced_table;

typedef QB_VECTOR(sql_announced_table) sql_announced_table_vector;

/** Appends the definitions that the messages of @p batch have for their own tables, in the batch's
 * arena. Rejects the first message with an invalid header, and reads no further. */
qbr_status sql_read_arriving_tables(sql_announced_table_vector *tables, qb_batch *batch,
                                    qbr_error *error);

/** Like sql_read_arriving_tables(), for the other tables of the sync that @p tables lacks. */
qbr_status sql_read_other_tables(sql_announced_table_vector *tables, qb_batch *batch,
                                 qbr_error *error);

/** Returns the index of the first rejected item of @p batch, or its item count. */
size_t sql_find_first_rejection(const qb_batch *batch);

/** Reads the source of the change in @p message. Fails with QBR_ITEM if that is no change. */
qbr_status sql_read_message_source(qb_change_source *out, const qb_message *message,
                                   qb_arena *arena, qbr_error *error);

#endif

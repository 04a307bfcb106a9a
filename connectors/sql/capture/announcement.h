/* Adds the headers of replica/schema_headers.h to a sync's messages. A definition, or a value of a
 * sequence, is added to every batch that needs it until one such batch has committed. */
#ifndef QB_SQL_CAPTURE_ANNOUNCEMENT_H
#define QB_SQL_CAPTURE_ANNOUNCEMENT_H

#include "sql/capture/log.h"

/** The state of one run. Its functions are thread-safe. */
typedef struct sync_announcer sync_announcer;

/** A truncation, or the first message of its batch that has `definition`. */
typedef struct sync_first_message {
    qb_id id;
    qb_span definition; /* From sql_write_definition(). */
    bool is_truncation;
} sync_first_message;

typedef QB_VECTOR(sync_first_message) sync_first_message_vector;

/** Returns nullptr if allocation fails. */
sync_announcer *sync_announcer_create(const sync_header_limits *limits);

/** Accepts nullptr. */
void sync_announcer_free(sync_announcer *announcer);

/** Sets the sync's tables to those with the capture definitions in @p definitions. */
qbr_status sync_announcer_set_tables(sync_announcer *announcer, const qb_span_vector *definitions,
                                     qbr_error *error);

/** Adds the headers to @p batch, whose changes have been read. @p first_messages is in the order of
 * the batch. Reads the sequences on @p session. */
qbr_status sync_announce(sync_announcer *announcer, sql_session *session,
                         const sync_first_message_vector *first_messages, qb_batch *batch,
                         qbr_error *error);

/** Records that @p batch has committed. */
void sync_announcer_confirm(sync_announcer *announcer, const qb_batch *batch);

#endif

/* The internal definition of qbr_message. */
#ifndef QB_CLIENT_MESSAGE_H
#define QB_CLIENT_MESSAGE_H

#include <qbridge/message.h>

#include "message/selector.h"

enum {
    MESSAGE_PART_COUNT = 6
};

struct qbr_message {
    qb_message view; /* Each of its spans is empty or followed by a NUL. */
    char id[QB_ID_TEXT_SIZE];
    int64_t delay_ms;
    int64_t time_to_live_ms;
    int64_t delivery_timeout_ms;
    bool any_kind;
    const char *setter_error; /* The error text of a failed setter, or nullptr. */
    qb_buffer
        parts[MESSAGE_PART_COUNT]; /* The storage for `view`, unless the message is borrowed. */
};

/** Initializes a message that owns no memory. @p out is valid as long as the bytes of @p view
 * are. */
void message_init_borrowed(qbr_message *out, const qb_message *view);

qbr_status message_copy(qbr_message **out, const qb_message *view, qbr_error *error);

/** Assigns @p message its id and timestamps for a send, and returns the form to store. The returned
 * headers may point into @p scratch. */
qb_message message_prepare_for_send(qbr_message *message, qb_id_generator *id_generator,
                                    bool is_remote, qb_buffer *scratch);

/** Converts @p selector, which may be nullptr, to conditions. */
qbr_status read_selector(qb_conditions *out, const qbr_selector *selector, qbr_error *error);

/** Appends the members of a message's JSON object, without the enclosing braces. */
void message_append_json_members(qb_buffer *out, const qb_message *view);

/** The only value of `setter_error` that is not a usage error. */
extern const char MESSAGE_NO_MEMORY[];

#endif

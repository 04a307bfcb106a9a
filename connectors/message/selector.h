/* Selects messages by id, subject, field or origin. A message must meet every condition. */
#ifndef QB_MESSAGE_SELECTOR_H
#define QB_MESSAGE_SELECTOR_H

#include "message/message.h"

/** Not thread-safe. */
typedef struct qb_selector qb_selector;

typedef struct qb_conditions {
    const char *const *ids; /* Any must match. nullptr, or terminated by nullptr. */
    /* "*" matches one dot-separated part, and a final ">" all remaining parts. */
    const char *subject;
    /* Each "name=pattern" must match. nullptr, or terminated by nullptr. */
    const char *const *fields;
    const char *origin; /* The queue from which a message was dead-lettered. */
    bool is_delayed; /* Selects among the messages that are not due yet, which only a store has. */
} qb_conditions;

/** Sets @p out to nullptr, which selects every message, if there is no condition. */
qbr_status qb_selector_open(qb_selector **out, const qb_conditions *conditions, qbr_error *error);

bool qb_selector_matches(qb_selector *selector, const qb_message *message);

/** On a sync's truncation, the template from which the subjects of its rows were made. */
#define QB_SUBJECT_TEMPLATE_HEADER "subject-template"

/** Like qb_selector_matches(), and also true for a truncation if @p selector could match a row of
 * its table. */
bool qb_selector_matches_subscription(qb_selector *selector, const qb_message *message);

void qb_selector_free(qb_selector *selector);

#endif

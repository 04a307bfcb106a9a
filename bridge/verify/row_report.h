/* Describes a key that differs, with its current values. */
#ifndef QB_VERIFY_ROW_REPORT_H
#define QB_VERIFY_ROW_REPORT_H

#include <qbridge/verify.h>

#include "sql/verify/lookup.h"

qbr_difference_kind verify_classify_key(const verify_candidate *candidate, bool is_confirmed);

/** Sets the key, the message and the columns of @p out, in the arena of @p lookup. `out->kind` must
 * be set. */
qbr_status verify_describe_key(verify_lookup *lookup, verify_candidate *candidate,
                               qbr_difference *out, qbr_error *error);

#endif

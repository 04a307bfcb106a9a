/* Formats the timestamps of messages, queues and jobs. */
#ifndef QB_BASE_TIMESTAMP_H
#define QB_BASE_TIMESTAMP_H

#include "base/buffer.h"

/** Appends @p milliseconds since 1970 as ISO 8601 in UTC, such as 2026-01-31T23:59:59.000Z. */
void qb_timestamp_format(qb_buffer *out, int64_t milliseconds);

#endif

/* The neutral definition of the columns that a sync sends. */
#ifndef QB_SQL_CAPTURE_SENT_DEFINITION_H
#define QB_SQL_CAPTURE_SENT_DEFINITION_H

#include "sql/capture/log.h"

/** Sets @p out, in @p arena, to the JSON definition of the changes that have @p layout, or to "no
 * value" if that is unknown. @p column_set is as for sync_add_format(). May use the session of
 * @p log. */
qbr_status sync_define_layout(qb_span *out, sync_log *log, const sync_layout *layout,
                              qb_span column_set, qb_arena *arena, qbr_error *error);

#endif

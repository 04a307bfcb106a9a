/* The sink of QBR_DELIVER, which passes each message to the caller. */
#ifndef QB_JOB_CALLBACK_SINK_H
#define QB_JOB_CALLBACK_SINK_H

#include <qbridge/move.h>

#include "core/sink.h"
#include "store/engine/store.h"

/** Passes @p view to `options->on_message` as a borrowed message, if that callback is set. */
qbr_status move_emit_message(const qbr_move_options *options, const qb_message *view,
                             qbr_error *error);

/** @p options must outlive the sink. @p store has its inbox. */
qbr_status callback_sink_open(qb_sink **out, qb_store *store, const qbr_move_options *options,
                              qbr_error *error);

#endif

/* A queue on a peer as a sink. */
#ifndef QB_REMOTE_SINK_H
#define QB_REMOTE_SINK_H

#include "remote/remote.h"

qbr_status remote_sink_open(qb_sink **out, const qb_target *target, const qb_sink_options *options,
                            qbr_error *error);

/** Returns the session of a @p sink from remote_sink_open(), which keeps owning that session. */
remote_session *remote_sink_get_session(const qb_sink *sink);

#endif

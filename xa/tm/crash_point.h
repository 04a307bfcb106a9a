#ifndef QB_TM_CRASH_POINT_H
#define QB_TM_CRASH_POINT_H

/** Marks a point in the protocol at which a crash leaves a distinct durable state. A no-op
 * that the fault tests replace at link time. */
void xa_mark_crash_point(const char *name);

#endif

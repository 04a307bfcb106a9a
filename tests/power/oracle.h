/* Jobs that move a few numbered items, and an oracle that checks the items' locations afterwards.
 * The oracle runs thousands of times, and so runs in the test's own process. */
#ifndef TESTS_POWER_ORACLE_H
#define TESTS_POWER_ORACLE_H

#include "harness/database.h"

typedef enum item_location {
    INPUT, /* The file "items". */
    TABLE,
    QUEUE,
    OTHER_QUEUE,
    OUTGOING_QUEUE,
    PEER_QUEUE
} item_location;

typedef struct job_spec {
    const char *name;
    const char *arguments; /* The qbridge command's arguments. */
    item_location from, to;
} job_spec;

extern const job_spec SEND, MOVE, OFFER_XA, OFFER_MARKER, TAKE_XA, TAKE_MARKER, FORWARD;

static inline bool uses_database(const job_spec *job)
{
    return job->from == TABLE || job->to == TABLE;
}

/** A cmocka setup for the job in @p state: a node, and a database or an offline peer. */
int set_up_job(void **state);

/** Fills the source of @p job with the items, and empties its destination. */
void reset_items(const job_spec *job);

/** Runs recovery, and returns a description of the violated invariant, or nullptr. @p status is the
 * job's exit status. */
const char *find_violation(const job_spec *job, int status);

/** Fails the test if find_violation() reports a violation. The message names @p fault. */
void expect_no_violation(const job_spec *job, int status, const char *fault);

/** The first 4096 bytes of @p path, as a string that is valid until the next test begins. */
const char *read_file_prefix(const char *path);

/** The event count that qbridge-system-faults wrote to the file "count". */
long read_event_count(void);

/** Returns the event to test after @p previous_event, which is 0 at first, or a number above
 * @p event_count at the end. A long run visits every event from 1 to @p event_count. Other runs
 * visit about @p sample_count events, selected by @p seed. */
long select_next_event(long previous_event, long event_count, long sample_count, uint64_t *seed);

#endif

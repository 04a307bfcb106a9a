/* The internal definition of qbr_node. */
#ifndef QB_NODE_NODE_H
#define QB_NODE_NODE_H

#include <pthread.h>
#include <qbridge/recovery.h>
#include <qbridge/resource.h>

#include "base/set.h"
#include "base/vector.h"
#include "store/engine/store.h"

typedef QB_VECTOR(struct pooled_run) pooled_run_vector;

struct qbr_node {
    qb_store *store;
    xa_manager manager;
    char *directory;
    qbr_log_fn *log;
    void *log_context;
    qbr_pulse_fn *activity_callback;
    void *activity_context;

    pthread_mutex_t mutex; /* Guards all members below. */
    pooled_run_vector idle_runs;
    struct open_xopen_manager *xopen_managers;
    qb_arena arena;
    QB_VECTOR(struct cached_credential)
    credentials; /* Database addresses from callers, including passwords. */
    /* See broker_cache.h. */
    QB_VECTOR(struct cached_broker) brokers;
    int64_t next_recovery_at;
    qb_set warning_hashes;
    QB_VECTOR(uint64_t)
    reachable_peers; /* Name hashes of the peers that answered their last request. */
};

/** Sets @p out to a copy of @p user_directory, or if that is nullptr to the default directory. */
qbr_status node_resolve_directory(char **out, const char *user_directory, qbr_error *error);

/** Passes @p line to the log callback. @p context is a qbr_node, so this can be a callback. */
void node_warn(void *context, const char *line);

static inline void node_report_activity(const qbr_node *node, qbr_activity activity,
                                        const char *error_text)
{
    if (node->activity_callback)
        node->activity_callback(node->activity_context, activity, error_text);
}

static inline const char *nullify_empty(const char *text)
{
    return text && *text ? text : nullptr;
}

/** For an in-memory node, QBR_COMMIT_AUTO resolves to QBR_COMMIT_MARKER and never prepares. */
static inline qbr_commit node_resolve_commit_mode(const qbr_node *node, qbr_commit requested)
{
    return requested == QBR_COMMIT_AUTO && node->manager.log->in_memory ? QBR_COMMIT_MARKER
                                                                        : requested;
}

/** Accepts 0 to 1000 years. A longer duration could overflow when added to a timestamp. */
static inline bool is_valid_duration(int64_t milliseconds)
{
    return milliseconds >= 0 && milliseconds <= 1000LL * 365 * 24 * 3600 * 1000;
}

/** Copies @p user_options, which may be nullptr or of another library version, to @p out. */
qbr_status read_options(void *out, size_t size, const void *user_options, qbr_error *error);

#endif

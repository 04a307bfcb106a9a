#include "node/recovery.h"

#include "base/wait.h"
#include "node/address.h"
#include "node/broker_cache.h"
#include "node/peer.h"
#include "node/registry.h"
#include "node/xopen_managers.h"
#include "remote/remote.h"
#include "sql/commit/participant.h"
#include "tm/recover.h"
#include "xopen/resource.h"

enum {
    /* Just under the interval at which a receiver rechecks claimed messages. */
    RECOVERY_INTERVAL_MS = 900,
    RECOVERY_BACKOFF_FACTOR =
        10 /* An unreachable database takes at most a tenth of a job's time. */
};

typedef struct cached_credential {
    const char *identity; /* The database's identity, without the marker table's part. */
    const char *persistent_address;
    const char *user_address;
} cached_credential;

static size_t get_database_identity_length(const char *identity)
{
    return strcspn(identity, "/");
}

static cached_credential *find_credential(const qbr_node *node, const xa_locator *database,
                                          bool match_address)
{
    const qb_span identity = {database->identity, get_database_identity_length(database->identity)};
    for (size_t i = 0; i < node->credentials.count; i++) {
        cached_credential *entry = &node->credentials.items[i];
        if (qb_span_equal_text(identity, entry->identity) &&
            (!match_address || strcmp(entry->persistent_address, database->address) == 0))
            return entry;
    }
    return nullptr;
}

void node_cache_credential(qbr_node *node, const xa_locator *database, const char *address)
{
    pthread_mutex_lock(&node->mutex);
    cached_credential *entry = find_credential(node, database, true);
    if (!entry && (entry = QB_VECTOR_PUSH(&node->credentials)) != nullptr)
        *entry = (cached_credential){
            qb_arena_copy(&node->arena, (qb_span){database->identity,
                                                  get_database_identity_length(database->identity)})
                .data,
            qb_arena_copy_text(&node->arena, database->address), ""};
    if (entry && strcmp(entry->user_address, address) != 0)
        entry->user_address = qb_arena_copy_text(&node->arena, address);
    pthread_mutex_unlock(&node->mutex);
}

static const char *find_user_address(qbr_node *node, const xa_locator *locator, bool match_address)
{
    pthread_mutex_lock(&node->mutex);
    const cached_credential *entry = find_credential(node, locator, match_address);
    const char *address = entry ? entry->user_address : nullptr;
    pthread_mutex_unlock(&node->mutex);
    return address;
}

static qbr_status reopen_database(const char *address, const xa_locator *locator, xa_resource **out,
                                  qbr_error *error)
{
    sql_session *session = nullptr;
    qbr_status status = sql_session_open(&session, address_connect_with_timeout, address, error);
    if (status == QBR_OK &&
        !qb_span_equal_text(
            (qb_span){locator->identity, get_database_identity_length(locator->identity)},
            session->identity))
        status = qb_fail(error, QBR_FAILED,
                         "%s now reaches a different database (identity %s, expected %.*s)",
                         session->connection->address, session->identity,
                         (int)get_database_identity_length(locator->identity), locator->identity);
    if (status == QBR_OK)
        status = sql_init_resource(session, locator, error);
    if (status == QBR_OK)
        *out = &session->resource;
    else
        sql_session_close(session);
    return status;
}

/* The caller holds the node's mutex. */
static uint64_t *find_reachable_peer(const qbr_node *node, uint64_t hash)
{
    for (size_t i = 0; i < node->reachable_peers.count; i++)
        if (node->reachable_peers.items[i] == hash)
            return &node->reachable_peers.items[i];
    return nullptr;
}

void node_record_peer_status(void *context, const char *peer, bool answered)
{
    qbr_node *node = context;
    const uint64_t hash = qb_span_hash(qb_span_from_text(peer), 0);
    pthread_mutex_lock(&node->mutex);
    uint64_t *entry = find_reachable_peer(node, hash);
    if (answered && !entry) {
        QB_VECTOR_ADD(&node->reachable_peers, hash);
    } else if (!answered && entry) {
        node->reachable_peers.count--;
        *entry = node->reachable_peers.items[node->reachable_peers.count];
    }
    pthread_mutex_unlock(&node->mutex);
}

static const char *parse_peer_name(const char *address)
{
    return qb_span_starts_with(qb_span_from_text(address), REMOTE_PREFIX)
               ? address + strlen(REMOTE_PREFIX)
               : nullptr;
}

static qbr_status reopen_peer(qbr_node *node, const char *name, xa_resource **out, qbr_error *error)
{
    qb_peer peer;
    qbr_status status = peer_find(node, qb_span_from_text(name), &peer, error);
    if (status == QBR_OK)
        status = remote_resource_open(out, &peer, node_warn, node, error);
    node_record_peer_status(node, name, status == QBR_OK);
    return status;
}

/* Returns the connector of the broker at @p address, or nullptr. */
static const qb_connector *find_broker(const char *address)
{
    const qb_connector *connector = nullptr;
    return registry_find_broker_address(address, &connector) == address ? connector : nullptr;
}

static qbr_status reopen_broker(qbr_node *node, const char *address, xa_resource **out,
                                qbr_error *error)
{
    const qb_connector *connector = find_broker(address);
    const qb_target target = {.address = node_get_cached_broker(node, address).address,
                              .store = node->store,
                              .on_peer_status = node_record_peer_status,
                              .context = node};
    if (!connector->reopen_resource)
        return qb_fail(error, QBR_FAILED, "this qbridge was built without %s", connector->product);
    return connector->reopen_resource(out, &target, error);
}

/* Tries the recorded address first, since only its role may finish the branch. If the database has
 * moved, falls back to a caller's cached address for the same database identity. */
qbr_status node_reopen_resource(void *context, const xa_locator *locator, xa_resource **out,
                                qbr_error *error)
{
    if (qb_span_starts_with(qb_span_from_text(locator->address), XOPEN_PREFIX))
        return node_reopen_xopen_manager(context, locator, out, error);
    if (parse_peer_name(locator->address))
        return reopen_peer(context, parse_peer_name(locator->address), out, error);
    if (find_broker(locator->address))
        return reopen_broker(context, locator->address, out, error);
    const char *exact_address = find_user_address(context, locator, true);
    const char *fallback_address =
        exact_address ? nullptr : find_user_address(context, locator, false);
    qbr_status status =
        reopen_database(exact_address ? exact_address : locator->address, locator, out, error);
    if (status != QBR_OK && fallback_address &&
        (status = reopen_database(fallback_address, locator, out, error)) == QBR_OK)
        (*out)->address_changed = true;
    return status;
}

static qbr_status reopen_if_reachable(void *context, const xa_locator *locator, xa_resource **out,
                                      qbr_error *error)
{
    qbr_node *node = context;
    const bool is_broker = find_broker(locator->address) != nullptr;
    const char *peer = is_broker ? locator->address : parse_peer_name(locator->address);
    pthread_mutex_lock(&node->mutex);
    const bool is_unreachable =
        peer && !find_reachable_peer(node, qb_span_hash(qb_span_from_text(peer), 0));
    pthread_mutex_unlock(&node->mutex);
    if (is_unreachable && is_broker)
        return qb_fail(error, QBR_TRANSIENT, "no job of this process has reached that broker yet");
    return is_unreachable ? qb_fail(error, QBR_TRANSIENT,
                                    "the outcome has not been sent to peer \"%s\" yet", peer)
                          : node_reopen_resource(context, locator, out, error);
}

typedef struct recovery_summary {
    qbr_node *node;
    const qbr_recovery_options *options;
    size_t resolved_count;
    size_t unresolved_count;
    qbr_tx_fn *on_unresolved;
    void *context;
    qbr_error first_error; /* The reason of the first unresolved transaction. */
} recovery_summary;

static void warn_once(qbr_node *node, const qbr_tx_info *tx)
{
    qbr_error warning;
    qb_error_set(&warning, QBR_CAUSE_OTHER, "transaction %s is %s (%s); see \"qbridge tx list\"",
                 tx->id, tx->state == QBR_TX_IN_DOUBT ? "in doubt" : "unresolved", tx->reason);
    const uint64_t hash = qb_span_hash(qb_span_from_text(warning.message), 0);
    pthread_mutex_lock(&node->mutex);
    const bool is_new =
        !qb_set_contains(&node->warning_hashes, hash) && qb_set_add(&node->warning_hashes, hash);
    pthread_mutex_unlock(&node->mutex);
    if (is_new)
        node_warn(node, warning.message);
}

static void on_recovery_result(void *context, const xa_recovery_result *result)
{
    static const qbr_tx_state states[] = {
        [XA_RUNNING] = QBR_TX_RUNNING,      [XA_WAITING] = QBR_TX_WAITING,
        [XA_UNDECIDABLE] = QBR_TX_IN_DOUBT, [XA_FOREIGN] = QBR_TX_FOREIGN,
        [XA_COMMITTED] = QBR_TX_COMMITTED,  [XA_ROLLED_BACK] = QBR_TX_ROLLED_BACK,
        [XA_RELEASED] = QBR_TX_ROLLED_BACK, [XA_DAMAGED] = QBR_TX_DAMAGED,
        [XA_ABANDONED] = QBR_TX_ABANDONED};
    recovery_summary *summary = context;
    const xa_name id = xa_id_format(&result->id, XA_TRANSACTION);
    const qbr_tx_info tx = {id.text, states[result->state], result->resource, result->reason,
                            result->started_at};
    const bool is_unresolved = tx.state == QBR_TX_WAITING || tx.state == QBR_TX_IN_DOUBT;
    if (is_unresolved && summary->unresolved_count++ == 0)
        qb_error_set(&summary->first_error, QBR_CAUSE_OTHER, "%s", tx.reason);
    summary->resolved_count += !is_unresolved;
    if (is_unresolved && summary->on_unresolved)
        summary->on_unresolved(summary->context, &tx);
    if (tx.state == QBR_TX_DAMAGED) {
        qbr_error warning;
        qb_error_set(&warning, QBR_CAUSE_DAMAGED, "damage: %s", tx.reason);
        node_warn(summary->node, warning.message);
    }
    if (!summary->options && is_unresolved)
        warn_once(summary->node, &tx);
    else if (summary->options && summary->options->visit && result->state != XA_RELEASED)
        summary->options->visit(summary->options->context, &tx);
}

static xa_resource *filter_two_phase_resource(xa_resource *database)
{
    return database && database->locator.role == XA_PREPARES ? database : nullptr;
}

bool node_recover(qbr_node *node, xa_resource *database, bool force)
{
    const int64_t start = qb_monotonic_ms();
    pthread_mutex_lock(&node->mutex);
    const bool is_due = force || start >= node->next_recovery_at;
    if (is_due)
        node->next_recovery_at = start + RECOVERY_INTERVAL_MS;
    pthread_mutex_unlock(&node->mutex);
    if (!is_due)
        return false;

    recovery_summary summary = {.node = node};
    const xa_recovery_options sweep = {.extra_resource = filter_two_phase_resource(database),
                                       .report = on_recovery_result,
                                       .context = &summary};
    qbr_error ignored; /* The next use of the store or the database reports the same error. */
    (void)xa_recover(&(xa_manager){node->manager.log, reopen_if_reachable, node}, &sweep, &ignored);
    if (summary.unresolved_count > 0) {
        pthread_mutex_lock(&node->mutex);
        node->next_recovery_at += (qb_monotonic_ms() - start) * RECOVERY_BACKOFF_FACTOR;
        pthread_mutex_unlock(&node->mutex);
    }
    return summary.resolved_count > 0;
}

void node_recover_fully(qbr_node *node, qbr_tx_fn *visit, void *context)
{
    recovery_summary summary = {.node = node, .on_unresolved = visit, .context = context};
    qbr_error ignored;
    (void)xa_recover(&node->manager,
                     &(xa_recovery_options){.report = on_recovery_result, .context = &summary},
                     &ignored);
}

static qbr_status check_recovery_summary(const recovery_summary *summary,
                                         const qbr_recovery_options *options, qbr_error *error)
{
    if (options->action == QBR_RECOVER && summary->unresolved_count > 0) {
        (void)qb_fail(error, QBR_UNKNOWN, "recovery is incomplete (%zu unresolved): %s",
                      summary->unresolved_count, summary->first_error.message);
        qb_error_set_hint(error,
                          "retry later, supply a password with --db, or decide manually with "
                          "\"qbridge tx resolve\"");
        return QBR_UNKNOWN;
    }
    if (options->action == QBR_RECOVER || options->action == QBR_RECOVER_LIST)
        return QBR_OK;
    if (summary->unresolved_count > 0) {
        (void)qb_fail(error, QBR_FAILED, "transaction %s was not resolved: %s", options->id,
                      summary->first_error.message);
        qb_error_set_hint(error, "\"qbridge tx recover\" is safe; --force overrides this check, "
                                 "and can lose or duplicate items");
        return QBR_FAILED;
    }
    if (summary->resolved_count == 0)
        return qb_fail_as(error, QBR_FAILED, QBR_CAUSE_NOT_FOUND,
                          "no branch of transaction %s was found; if the branch is in a database "
                          "that this node has no record of, add --db, or for a peer --db peer:NAME",
                          options->id);
    return QBR_OK;
}

qbr_status qbr_node_recover(qbr_node *node, const qbr_recovery_options *options, qbr_error *error)
{
    static const xa_action actions[] = {[QBR_RECOVER] = XA_RECOVER,
                                        [QBR_RECOVER_LIST] = XA_LIST,
                                        [QBR_RECOVER_COMMIT] = XA_COMMIT,
                                        [QBR_RECOVER_ROLLBACK] = XA_ROLLBACK};
    qbr_recovery_options resolved_options;
    if (read_options(&resolved_options, sizeof resolved_options, options, error) != QBR_OK)
        return error->status;
    if ((size_t)resolved_options.action >= QB_COUNT(actions))
        return qb_fail(error, QBR_USAGE, "invalid qbr_recovery_options.action: %d",
                       (int)resolved_options.action);
    recovery_summary summary = {.node = node, .options = &resolved_options};
    xa_recovery_options sweep = {.action = actions[resolved_options.action],
                                 .force = resolved_options.force,
                                 .report = on_recovery_result,
                                 .context = &summary};
    const qb_span id = qb_span_from_text(resolved_options.id);
    if ((sweep.action == XA_COMMIT || sweep.action == XA_ROLLBACK) &&
        !xa_id_parse(&sweep.target, id, XA_TRANSACTION) &&
        !xa_id_parse(&sweep.target, id, XA_BRANCH))
        return qb_fail(error, QBR_USAGE, "\"%.*s\" is not the id of a qbridge transaction",
                       QB_SPAN_ARGS(id));

    sql_session *session = nullptr;
    xa_resource *peer = nullptr;
    if (parse_peer_name(resolved_options.database)) {
        if (reopen_peer(node, parse_peer_name(resolved_options.database), &peer, error) != QBR_OK)
            return error->status;
        sweep.extra_resource = peer;
    } else if (resolved_options.database) {
        if (sql_session_open(&session, address_connect, resolved_options.database, error) != QBR_OK)
            return error->status;
        sql_init_two_phase_resource(session);
        node_cache_credential(node, &session->resource.locator, resolved_options.database);
        sweep.extra_resource = &session->resource;
    }
    const qbr_status status = xa_recover(&node->manager, &sweep, error);
    sql_session_close(session);
    if (peer)
        peer->ops->close(peer);
    return status == QBR_OK ? check_recovery_summary(&summary, &resolved_options, error) : status;
}

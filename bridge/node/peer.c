#include "node/peer.h"

#include "node/address.h"
#include "node/token.h"
#include "remote/credentials.h"

#include <errno.h>
#include <qbridge/peer.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Symbolic links are not resolved, because secrets are rotated by replacing a link. */
static qbr_status make_absolute_path(char out[QB_SETTING_SIZE], const char *path, qbr_error *error)
{
    char *working_directory = path[0] == '/' ? nullptr : getcwd(nullptr, 0);
    const int length =
        snprintf(out, QB_SETTING_SIZE, "%s%s%s", working_directory ? working_directory : "",
                 working_directory ? "/" : "", path);
    free(working_directory);
    if (length >= QB_SETTING_SIZE || out[0] != '/')
        return qb_fail(error, QBR_USAGE, "the absolute path of \"%.100s\" must have under %d bytes",
                       path, QB_SETTING_SIZE);
    return QBR_OK;
}

qbr_status qbr_peer_add(qbr_node *node, const qbr_peer *peer, qbr_error *error)
{
    qbr_peer options;
    qb_peer stored = {0};
    remote_host host;
    char token[REMOTE_TOKEN_SIZE];
    if (read_options(&options, sizeof options, peer, error) != QBR_OK ||
        address_check_short_name(options.name, "peer", error) != QBR_OK)
        return error->status;
    if (!options.url || !options.token_file || strlen(options.url) >= sizeof stored.url)
        return qb_fail(error, QBR_USAGE, "a peer needs a URL of under %d bytes, and a token file",
                       QB_SETTING_SIZE);
    if (qb_span_starts_with(qb_span_from_text(options.token_file), TOKEN_PREFIX) &&
        access(options.token_file, F_OK) != 0)
        return qb_fail(error, QBR_USAGE,
                       "the token file's name looks like a token; save the token in a file, and "
                       "give that file's name");
    if (remote_check_url(options.url, &host, error) != QBR_OK ||
        make_absolute_path(stored.token_file, options.token_file, error) != QBR_OK ||
        remote_read_token(stored.token_file, token, error) != QBR_OK ||
        (options.ca_file && make_absolute_path(stored.ca_file, options.ca_file, error) != QBR_OK))
        return error->status;
    if (options.ca_file && access(stored.ca_file, R_OK) != 0)
        return qb_fail(error, QBR_FAILED, "cannot read the CA file \"%s\": %s", stored.ca_file,
                       strerror(errno));
    size_t length = strlen(options.url);
    while (options.url[length - 1] == '/')
        length--;
    snprintf(stored.name, sizeof stored.name, "%s", options.name);
    snprintf(stored.url, sizeof stored.url, "%.*s", (int)length, options.url);
    return qb_peer_save(node->store, &stored, error);
}

qbr_status qbr_peer_list(qbr_node *node, qbr_peer_fn *visit, void *context, qbr_error *error)
{
    qb_peer_vector peers = {0};
    const qbr_status status = qb_peer_list(node->store, &peers, error);
    for (size_t i = 0; i < peers.count && status == QBR_OK; i++) {
        const qb_peer *peer = &peers.items[i];
        visit(context, &(qbr_peer){sizeof(qbr_peer), peer->name, peer->url, peer->token_file,
                                   nullify_empty(peer->ca_file)});
    }
    QB_VECTOR_FREE(&peers);
    return status;
}

qbr_status qbr_peer_remove(qbr_node *node, const char *name, qbr_error *error)
{
    const qbr_status status = address_check_short_name(name, "peer", error);
    return status == QBR_OK ? qb_peer_remove(node->store, name, error) : status;
}

static bool has_host(const qb_peer *peer, qb_span name)
{
    remote_host host;
    qbr_error ignored;
    return remote_check_url(peer->url, &host, &ignored) == QBR_OK &&
           qb_span_equal_fold(qb_span_from_text(host.name), name);
}

static qbr_status find_unique_peer(qbr_node *node, qb_span name, bool by_host, qb_peer *out,
                                   qbr_error *error)
{
    qb_peer_vector peers = {0};
    size_t match_count = 0;
    const qbr_status status = qb_peer_list(node->store, &peers, error);
    for (size_t i = 0; i < peers.count; i++) {
        const qb_peer *peer = &peers.items[i];
        if (by_host ? has_host(peer, name)
                    : qb_span_equal_fold(qb_span_from_text(peer->name), name)) {
            *out = *peer;
            match_count++;
        }
    }
    QB_VECTOR_FREE(&peers);
    if (status != QBR_OK || match_count == 1)
        return status;
    if (match_count > 1)
        return qb_fail(error, QBR_FAILED,
                       "several peers have the host \"%.*s\"; use a peer's name instead",
                       QB_SPAN_ARGS(name));
    (void)qb_fail_as(error, QBR_FAILED, QBR_CAUSE_NOT_FOUND, "\"%.*s\" is not a peer of this node",
                     QB_SPAN_ARGS(name));
    qb_error_set_hint(error,
                      "\"qbridge peer list\" lists the peers, and \"qbridge peer add\" adds one");
    return QBR_FAILED;
}

qbr_status peer_find(qbr_node *node, qb_span name, qb_peer *out, qbr_error *error)
{
    const qbr_status status = find_unique_peer(node, name, false, out, error);
    if (status != QBR_OK)
        error->cause = QBR_CAUSE_OTHER;
    return status;
}

qbr_status peer_find_host(qbr_node *node, const char *host, qb_peer *out, qbr_error *error)
{
    const qbr_status status = find_unique_peer(node, qb_span_from_text(host), false, out, error);
    return status != QBR_OK && error->cause == QBR_CAUSE_NOT_FOUND
               ? find_unique_peer(node, qb_span_from_text(host), true, out, error)
               : status;
}

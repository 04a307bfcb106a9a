#include "node/directory.h"

#include "node/address.h"
#include "remote/remote.h"
#include "sql/core/directory.h"

#include <qbridge/peer.h>
#include <qbridge/queue.h>
#include <stdio.h>
#include <strings.h>
#include <unistd.h>

qbr_status directory_fail_not_configured(qbr_error *error)
{
    (void)qb_fail(error, QBR_FAILED, "this node has no directory of public queues");
    qb_error_set_hint(error, "set one with \"qbridge node init --directory URL\", or use a direct "
                             "address such as tokyo/offered");
    return QBR_FAILED;
}

static qbr_status open_directory(sql_session **out, qbr_node *node, qb_registration *registration,
                                 qbr_error *error)
{
    if (qb_registration_read(node->store, registration, error) != QBR_OK)
        return error->status;
    return registration->directory[0] ? sql_directory_open(out, address_connect_with_timeout,
                                                           registration->directory, false, error)
                                      : directory_fail_not_configured(error);
}

static qbr_status set_directory_address(qb_registration *registration, const char *address,
                                        qbr_error *error)
{
    sql_session *session = nullptr;
    if (sql_directory_open(&session, address_connect, address, true, error) != QBR_OK)
        return error->status;
    const int length = snprintf(registration->directory, sizeof registration->directory, "%s",
                                session->connection->address);
    sql_session_close(session);
    if (length >= QB_SETTING_SIZE)
        return qb_fail(error, QBR_USAGE,
                       "the directory's address has %d bytes, and the limit is %d", length,
                       QB_SETTING_SIZE - 1);
    if (sql_directory_open(&session, address_connect, registration->directory, false, error) !=
        QBR_OK) {
        qb_error_set_hint(error, "a node stores no password; put the password where the driver "
                                 "reads it, such as ~/.pgpass or a DSN");
        return error->status;
    }
    sql_session_close(session);
    return QBR_OK;
}

static qbr_status write_directory_entry(sql_session *session, const qbr_node *node,
                                        const qb_registration *registration, const qb_queue *queue,
                                        qbr_error *error)
{
    return sql_directory_write(session,
                               &(sql_directory_entry){queue->public_id, queue->name,
                                                      node->manager.log->node, registration->name},
                               error);
}

/* Writes an entry for every public queue, so that a new directory or node name covers them all. */
static qbr_status register_public_queues(qbr_node *node, const qb_registration *registration,
                                         qbr_error *error)
{
    sql_session *session = nullptr;
    qb_queue_vector queues = {0};
    qbr_status status = qb_queue_list(node->store, &queues, error);
    for (size_t i = 0; i < queues.count && status == QBR_OK; i++) {
        const qb_queue *queue = &queues.items[i];
        if (queue->public_id[0] &&
            (session ||
             (status = sql_directory_open(&session, address_connect, registration->directory, false,
                                          error)) == QBR_OK))
            status = write_directory_entry(session, node, registration, queue, error);
    }
    sql_session_close(session);
    QB_VECTOR_FREE(&queues);
    return status;
}

qbr_status qbr_node_join(qbr_node *node, const char *name, const char *directory, qbr_error *error)
{
    qb_registration registration;
    if ((name && address_check_short_name(name, "node", error) != QBR_OK) ||
        qb_registration_read(node->store, &registration, error) != QBR_OK ||
        (directory && set_directory_address(&registration, directory, error) != QBR_OK))
        return error->status;
    if (name)
        snprintf(registration.name, sizeof registration.name, "%s", name);
    else if (directory && !registration.name[0] &&
             gethostname(registration.name, sizeof registration.name - 1) != 0)
        return qb_fail(error, QBR_FAILED, "the node needs a name, since gethostname() failed");
    const qbr_status status = register_public_queues(node, &registration, error);
    return status == QBR_OK ? qb_registration_save(node->store, &registration, error) : status;
}

qbr_status directory_publish_queue(qbr_node *node, qb_queue *queue, qbr_error *error)
{
    sql_session *session = nullptr;
    qb_registration registration;
    if (open_directory(&session, node, &registration, error) != QBR_OK)
        return error->status;
    if (!queue->public_id[0]) {
        const qb_id id = qb_id_generate(&(qb_id_generator){0});
        qb_id_format(&id, queue->public_id);
    }
    qbr_status status = qb_queue_save_metadata(node->store, queue, error);
    if (status == QBR_OK)
        status = write_directory_entry(session, node, &registration, queue, error);
    sql_session_close(session);
    return status;
}

void directory_remove_queue(qbr_node *node, const qb_queue *queue)
{
    sql_session *session = nullptr;
    qb_registration registration;
    qbr_error error;
    if (open_directory(&session, node, &registration, &error) != QBR_OK ||
        sql_directory_write(session, &(sql_directory_entry){.id = queue->public_id}, &error) !=
            QBR_OK) {
        qb_error_add_prefix(&error, "the deleted queue \"%s\" is still listed as " QB_PUBLIC "%s",
                            queue->name, queue->public_id);
        node_warn(node, error.message);
    }
    sql_session_close(session);
}

qbr_status qbr_queue_locate(qbr_node *node, const char *pattern, qbr_listing_fn *visit,
                            void *context, qbr_error *error)
{
    sql_session *session = nullptr;
    qb_registration registration;
    sql_directory_entry_vector entries = {0};
    qbr_status status = open_directory(&session, node, &registration, error);
    if (status == QBR_OK)
        status = sql_directory_read(session, nullptr, &entries, error);
    for (size_t i = 0; i < entries.count && status == QBR_OK; i++) {
        const sql_directory_entry *entry = &entries.items[i];
        char address[sizeof QB_PUBLIC + QB_ID_TEXT_SIZE];
        qbr_error ignored;
        snprintf(address, sizeof address, QB_PUBLIC "%s", entry->id);
        if ((!pattern || address_matches_pattern(qb_span_from_text(pattern), entry->queue)) &&
            qbr_queue_check_name(entry->queue, &ignored) == QBR_OK)
            visit(context, &(qbr_listing){address, entry->queue, entry->node_name, entry->node});
    }
    QB_VECTOR_FREE(&entries);
    sql_session_close(session);
    return status;
}

/* A directory entry identifies the node but has no URL, so this queries each configured peer for
 * its node id, starting with the peer that has the entry's node name. */
static qbr_status find_peer_by_node_id(qbr_node *node, const sql_directory_entry *entry,
                                       qb_peer *out, qbr_error *error)
{
    qb_peer_vector peers = {0};
    bool found = false;
    qbr_error first_error = {.message = "no peer of this node has that node's id"};
    const qbr_status status = qb_peer_list(node->store, &peers, error);
    for (int match_name = 1; match_name >= 0; match_name--) {
        for (size_t i = 0; i < peers.count && !found; i++) {
            char id[XA_NODE_SIZE];
            qbr_error later_error;
            *out = peers.items[i];
            if ((strcasecmp(out->name, entry->node_name) == 0) == match_name)
                found = remote_get_node_id(out, id,
                                           first_error.status == QBR_OK ? &first_error
                                                                        : &later_error) == QBR_OK &&
                        strcmp(id, entry->node) == 0;
        }
    }
    QB_VECTOR_FREE(&peers);
    if (status != QBR_OK || found)
        return status;
    return qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_DISCONNECTED,
                      "queue \"%s\" is on node \"%s\": %s", entry->queue, entry->node_name,
                      first_error.message);
}

qbr_status directory_find_peer(qbr_node *node, const char *id, qb_peer *out, qbr_error *error)
{
    sql_session *session = nullptr;
    qb_registration registration;
    sql_directory_entry_vector entries = {0};
    qbr_status status = open_directory(&session, node, &registration, error);
    if (status == QBR_OK && (status = sql_directory_read(session, id, &entries, error)) == QBR_OK)
        status = entries.count > 0 ? find_peer_by_node_id(node, entries.items, out, error)
                                   : qb_fail_as(error, QBR_FAILED, QBR_CAUSE_NOT_FOUND,
                                                "the directory lists no queue with the id %s", id);
    QB_VECTOR_FREE(&entries);
    sql_session_close(session);
    return status;
}

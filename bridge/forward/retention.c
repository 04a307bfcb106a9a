/* Prevents a forwarder from publishing to a broker's queue that can discard messages.
 *
 * Any process of the node may forward an outgoing queue, so `allow_loss` is recorded as an empty
 * file in the node's directory. If the file is lost, as in a restore, the messages wait. */
#include "forward/forwarder.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

/* The path depends on the outgoing queue's id, so deleting that queue revokes the permission.
 * Returns false for an in-memory node. */
static bool format_marker_path(char path[PATH_MAX], const forward_route *route)
{
    const char *directory = route->owner->node->directory;
    const qb_queue *queue = &route->location.queue;
    return directory &&
           snprintf(path, PATH_MAX, "%s/allow-loss.%" PRId64 ".%016" PRIx64, directory, queue->id,
                    qb_span_hash(qb_span_from_text(queue->name), 0)) < PATH_MAX;
}

qbr_status forward_record_allowed_loss(const forward_route *route, qbr_error *error)
{
    char path[PATH_MAX];
    if (!route->owner->options.allow_loss || !location_is_broker(&route->location) ||
        !format_marker_path(path, route) || access(path, F_OK) == 0)
        return QBR_OK;
    const int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0)
        return qb_fail(error, QBR_FAILED, "cannot record --allow-loss in file %s: %s", path,
                       strerror(errno));
    close(file);
    return QBR_OK;
}

static bool is_loss_allowed(const forward_route *route)
{
    char path[PATH_MAX];
    return route->owner->options.allow_loss ||
           (format_marker_path(path, route) && access(path, F_OK) == 0);
}

static void set_probe(forward_route *route, qb_admin *admin)
{
    pthread_mutex_lock(&route->owner->mutex);
    route->probe = admin;
    pthread_mutex_unlock(&route->owner->mutex);
}

qbr_status forward_check_retention(forward_route *route, qbr_error *error)
{
    qb_admin *admin = nullptr;
    if (!location_is_broker(&route->location) || is_loss_allowed(route))
        return QBR_OK;
    if (location_open_admin(&admin, &route->location, error) != QBR_OK)
        return error->status;
    set_probe(route, admin);
    const qbr_status status = location_check_retention(&route->location, admin, error);
    set_probe(route, nullptr);
    qb_admin_close(admin);
    /* The broker returns the messages for a missing queue, and they are dead-lettered. */
    return status != QBR_OK && error->cause == QBR_CAUSE_NOT_FOUND ? QBR_OK : status;
}

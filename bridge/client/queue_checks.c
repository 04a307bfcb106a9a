/* Checks that a program can make before creating or sending to a queue. */
#include "client/queue.h"
#include "node/address.h"
#include "node/directory.h"
#include "store/catalog/peers.h"

#include <qbridge/peer.h>

qbr_status qbr_queue_check_publish(qbr_node *node, const char *address, qbr_error *error)
{
    qb_registration registration;
    if (address && address_find_broker(address))
        return qb_fail(error, QBR_USAGE, "a queue on a broker cannot be --public");
    if (qb_registration_read(node->store, &registration, error) != QBR_OK)
        return error->status;
    return registration.directory[0] ? QBR_OK : directory_fail_not_configured(error);
}

qbr_status qbr_queue_check_retention(qbr_queue *queue, qbr_error *error)
{
    const queue_location *location = &queue->location;
    qb_admin *admin = nullptr;
    if (!location_is_broker(location))
        return QBR_OK;
    qbr_status status = location_open_admin(&admin, location, error);
    if (status == QBR_OK)
        status = location_check_retention(location, admin, error);
    qb_admin_close(admin);
    return status;
}

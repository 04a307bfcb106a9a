#include "remote/admin.h"

#include <stdlib.h>

#include "remote/remote.h"

typedef struct peer_admin {
    qb_admin base;
    remote_session *session;
} peer_admin;

static qbr_status describe_queue(qb_admin *self, qb_queue *out, qbr_error *error)
{
    return remote_describe_queue(((peer_admin *)self)->session, out, error);
}

static void interrupt_admin(qb_admin *self)
{
    remote_session_interrupt(((peer_admin *)self)->session);
}

static void close_admin(qb_admin *self)
{
    remote_session_close(((peer_admin *)self)->session);
    free(self);
}

qbr_status remote_admin_open(qb_admin **out, const qb_target *target, qbr_error *error)
{
    static const qb_admin_ops ops = {
        .describe = describe_queue, .interrupt = interrupt_admin, .close = close_admin};
    peer_admin *admin = calloc(1, sizeof *admin);
    if (!admin)
        return qb_fail_memory(error);
    if (remote_session_open(&admin->session, target, REMOTE_MODE_PEEK, error) != QBR_OK) {
        free(admin);
        return error->status;
    }
    admin->base.ops = &ops;
    *out = &admin->base;
    return QBR_OK;
}

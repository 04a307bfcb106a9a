#include "xopen/resource.h"

#include <stdlib.h>

#include "xopen/switch.h"

enum {
    FORMAT_ID = 0x51425267, /* "QBRg" */
    SCAN_SIZE = 32
};

typedef struct xopen_resource {
    xa_resource base;
    xopen_manager manager;
    bool owns_handle;
    XID xid; /* The XID of the current branch. */
    bool associated;
    bool read_only; /* xa_prepare() returned XA_RDONLY: there is nothing to commit. */
} xopen_resource;

static XID make_xid(const xa_id *id)
{
    const xa_name name = xa_id_format(id, XA_BRANCH);
    XID xid = {FORMAT_ID, (long)strlen(xa_id_format(id, XA_TRANSACTION).text), 0, {0}};
    xid.bqual_length = (long)strlen(name.text) - xid.gtrid_length;
    memcpy(xid.data, name.text, strlen(name.text) + 1);
    return xid;
}

static bool is_rollback_code(int code)
{
    return code >= XA_RBROLLBACK && code <= XA_RBEND;
}

static qbr_status fail_call(const xopen_resource *resource, const char *function_name, int code,
                            qbr_error *error)
{
    const qbr_status status = code == XA_RBINTEGRITY                     ? QBR_ITEM
                              : code == XAER_INVAL || code == XAER_PROTO ? QBR_FAILED
                                                                         : QBR_TRANSIENT;
    return qb_fail_as(error, status, code == XAER_RMFAIL ? QBR_CAUSE_DISCONNECTED : QBR_CAUSE_OTHER,
                      "%s: %s returned %d%s", resource->manager.address, function_name, code,
                      is_rollback_code(code) ? ", and rolled the branch back" : "");
}

static qbr_status begin_branch(xa_resource *self, const xa_id *id, qbr_error *error)
{
    xopen_resource *resource = (xopen_resource *)self;
    resource->xid = make_xid(id);
    resource->read_only = false;
    const int code = resource->manager.xa_switch->xa_start_entry(&resource->xid,
                                                                 resource->manager.rmid, TMNOFLAGS);
    resource->associated = code == XA_OK;
    return resource->associated ? QBR_OK : fail_call(resource, "xa_start", code, error);
}

static bool rollback_branch(xa_resource *self)
{
    xopen_resource *resource = (xopen_resource *)self;
    if (resource->associated)
        resource->manager.xa_switch->xa_end_entry(&resource->xid, resource->manager.rmid, TMFAIL);
    resource->associated = false;
    const int code = resource->manager.xa_switch->xa_rollback_entry(
        &resource->xid, resource->manager.rmid, TMNOFLAGS);
    return code == XA_OK || code == XAER_NOTA || is_rollback_code(code);
}

static qbr_status prepare_branch(xa_resource *self, qbr_error *error)
{
    xopen_resource *resource = (xopen_resource *)self;
    resource->associated = false;
    int code = resource->manager.xa_switch->xa_end_entry(&resource->xid, resource->manager.rmid,
                                                         TMSUCCESS);
    if (code != XA_OK)
        return fail_call(resource, "xa_end", code, error);
    code = resource->manager.xa_switch->xa_prepare_entry(&resource->xid, resource->manager.rmid,
                                                         TMNOFLAGS);
    if ((resource->read_only = code == XA_RDONLY) || code == XA_OK)
        return QBR_OK;
    const qbr_status status = fail_call(resource, "xa_prepare", code, error);
    /* Roll back now, since recovery cannot find a branch that is not prepared. */
    return (code == XAER_RMERR || code == XAER_RMFAIL) && !rollback_branch(self)
               ? qb_error_set_status(error, QBR_UNKNOWN)
               : status;
}

static qbr_status finish_branch(xa_resource *self, const xa_id *id, bool commit, qbr_error *error)
{
    xopen_resource *resource = (xopen_resource *)self;
    const struct xa_switch_t *xa_switch = resource->manager.xa_switch;
    XID xid = make_xid(id);
    if (resource->read_only && strcmp(xid.data, resource->xid.data) == 0)
        return QBR_OK;
    const int code = (commit ? xa_switch->xa_commit_entry : xa_switch->xa_rollback_entry)(
        &xid, resource->manager.rmid, TMNOFLAGS);
    if (code == XA_OK || (!commit && is_rollback_code(code)))
        return QBR_OK;
    if (code == (commit ? XA_HEURCOM : XA_HEURRB)) {
        xa_switch->xa_forget_entry(&xid, resource->manager.rmid, TMNOFLAGS);
        return QBR_OK;
    }
    if ((code < XA_HEURMIX || code > XA_HEURHAZ) &&
        !(commit && (code == XAER_RMERR || is_rollback_code(code))))
        return fail_call(resource, commit ? "xa_commit" : "xa_rollback", code, error);
    /* xa_forget() is not called, so xa_recover() still lists the branch (invariant 10). */
    (void)qb_fail(error, QBR_FAILED,
                  "damage: %s completed branch %s heuristically, against the decision (code %d)",
                  resource->manager.address, xid.data, code);
    resource->manager.warn(resource->manager.context, error->message);
    return QBR_FAILED;
}

static void add_if_qbridge_branch(const XID *xid, xa_branch_info_vector *branches)
{
    const long size = xid->gtrid_length + xid->bqual_length;
    xa_branch_info branch = {.prepared = true};
    /* After a crash Berkeley DB retains the bytes of an XID, but not its format or lengths. */
    const qb_span name = {
        xid->data,
        strnlen(xid->data, size > 0 && size < XID_DATA_SIZE ? (size_t)size : XID_DATA_SIZE)};
    if (xa_id_parse(&branch.id, name, XA_BRANCH))
        QB_VECTOR_ADD(branches, branch);
}

static qbr_status list_branches(xa_resource *self, xa_branch_info_vector *branches,
                                qbr_error *error)
{
    xopen_resource *resource = (xopen_resource *)self;
    int count = SCAN_SIZE;
    for (long flags = TMSTARTRSCAN; count == SCAN_SIZE; flags = TMNOFLAGS) {
        XID xids[SCAN_SIZE] = {0};
        count = resource->manager.xa_switch->xa_recover_entry(xids, SCAN_SIZE,
                                                              resource->manager.rmid, flags);
        for (int i = 0; i < count && i < SCAN_SIZE; i++)
            add_if_qbridge_branch(&xids[i], branches);
    }
    if (count < 0)
        return fail_call(resource, "xa_recover", count, error);
    return branches->failed ? qb_fail_memory(error) : QBR_OK;
}

static void close_resource(xa_resource *self)
{
    xopen_resource *resource = (xopen_resource *)self;
    if (resource->owns_handle)
        resource->manager.xa_switch->xa_close_entry(resource->manager.close_info,
                                                    resource->manager.rmid, TMNOFLAGS);
    free(resource);
}

qbr_status xopen_connect(xa_resource **out, const xopen_manager *manager, bool is_open,
                         qbr_error *error)
{
    static const xa_resource_ops ops = {.begin = begin_branch,
                                        .rollback = rollback_branch,
                                        .close = close_resource,
                                        .prepare = prepare_branch,
                                        .finish = finish_branch,
                                        .list = list_branches};
    if (manager->xa_switch->flags & TMREGISTER)
        return qb_fail(error, QBR_USAGE,
                       "cannot use %s: its XA switch registers dynamically (TMREGISTER)",
                       manager->address);
    xopen_resource *resource = calloc(1, sizeof *resource);
    if (!resource)
        return qb_fail_memory(error);
    resource->manager = *manager;
    resource->owns_handle = !is_open;
    resource->base = (xa_resource){
        .ops = &ops,
        .locator = {XA_PREPARES, resource->manager.address, "", resource->manager.address, ""}};
    const int code = is_open ? XA_OK
                             : manager->xa_switch->xa_open_entry(resource->manager.open_info,
                                                                 manager->rmid, TMNOFLAGS);
    if (code == XA_OK) {
        *out = &resource->base;
        return QBR_OK;
    }
    const qbr_status status = fail_call(resource, "xa_open", code, error);
    free(resource);
    return status;
}

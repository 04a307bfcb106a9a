#include <qbridge/xa.h>

#include <endian.h>
#include <stdlib.h>

#include "client/tx.h"
#include "store/queue/branch_resolve.h"
#include "xopen/switch.h"

/* The stored form of an XID: `formatID` in 8 bytes, `gtrid_length` in 1 byte, then `data`. */
enum {
    XID_HEADER_SIZE = 9
};

typedef struct packed_xid {
    char bytes[XID_HEADER_SIZE + XID_DATA_SIZE];
    size_t size;
} packed_xid;

/* A branch that has not prepared. */
typedef struct unprepared_branch {
    struct unprepared_branch *next;
    const qbr_node *node;
    packed_xid xid;
    qbr_tx *tx;
    bool associated;
    bool suspended;
    bool failed;
} unprepared_branch;

/* One thread's xa_open() of one rmid. All threads share the rmid's node. */
typedef struct rm_handle {
    struct rm_handle *next;
    pthread_t thread;
    int rmid;
    qbr_node *node;
    unprepared_branch *current_branch;
    bool scanning;
    qb_buffer scan_buffer;
    size_t scan_offset;
} rm_handle;

/* Global, because the functions of an XA switch have no context parameter. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static rm_handle *rm_handles;
static unprepared_branch *branches;

static rm_handle **find_handle_link(int rmid, bool this_thread)
{
    rm_handle **link = &rm_handles;
    while (*link && ((*link)->rmid != rmid ||
                     (this_thread && !pthread_equal((*link)->thread, pthread_self()))))
        link = &(*link)->next;
    return link;
}

static rm_handle *find_thread_handle(int rmid)
{
    pthread_mutex_lock(&mutex);
    rm_handle *handle = *find_handle_link(rmid, true);
    pthread_mutex_unlock(&mutex);
    return handle;
}

static qb_span get_xid_span(const packed_xid *xid)
{
    return (qb_span){xid->bytes, xid->size};
}

static unprepared_branch **find_branch_link(const qbr_node *node, const packed_xid *xid)
{
    unprepared_branch **link = &branches;
    while (*link && ((*link)->node != node ||
                     (xid && !qb_span_equal(get_xid_span(&(*link)->xid), get_xid_span(xid)))))
        link = &(*link)->next;
    return link;
}

/* The validated arguments of an XA call on a branch. */
typedef struct branch_call {
    rm_handle *handle;
    packed_xid xid;
} branch_call;

static int parse_call(branch_call *out, const XID *xid, int rmid, long flags)
{
    if (flags & TMASYNC)
        return XAER_ASYNC;
    if (!xid || xid->formatID == -1 || xid->gtrid_length < 1 || xid->gtrid_length > XID_PART_SIZE ||
        xid->bqual_length < 0 || xid->bqual_length > XID_PART_SIZE)
        return XAER_INVAL;
    const uint64_t format = htole64((uint64_t)xid->formatID);
    out->xid.size = XID_HEADER_SIZE + (size_t)(xid->gtrid_length + xid->bqual_length);
    memcpy(out->xid.bytes, &format, sizeof format);
    out->xid.bytes[XID_HEADER_SIZE - 1] = (char)xid->gtrid_length;
    memcpy(out->xid.bytes + XID_HEADER_SIZE, xid->data, out->xid.size - XID_HEADER_SIZE);
    return (out->handle = find_thread_handle(rmid)) ? XA_OK : XAER_PROTO;
}

/* XA returns only a code, so the error message goes to the node's log. */
static int log_error(qbr_node *node, const qbr_error *error, int code)
{
    node_warn(node, error->message);
    return code;
}

static int on_open(char *info, int rmid, long flags)
{
    qbr_error error;
    if (flags & TMASYNC)
        return XAER_ASYNC;
    if (find_thread_handle(rmid))
        return XA_OK;
    rm_handle *handle = calloc(1, sizeof *handle);
    if (!handle)
        return XAER_RMERR;
    pthread_mutex_lock(&mutex);
    const rm_handle *other = *find_handle_link(rmid, false);
    *handle = (rm_handle){rm_handles, pthread_self(), rmid, .node = other ? other->node : nullptr};
    const bool opened = other || qbr_node_open(&handle->node, info && *info ? info : nullptr,
                                               QBR_NODE_EXISTING, &error) == QBR_OK;
    if (opened)
        rm_handles = handle;
    pthread_mutex_unlock(&mutex);
    if (!opened)
        free(handle);
    return opened ? XA_OK : XAER_RMERR;
}

static qbr_tx *unlink_branch(unprepared_branch **link)
{
    unprepared_branch *branch = *link;
    qbr_tx *tx = branch->tx;
    *link = branch->next;
    tx->is_borrowed = false;
    if (branch->failed)
        (void)qb_fail(&tx->failure, QBR_FAILED, "the branch was ended with TMFAIL");
    free(branch);
    return tx;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): XA sets the type */
static int on_close(char *info, int rmid, long flags)
{
    rm_handle *handle = find_thread_handle(rmid);
    (void)info;
    if (!handle || handle->current_branch || flags & TMASYNC)
        return flags & TMASYNC ? XAER_ASYNC : handle ? XAER_PROTO : XA_OK;
    pthread_mutex_lock(&mutex);
    *find_handle_link(rmid, true) = handle->next;
    if (!*find_handle_link(rmid, false)) {
        for (unprepared_branch **link; *(link = find_branch_link(handle->node, nullptr));)
            qbr_tx_rollback(unlink_branch(link));
        qbr_node_close(handle->node);
    }
    pthread_mutex_unlock(&mutex);
    qb_buffer_free(&handle->scan_buffer);
    free(handle);
    return XA_OK;
}

static int add_branch(const branch_call *call, unprepared_branch **link)
{
    qbr_error error;
    unprepared_branch branch = {.node = call->handle->node, .xid = call->xid};
    branch_state state = BRANCH_MISSING;
    if (foreign_find_branch(call->handle->node->store, get_xid_span(&call->xid), &state, &error) !=
        QBR_OK)
        return log_error(call->handle->node, &error, XAER_RMERR);
    if (state != BRANCH_MISSING)
        return XAER_DUPID;
    if (qbr_tx_begin(&branch.tx, call->handle->node, &error) != QBR_OK)
        return log_error(call->handle->node, &error, XAER_RMERR);
    if (!(*link = malloc(sizeof branch))) {
        qbr_tx_rollback(branch.tx);
        return XAER_RMERR;
    }
    branch.tx->is_borrowed = branch.tx->is_foreign = true;
    **link = branch;
    return XA_OK;
}

static int on_start(XID *xid, int rmid, long flags)
{
    branch_call call;
    int code = parse_call(&call, xid, rmid, flags);
    if (code != XA_OK || call.handle->current_branch)
        return code != XA_OK ? code : XAER_PROTO;
    pthread_mutex_lock(&mutex);
    unprepared_branch **link = find_branch_link(call.handle->node, &call.xid);
    if (!(flags & (TMJOIN | TMRESUME)))
        code = *link ? XAER_DUPID : add_branch(&call, link);
    else if (!*link)
        code = XAER_NOTA;
    else if ((*link)->associated || (flags & TMRESUME && !(*link)->suspended))
        code = XAER_PROTO;
    else if ((*link)->failed)
        code = XA_RBROLLBACK;
    if (code == XA_OK) {
        call.handle->current_branch = *link;
        (*link)->associated = true;
        (*link)->suspended = false;
    }
    pthread_mutex_unlock(&mutex);
    return code;
}

static int on_end(XID *xid, int rmid, long flags)
{
    branch_call call;
    int code = parse_call(&call, xid, rmid, flags);
    if (code != XA_OK)
        return code;
    pthread_mutex_lock(&mutex);
    unprepared_branch *branch = *find_branch_link(call.handle->node, &call.xid);
    if (!branch || (branch != call.handle->current_branch && !branch->suspended)) {
        code = branch ? XAER_PROTO : XAER_NOTA;
    } else {
        if (branch == call.handle->current_branch)
            call.handle->current_branch = nullptr;
        branch->associated = false;
        branch->suspended = flags & TMSUSPEND;
        branch->failed |= (flags & TMFAIL) || branch->tx->failure.status != QBR_OK;
        code = branch->failed ? XA_RBROLLBACK : XA_OK;
    }
    pthread_mutex_unlock(&mutex);
    return code;
}

/* Unlinks a branch that has ended and is not prepared, and stores its transaction in @p out. */
static int detach_tx(qbr_tx **out, branch_call *call, const XID *xid, int rmid, long flags)
{
    int code = parse_call(call, xid, rmid, flags);
    if (code != XA_OK)
        return code;
    pthread_mutex_lock(&mutex);
    unprepared_branch **link = find_branch_link(call->handle->node, &call->xid);
    code = !*link ? XAER_NOTA : (*link)->associated || (*link)->suspended ? XAER_PROTO : XA_OK;
    if (code == XA_OK)
        *out = unlink_branch(link);
    pthread_mutex_unlock(&mutex);
    return code;
}

static int on_prepare(XID *xid, int rmid, long flags)
{
    branch_call call;
    qbr_tx *tx = nullptr;
    qbr_error error;
    branch_state state;
    const int code = detach_tx(&tx, &call, xid, rmid, flags);
    if (code != XA_OK)
        return code;
    if (xa_tx_is_empty(tx->tx) && tx->failure.status == QBR_OK) {
        qbr_tx_rollback(tx);
        return XA_RDONLY;
    }
    qbr_node *node = call.handle->node;
    if (tx_prepare_subordinate(tx, get_xid_span(&call.xid), nullptr, &error) == QBR_OK)
        return XA_OK;
    node_warn(node, error.message);
    return foreign_apply_command(node->store, get_xid_span(&call.xid), FOREIGN_ROLLBACK, &state,
                                 &error) == QBR_OK
               ? XA_RBROLLBACK
               : XAER_RMFAIL;
}

static int apply_decision(const branch_call *call, foreign_command decision)
{
    qbr_error error;
    branch_state state = BRANCH_MISSING;
    if (foreign_apply_command(call->handle->node->store, get_xid_span(&call->xid), decision, &state,
                              &error) != QBR_OK)
        return log_error(call->handle->node, &error, XAER_RMFAIL);
    if (decision == FOREIGN_FORGET)
        return state > BRANCH_PREPARED ? XA_OK : XAER_NOTA;
    return state == BRANCH_HEURISTIC_COMMIT     ? XA_HEURCOM
           : state == BRANCH_HEURISTIC_ROLLBACK ? XA_HEURRB
           : state == BRANCH_PREPARED           ? XA_OK
                                                : XAER_NOTA;
}

static int on_commit(XID *xid, int rmid, long flags)
{
    branch_call call;
    qbr_tx *tx = nullptr;
    qbr_error error;
    const bool one_phase = flags & TMONEPHASE;
    const int code =
        one_phase ? detach_tx(&tx, &call, xid, rmid, flags) : parse_call(&call, xid, rmid, flags);
    if (code != XA_OK)
        return code;
    if (!one_phase)
        return apply_decision(&call, FOREIGN_COMMIT);
    const qbr_status status = qbr_tx_commit(tx, &error);
    return status == QBR_OK ? XA_OK
                            : log_error(call.handle->node, &error,
                                        status == QBR_UNKNOWN ? XAER_RMFAIL : XA_RBROLLBACK);
}

static int on_rollback(XID *xid, int rmid, long flags)
{
    branch_call call;
    qbr_tx *tx = nullptr;
    const int code = detach_tx(&tx, &call, xid, rmid, flags);
    qbr_tx_rollback(tx);
    return code == XAER_NOTA ? apply_decision(&call, FOREIGN_ROLLBACK) : code;
}

static int on_forget(XID *xid, int rmid, long flags)
{
    branch_call call;
    const int code = parse_call(&call, xid, rmid, flags);
    return code == XA_OK ? apply_decision(&call, FOREIGN_FORGET) : code;
}

static void unpack_xid(XID *out, qb_span xid)
{
    const size_t size = qb_min(XID_DATA_SIZE, xid.size - XID_HEADER_SIZE);
    *out = (XID){(long)le64toh(qb_load_word(xid.data)), xid.data[XID_HEADER_SIZE - 1], 0, {0}};
    out->bqual_length = (long)size - out->gtrid_length;
    memcpy(out->data, xid.data + XID_HEADER_SIZE, size);
}

static int on_recover(XID *xids, long count, int rmid, long flags)
{
    rm_handle *handle = find_thread_handle(rmid);
    qbr_error error;
    int xid_count = 0;
    if (!handle || count < 0 || (count > 0 && !xids) || !(handle->scanning || flags & TMSTARTRSCAN))
        return handle ? XAER_INVAL : XAER_PROTO;
    if (flags & TMSTARTRSCAN) {
        qb_buffer_clear(&handle->scan_buffer);
        handle->scan_offset = 0;
        if (foreign_list_xids(handle->node->store, &handle->scan_buffer, &error) != QBR_OK)
            return log_error(handle->node, &error, XAER_RMERR);
    }
    while (xid_count < count && handle->scan_offset < handle->scan_buffer.size) {
        const qb_span xid = {handle->scan_buffer.data + handle->scan_offset + 1,
                             (unsigned char)handle->scan_buffer.data[handle->scan_offset]};
        handle->scan_offset += xid.size + 1;
        if (xid.size > XID_HEADER_SIZE)
            unpack_xid(&xids[xid_count++], xid);
    }
    handle->scanning = !(flags & TMENDRSCAN);
    return xid_count;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): XA sets the type */
static int on_complete(int *handle, int *result, int rmid, long flags)
{
    (void)handle, (void)result, (void)rmid, (void)flags;
    return XAER_PROTO;
}

const struct xa_switch_t qbr_xa_switch = {"qbridge",  TMNOFLAGS, 0,           on_open,    on_close,
                                          on_start,   on_end,    on_rollback, on_prepare, on_commit,
                                          on_recover, on_forget, on_complete};

qbr_node *qbr_xa_node(int rmid)
{
    const rm_handle *handle = find_thread_handle(rmid);
    return handle ? handle->node : nullptr;
}

qbr_tx *qbr_xa_tx(int rmid)
{
    const rm_handle *handle = find_thread_handle(rmid);
    return handle && handle->current_branch ? handle->current_branch->tx : nullptr;
}

#include "node/node.h"
#include "store/catalog/peers.h"
#include "store/check.h"
#include "store/copy.h"
#include "store/engine/suspension.h"

const char *qbr_version(void)
{
    return QBRIDGE_VERSION;
}

void qbr_node_set_log(qbr_node *node, qbr_log_fn *log, void *context)
{
    node->log = log;
    node->log_context = context;
}

void qbr_node_set_pulse(qbr_node *node, qbr_pulse_fn *callback, void *context)
{
    node->activity_callback = callback;
    node->activity_context = context;
}

void node_warn(void *context, const char *line)
{
    const qbr_node *node = context;
    if (node->log)
        node->log(node->log_context, line);
}

qbr_status qbr_node_describe(qbr_node *node, qbr_node_fn *visit, void *context, qbr_error *error)
{
    qb_store_info store;
    qb_registration registration;
    if (qb_store_describe(node->store, &store, error) != QBR_OK ||
        qb_registration_read(node->store, &registration, error) != QBR_OK)
        return error->status;
    visit(context, &(qbr_node_info){
                       node->directory, store.id, store.format, store.created_at, store.file_bytes,
                       store.adoption_reason, nullify_empty(registration.name),
                       nullify_empty(registration.directory), store.space.available_bytes,
                       space_is_nearly_full(store.space), store.quarantined_count});
    return QBR_OK;
}

qbr_status qbr_node_check(qbr_node *node, int64_t *messages, qbr_error *error)
{
    return qb_store_check(node->store, messages, error);
}

qbr_status qbr_node_back_up(qbr_node *node, const char *directory, qbr_error *error)
{
    if (!directory || !*directory || !node->directory)
        return qb_fail(error, QBR_USAGE,
                       "a backup needs a directory, and a node that is not in memory");
    return qb_store_back_up(node->store, directory, error);
}

void qbr_suspend_process(void)
{
    suspension_request();
}

qbr_status read_options(void *out, size_t size, const void *user_options, qbr_error *error)
{
    size_t user_size = size;
    memset(out, 0, size);
    if (!user_options)
        return QBR_OK;
    memcpy(&user_size, user_options, sizeof user_size);
    if (user_size < sizeof user_size)
        return qb_fail(error, QBR_USAGE,
                       "an options struct has size %zu; initialize the struct with its _INIT macro",
                       user_size);
    for (size_t i = size; i < user_size; i++)
        if (((const char *)user_options)[i] != 0)
            return qb_fail(error, QBR_USAGE,
                           "the option at offset %zu of an options struct needs a newer libqbridge",
                           i);
    memcpy(out, user_options, qb_min(size, user_size));
    return QBR_OK;
}

#include <qbridge/damage.h>
#include <stdlib.h>

#include "client/message.h"
#include "node/node.h"
#include "store/copy.h"
#include "store/queue/quarantine.h"

int64_t qbr_node_count_damaged(const qbr_node *node)
{
    return qb_store_count_damaged_messages(node->store);
}

typedef struct quarantine_visitor {
    qbr_quarantine_fn *visit;
    void *context;
} quarantine_visitor;

static qbr_status on_message(void *context, const qb_message *view, qbr_error *error)
{
    const quarantine_visitor *visitor = context;
    qbr_message *message = nullptr;
    qbr_status status = message_copy(&message, view, error);
    if (status == QBR_OK)
        status = visitor->visit(visitor->context, message, error);
    qbr_message_free(message);
    return status;
}

qbr_status qbr_node_list_quarantine(qbr_node *node, qbr_quarantine_fn *visit, void *context,
                                    qbr_error *error)
{
    quarantine_visitor visitor = {visit, context};
    return qb_quarantine_list(node->store, on_message, &visitor, error);
}

qbr_status qbr_node_purge_quarantine(qbr_node *node, int64_t *purged_count, qbr_error *error)
{
    return qb_quarantine_purge(node->store, purged_count, error);
}

qbr_status qbr_node_salvage(const char *source, const char *directory, qbr_salvage_report *report,
                            qbr_error *error)
{
    char *source_directory = nullptr;
    qb_salvage_counts counts = {0};
    if (!directory || !*directory)
        return qb_fail(error, QBR_USAGE, "a salvage needs a directory");
    qbr_status status = node_resolve_directory(&source_directory, source, error);
    if (status == QBR_OK)
        status = qb_store_salvage(source_directory, directory, &counts, error);
    *report = (qbr_salvage_report){counts.queued, counts.dead_lettered, counts.quarantined,
                                   counts.missing, counts.has_lost_writes};
    free(source_directory);
    return status;
}

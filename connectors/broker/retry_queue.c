#include "broker/retry_queue.h"

#include <stdio.h>

qbr_status broker_choose_retry_queue(char name[QB_QUEUE_NAME_SIZE], qb_store *store,
                                     const broker_syntax *syntax, const char *address,
                                     size_t parameter_index, qbr_error *error)
{
    qb_queue_vector queues = {0};
    broker_url url;
    snprintf(name, QB_QUEUE_NAME_SIZE, QB_RETRIES "%s", address);
    if (broker_url_parse(&url, syntax, address, error) != QBR_OK)
        return error->status;
    const qbr_status status = qb_queue_list(store, &queues, error);
    for (size_t i = 0; status == QBR_OK && i < queues.count; i++) {
        const qb_queue *queue = &queues.items[i];
        broker_url other;
        qbr_error ignored;
        if (queue->depth == 0 || !qb_span_starts_with(qb_span_from_text(queue->name), QB_RETRIES))
            continue;
        const char *other_address = queue->name + strlen(QB_RETRIES);
        if (broker_url_parse(&other, syntax, other_address, &ignored) != QBR_OK ||
            strcmp(other.path, url.path) != 0 ||
            strcmp(other.parameters[parameter_index], url.parameters[parameter_index]) != 0 ||
            !broker_url_has_common_host(&other, &url))
            continue;
        memcpy(name, queue->name, QB_QUEUE_NAME_SIZE);
        if (strcmp(other_address, address) == 0)
            break;
    }
    QB_VECTOR_FREE(&queues);
    return status;
}

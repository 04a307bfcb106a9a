#include "client/queue_record.h"

#include "base/json_writer.h"

const char *qbr_queue_get_kind_name(qbr_queue_kind kind)
{
    static const char *const names[] = {[QBR_QUEUE_TRANSACTIONAL] = "transactional",
                                        [QBR_QUEUE_PLAIN] = "plain",
                                        [QBR_QUEUE_EXPRESS] = "express"};
    return names[kind];
}

void record_add_queue(qb_record *record, const qbr_queue_info *queue)
{
    record_add_text(record, "name", queue->name);
    record_add_text(record, "kind",
                    queue->is_topic ? "topic" : qbr_queue_get_kind_name(queue->kind));
    record_add_number(record, "depth", queue->depth);
    if (queue->bytes >= 0)
        record_add_number(record, "bytes", queue->bytes);
    record_add_timestamp(record, "oldest", queue->oldest_at);
    if (queue->max_bytes > 0)
        record_add_number(record, "max_bytes", queue->max_bytes);
    if (queue->max_message_bytes >= 0)
        record_add_number(record, "max_message_bytes", queue->max_message_bytes);
    if (queue->retain_ms > 0) {
        record_add_number(record, "retain_ms", queue->retain_ms);
        record_add_timestamp(record, "retained_since", queue->retained_since);
    }
    if (queue->public_id)
        record_add_text(record, "public_id", queue->public_id);
    if (queue->destination) {
        record_add_text(record, "destination", queue->destination);
        record_add_text(record, "trouble", queue->trouble);
    }
}

static char *format_queue(const qbr_queue_info *queue, bool as_json)
{
    qb_record record = {.json = as_json};
    record_add_queue(&record, queue);
    if (as_json)
        json_end_object(&record.text);
    const char *text = qb_buffer_get_text(&record.text);
    char *copy = record.text.failed ? nullptr : strdup(text);
    qb_buffer_free(&record.text);
    return copy;
}

char *qbr_queue_info_to_json(const qbr_queue_info *queue)
{
    return format_queue(queue, true);
}

char *qbr_queue_info_to_text(const qbr_queue_info *queue)
{
    return format_queue(queue, false);
}

/* The public HTTP API, which schemas/openapi.json describes. */
#include "base/json_writer.h"
#include "base/utf8.h"
#include "client/message.h"
#include "client/queue.h"
#include "client/queue_record.h"
#include "core/schemas.h"
#include "node/token.h"
#include "server/query.h"
#include "server/receive.h"
#include "store/queue/destination.h"
#include "store/queue/idempotency.h"

#include <strings.h>

enum {
    MAX_KEY_LENGTH = 255,
    MAX_LINES_BYTES = 16 << 20,
    MAX_LINES = 1000000
};

static qbr_status authorize_queue(http_request *request, qbr_error *error)
{
    return http_find_queue(request, request->path_arguments[0], request->route->rights, error);
}

static void add_queue(qb_buffer *out, const qb_queue *queue)
{
    const qbr_queue_info info = queue_make_info(queue);
    qb_record record = {.json = true};
    record_add_queue(&record, &info);
    record_end(&record, out);
}

static qbr_status list_queues(http_request *request, qbr_error *error)
{
    qb_queue_vector queues = {0};
    const qbr_status status = qb_queue_list(http_get_store(request), &queues, error);
    json_begin_object(&request->reply, nullptr);
    json_begin_array(&request->reply, "queues");
    for (size_t i = 0; i < queues.count; i++) {
        const qb_queue *queue = &queues.items[i];
        if (token_allows(&request->token,
                         strchr(queue->name, ':') ? QBR_MAY_ADMINISTER : HTTP_ANY_RIGHT,
                         queue->name))
            add_queue(&request->reply, queue);
    }
    json_end_array(&request->reply);
    json_end_object(&request->reply);
    QB_VECTOR_FREE(&queues);
    return status;
}

static qbr_status show_queue(http_request *request, qbr_error *error)
{
    (void)error;
    add_queue(&request->reply, &request->queue);
    return QBR_OK;
}

static qbr_status peek_messages(http_request *request, qbr_error *error)
{
    local_reader *reader = nullptr;
    qb_conditions conditions;
    qb_batch batch = {0};
    int64_t limit = 100;
    if (query_get_count(request, "limit", 1, HTTP_MAX_MESSAGES, &limit, error) != QBR_OK ||
        http_read_conditions(request, &conditions, error) != QBR_OK ||
        local_reader_open(&reader, http_get_store(request), &request->queue,
                          &(local_reader_options){.conditions = &conditions, .is_read_only = true},
                          error) != QBR_OK)
        return error->status;
    qbr_status status = QBR_OK;
    json_begin_object(&request->reply, nullptr);
    json_begin_array(&request->reply, "messages");
    for (qb_limits remaining = {(size_t)limit, HTTP_MAX_BYTES, 0, 0};
         status == QBR_OK && batch.source_state == QB_MORE && remaining.items > 0 &&
         remaining.bytes > 0;) {
        qb_batch_clear(&batch);
        status = local_reader_claim(reader, nullptr, remaining, &batch, error);
        for (size_t i = 0; i < qb_batch_get_count(&batch); i++)
            http_add_message(request, &qb_batch_get_item(&batch, i)->message, nullptr);
        remaining.items -= qb_batch_get_count(&batch);
        remaining.bytes -= qb_min(remaining.bytes, batch.bytes);
    }
    json_end_array(&request->reply);
    json_end_object(&request->reply);
    qb_batch_free(&batch);
    local_reader_close(reader);
    return status;
}

static qbr_status authorize_send(http_request *request, qbr_error *error)
{
    bool lines = false;
    if (authorize_queue(request, error) != QBR_OK ||
        query_get_flag(request, "lines", &lines, error) != QBR_OK)
        return error->status;
    request->body_limit = qb_max((size_t)request->queue.max_body, lines ? MAX_LINES_BYTES : 0);
    if (qb_queue_check_kind(&request->queue, request->queue.kind == QB_TRANSACTIONAL, error) ==
        QBR_OK)
        return QBR_OK;
    request->error_code = REMOTE_WRONG_KIND;
    return error->status;
}

/* Ignores the form content type, which curl sends by default. */
static const char *get_content_type(const http_request *request)
{
    const char *type = http_get_header(request, MHD_HTTP_HEADER_CONTENT_TYPE);
    if (query_get_text(request, "content-type"))
        return query_get_text(request, "content-type");
    return type && strcasecmp(type, MHD_HTTP_POST_ENCODING_FORM_URLENCODED) != 0 &&
                   strcasecmp(type, "application/x-ndjson") != 0
               ? type
               : nullptr;
}

static qbr_status set_properties(http_request *request, qbr_message *message, qbr_error *error)
{
    int64_t priority = QB_DEFAULT_PRIORITY;
    int64_t time_to_live = 0;
    int64_t delay = 0;
    if (query_get_count(request, "priority", 0, QB_MAX_PRIORITY, &priority, error) != QBR_OK ||
        query_get_duration(request, "ttl", INT64_MAX, &time_to_live, error) != QBR_OK ||
        query_get_duration(request, "delay", INT64_MAX, &delay, error) != QBR_OK)
        return error->status;
    if (query_get_text(request, "ttl") && time_to_live <= delay)
        return qb_fail(
            error, QBR_USAGE,
            "ttl (%lld ms) must exceed delay (%lld ms), or the message could never be received",
            (long long)time_to_live, (long long)delay);
    qbr_message_set_priority(message, (int)priority);
    qbr_message_set_time_to_live(message, time_to_live);
    qbr_message_set_delay(message, delay);
    qbr_message_set_subject(message, query_get_text(request, "subject"));
    qbr_message_set_correlation_id(message, query_get_text(request, "correlation-id"));
    qbr_message_set_group(message, query_get_text(request, "group"));
    qbr_message_set_content_type(message, get_content_type(request));
    for (const char *const *pair = query_get_list(request, "header"); pair && *pair; pair++)
        if (qbr_message_set_header_pair(message, *pair, error) != QBR_OK)
            return error->status;
    return message->setter_error
               ? qb_fail(error, QBR_USAGE, "the message cannot be sent: %s", message->setter_error)
               : QBR_OK;
}

/* Adds to @p messages one message for the body, or with the parameter "lines" one for each line. */
static qbr_status build_messages(http_request *request, qbr_message *message_template,
                                 pack_writer *messages, qb_id *first_id, int64_t *count,
                                 int64_t *unmatched_count, qbr_error *error)
{
    qb_id_generator generator = {0};
    qb_buffer headers = {0};
    qb_span remaining = qb_buffer_get_span(&request->body);
    bool lines = false;
    qbr_status status = query_get_flag(request, "lines", &lines, error);
    if (lines && qb_is_utf16(remaining))
        return qb_fail(error, QBR_USAGE, "the body is UTF-16; send it as UTF-8");
    qb_destination destination = {.store = http_get_store(request), .queue = request->queue};
    if (status == QBR_OK)
        status = destination_refresh(&destination, error);
    qb_message message = message_prepare_for_send(message_template, &generator, false, &headers);
    *first_id = message.id;
    for (long long line = 1; remaining.data && status == QBR_OK; line++) {
        message.body = lines ? qb_span_split(&remaining, '\n') : remaining;
        remaining.data = lines ? remaining.data : nullptr;
        if (lines && !qb_line_to_body(&message.body))
            continue;
        bool is_unmatched = false;
        if ((status = destination_check(&destination, &message, error)) == QBR_OK)
            status = destination_add(&destination, messages, &message, &is_unmatched, error);
        *unmatched_count += is_unmatched ? 1 : 0;
        if (status != QBR_OK && lines)
            qb_error_add_prefix(error, "line %lld", line);
        if (++*count > MAX_LINES)
            status = http_reject_request(request, REMOTE_TOO_LARGE, error,
                                         "the body has more than %d messages", MAX_LINES);
        if (messages->data.size > 2 * request->body_limit + MAX_LINES_BYTES)
            status = http_reject_request(request, REMOTE_TOO_LARGE, error,
                                         "the messages are too large with their properties");
        message.id = qb_id_generate(&generator);
    }
    if (status == QBR_OK && (headers.failed || request->arena.failed))
        status = qb_fail_memory(error);
    qb_buffer_free(&headers);
    destination_free(&destination);
    return status;
}

static qbr_status read_idempotency_key(http_request *request, qb_request *send_request,
                                       qbr_error *error)
{
    const size_t count = request->parameters.count;
    if (!(send_request->key = http_get_header(request, "Idempotency-Key")))
        return QBR_OK;
    if (!*send_request->key || strlen(send_request->key) > MAX_KEY_LENGTH ||
        !qb_utf8_is_valid(qb_span_from_text(send_request->key)))
        return qb_fail(error, QBR_USAGE, "an Idempotency-Key is text of 1 to %d bytes",
                       MAX_KEY_LENGTH);
    qb_buffer encoded_parameters = {0};
    qb_wire_add_text(&encoded_parameters, get_content_type(request));
    qb_wire_add_number(&encoded_parameters, count);
    for (size_t i = 0; i < count; i++) {
        qb_wire_add_text(&encoded_parameters, request->parameters.items[i].name);
        qb_wire_add_text(&encoded_parameters, request->parameters.items[i].value);
    }
    send_request->digest = token_compute_digest(
        (qb_span[]){qb_buffer_get_span(&encoded_parameters), qb_buffer_get_span(&request->body)},
        2);
    const qbr_status status = encoded_parameters.failed ? qb_fail_memory(error) : QBR_OK;
    qb_buffer_free(&encoded_parameters);
    return status;
}

static qbr_status send_messages(http_request *request, qbr_error *error)
{
    qbr_message *message_template = nullptr;
    pack_writer messages = {0};
    qb_request send_request = {
        .queue = &request->queue, .messages = &messages, .token = request->token.name};
    char id[QB_ID_TEXT_SIZE];
    int64_t count = 0;
    const bool sent = qbr_message_new(&message_template, error) == QBR_OK &&
                      set_properties(request, message_template, error) == QBR_OK &&
                      read_idempotency_key(request, &send_request, error) == QBR_OK &&
                      build_messages(request, message_template, &messages, &send_request.first_id,
                                     &count, &send_request.unmatched_count, error) == QBR_OK &&
                      qb_request_send(http_get_store(request), &send_request, error) == QBR_OK;
    pack_writer_free(&messages);
    qbr_message_free(message_template);
    if (!sent)
        return error->status;

    qb_record record = {.json = true};
    qb_id_format(&send_request.first_id, id);
    record_add_text(&record, "id", count > 0 ? id : nullptr);
    record_add_number(&record, "sent", count);
    if (request->queue.is_topic)
        record_add_number(&record, "dead_lettered", send_request.unmatched_count);
    record_add_flag(&record, "repeated", send_request.is_duplicate);
    record_end(&record, &request->reply);
    request->status = send_request.is_duplicate ? MHD_HTTP_OK : MHD_HTTP_CREATED;
    return QBR_OK;
}

static qbr_status show_openapi(http_request *request, qbr_error *error)
{
    (void)error;
    qb_buffer_add_span(&request->reply,
                       qb_span_trim(qb_span_from_text(qb_schema_get("openapi.json"))));
    return QBR_OK;
}

/* clang-format off */
const http_route QUEUE_ROUTES[] = {
    {"GET", "/v1/queues", nullptr, HTTP_ANY_RIGHT, nullptr, list_queues, QB_JSON_TYPE},
    {"GET", "/v1/queues/*", nullptr, HTTP_ANY_RIGHT, authorize_queue, show_queue, QB_JSON_TYPE},
    {"GET", "/v1/queues/*/messages", "limit subject +id +match",
     QBR_MAY_PEEK, authorize_queue, peek_messages, QB_JSON_TYPE},
    {"POST", "/v1/queues/*/messages",
     "lines subject priority ttl delay content-type correlation-id group +header",
     QBR_MAY_SEND, authorize_send, send_messages, QB_JSON_TYPE},
    {"POST", "/v1/queues/*/receive", "wait limit lease max-attempts subject +id +match",
     QBR_MAY_RECEIVE, authorize_queue, http_handle_receive, QB_JSON_TYPE},
    {"POST", "/v1/receipts/*/*", "reason delay", QBR_MAY_RECEIVE, nullptr, http_handle_receipt, QB_JSON_TYPE},
    {"GET", "/v1/openapi.json", nullptr, HTTP_ANY_RIGHT, nullptr, show_openapi, QB_JSON_TYPE},
    {0},
};
/* clang-format on */

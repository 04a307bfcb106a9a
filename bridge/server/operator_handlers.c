/* Handlers for the console and for operators' requests. */
#include "base/record.h"
#include "server/console.h"
#include "server/query.h"
#include "server/status.h"

#include <qbridge/move.h>

static qbr_status show_file(http_request *request, qbr_error *error)
{
    (void)error;
    qb_buffer_add_text(
        &request->reply,
        qb_console_get_file(request->route->path[1] ? request->route->path + 1 : "index.html"));
    return QBR_OK;
}

static qbr_status show_status(http_request *request, qbr_error *error)
{
    return status_handle_request(request, status_write_json, error);
}

static qbr_status show_health(http_request *request, qbr_error *error)
{
    return status_handle_request(request, status_write_health, error);
}

static qbr_status show_metrics(http_request *request, qbr_error *error)
{
    return status_handle_request(request, status_write_metrics, error);
}

static void record_reject_reason(void *context, const char *id, const char *reason_text)
{
    (void)id;
    qb_error_set(context, QBR_CAUSE_OTHER, "%s", reason_text);
}

static qbr_status requeue_messages(http_request *request, qbr_error *error)
{
    qbr_error reason = {0};
    qbr_move *move = nullptr;
    const qbr_selector selector = {.size = sizeof selector, .ids = query_get_list(request, "id")};
    const qbr_move_options options = {.size = sizeof options,
                                      .job = QBR_REQUEUE,
                                      .from = request->queue.name,
                                      .selector = &selector,
                                      .retry_ms = -1,
                                      .context = &reason,
                                      .on_reject = record_reject_reason};
    if (request->arena.failed)
        return qb_fail_memory(error);
    if (http_find_queue(request, request->path_arguments[0], QBR_MAY_ADMINISTER, error) != QBR_OK ||
        qbr_move_new(&move, request->server->node, &options, error) != QBR_OK)
        return error->status;
    const qbr_status status = qbr_move_run(move, error);
    qb_record record = {.json = true};
    record_add_number(&record, "moved", (int64_t)qbr_move_progress(move)->moved);
    record_add_number(&record, "left", (int64_t)qbr_move_progress(move)->left);
    record_add_text(&record, "reason", nullify_empty(reason.message));
    record_end(&record, &request->reply);
    qbr_move_free(move);
    return status;
}

/* clang-format off */
const http_route OPERATOR_ROUTES[] = {
    /* These static files contain no node data, and the page prompts for a token. */
    {"GET", "/", nullptr, 0, nullptr, show_file, "text/html; charset=utf-8"},
    {"GET", "/console.css", nullptr, 0, nullptr, show_file, "text/css; charset=utf-8"},
    {"GET", "/console.js", nullptr, 0, nullptr, show_file, "text/javascript; charset=utf-8"},

    {"GET", "/healthz", "max-depth max-age max-lag", QBR_MAY_MONITOR, nullptr, show_health, QB_JSON_TYPE},
    {"GET", "/metrics", nullptr, QBR_MAY_MONITOR, nullptr, show_metrics,
     "text/plain; version=0.0.4; charset=utf-8"},
    {"GET", "/v1/status", nullptr, QBR_MAY_MONITOR, nullptr, show_status, QB_JSON_TYPE},
    {"POST", "/v1/queues/*/requeue", "+id", QBR_MAY_ADMINISTER, nullptr, requeue_messages, QB_JSON_TYPE},
    {0},
};
/* clang-format on */

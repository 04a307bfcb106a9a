/* A peer's replies. The first byte selects the scenario. Each reply is then an HTTP status and a
 * body, in the encoding of base/wire.h. libcurl is replaced, so nothing is ever sent. */
#include "fuzz/fuzz.h"
#include "http/libcurl.h"
#include "remote/connection.h"
#include "remote/remote.h"
#include "remote/source.h"

#include <stdarg.h>

#define NODE "11111111111111111111111111111111"

enum {
    MAX_ITEMS = 5
};

typeof(remote_connection_set_target) WRAPPER(remote_connection_set_target);

/* Thread-local, so that a session's lease renewal thread consumes no replies. */
static thread_local struct {
    qb_wire replies;
    long status;
    curl_write_callback write;
    void *context;
} peer;

static CURLcode easy_setopt(CURL *easy, CURLoption option, ...)
{
    va_list arguments;
    (void)easy;
    va_start(arguments, option);
    if (option == CURLOPT_WRITEFUNCTION)
        peer.write = va_arg(arguments, curl_write_callback);
    else if (option == CURLOPT_WRITEDATA)
        peer.context = va_arg(arguments, void *);
    va_end(arguments);
    return CURLE_OK;
}

static CURLcode easy_getinfo(CURL *easy, CURLINFO info, ...)
{
    va_list arguments;
    (void)easy;
    va_start(arguments, info);
    if (info == CURLINFO_RESPONSE_CODE)
        *va_arg(arguments, long *) = peer.status;
    else if (info == CURLINFO_CONTENT_TYPE)
        *va_arg(arguments, const char **) = REMOTE_CONTENT_TYPE;
    va_end(arguments);
    return CURLE_OK;
}

static CURLMcode multi_perform(CURLM *multi, int *running)
{
    qb_buffer body = {0};
    (void)multi;
    peer.status = (long)qb_wire_read_bounded(&peer.replies, 999);
    qb_buffer_add_span(&body, qb_wire_read_bytes(&peer.replies));
    peer.write(body.data, 1, body.size, peer.context);
    qb_buffer_free(&body);
    *running = 0;
    return CURLM_OK;
}

static CURLMsg *multi_info_read(CURLM *multi, int *remaining_count)
{
    static CURLMsg done = {.msg = CURLMSG_DONE};
    (void)multi;
    *remaining_count = 0;
    return &done;
}

static void replace_libcurl(void)
{
    qbr_error error;
    require(libcurl_load(&error) == QBR_OK);
    libcurl.curl_easy_setopt = easy_setopt;
    libcurl.curl_easy_getinfo = easy_getinfo;
    libcurl.curl_multi_perform = multi_perform;
    libcurl.curl_multi_info_read = multi_info_read;
}

qbr_status WRAPPER(remote_connection_set_target)(remote_connection *connection,
                                                 const qb_peer *peer_config, qbr_error *error)
{
    (void)connection, (void)peer_config, (void)error;
    return QBR_OK;
}

/* Like check_result(), and also requires that only HTTP status 200 produces QBR_OK. */
static bool check_reply(qbr_status status, const qbr_error *error)
{
    require(status != QBR_OK || peer.status == 200);
    return check_result(status, error);
}

static qbr_status locate_peer(void *context, const char *address, qb_peer *out, qbr_error *error)
{
    (void)context, (void)address, (void)error;
    *out = (qb_peer){.name = "east"};
    return QBR_OK;
}

static void on_peer_contact(void *context, const char *name, bool answered)
{
    (void)context, (void)answered;
    require(strcmp(name, "east") == 0);
}

static void on_warning(void *context, const char *line)
{
    (void)context;
    require(qb_span_starts_with(qb_span_from_text(line), "damage"));
}

static const qb_target TARGET = {.address.name = "east/q",
                                 .node_id = NODE,
                                 .find_peer = locate_peer,
                                 .on_peer_status = on_peer_contact,
                                 .warn = on_warning};

static void describe_queue(void)
{
    remote_session *session = nullptr;
    qb_queue queue;
    qbr_error error;
    require(remote_session_open(&session, &TARGET, REMOTE_MODE_PEEK, &error) == QBR_OK);
    if (check_reply(remote_describe_queue(session, &queue, &error), &error)) {
        require(strcmp(queue.name, TARGET.address.name) == 0 && queue.kind <= QB_EXPRESS);
        require(queue.depth >= 0 && queue.bytes >= 0 && queue.max_body <= QB_MAX_BODY_LIMIT);
    }
    remote_session_close(session);
}

static void claim_batches(void)
{
    const qb_limits limits = {.items = MAX_ITEMS, .bytes = REMOTE_MAX_BYTES};
    const qb_source_options options = {.conditions = &(qb_conditions){0}, .is_read_only = true};
    qb_source *source = nullptr;
    qb_session *session = nullptr;
    qbr_error error;
    require(remote_source_open(&source, &TARGET, &options, &error) == QBR_OK);
    require(qb_endpoint_add_session(&session, &source->endpoint, &error) == QBR_OK);
    for (int round = 0; round < 2; round++) {
        qb_batch batch = {0};
        const bool claimed =
            check_reply(source->ops->claim(session, nullptr, limits, &batch, &error), &error);
        require(qb_batch_get_count(&batch) <= (claimed ? MAX_ITEMS : 0U) &&
                batch.source_state <= QB_DRAINED);
        for (size_t i = 0; i < qb_batch_get_count(&batch); i++) {
            const qb_item *item = qb_batch_get_item(&batch, i);
            require(item->source_index == i && item->message.priority <= QB_MAX_PRIORITY);
            require(item->message.attempts >= 0 && item->message.expires_at >= 0);
            (void)qb_headers_find(item->message.headers, qb_span_from_text(QB_DEAD_ORIGIN));
        }
        qb_batch_free(&batch);
    }
    qb_source_close(source);
}

static void recover_branches(void)
{
    const xa_id id = {.node = NODE, .run = 1, .number = 1};
    xa_resource *resource = nullptr;
    xa_branch_info_vector branches = {0};
    qbr_error error;
    bool is_fenced = false;
    if (!check_reply(remote_resource_open(&resource, &(qb_peer){.name = "east"}, on_warning,
                                          nullptr, &error),
                     &error))
        return;
    require(xa_is_node_id(qb_span_from_text(resource->locator.identity)));
    check_reply(resource->ops->fence(resource, &id, false, &is_fenced, &error), &error);
    if (check_reply(resource->ops->list(resource, &branches, &error), &error))
        for (size_t i = 0; i < branches.count; i++)
            require(xa_is_node_id(qb_span_from_text(branches.items[i].id.node)));
    check_reply(resource->ops->finish(resource, &id, true, &error), &error);
    resource->ops->close(resource);
    QB_VECTOR_FREE(&branches);
}

void fuzz_peer_reply(qb_span input)
{
    static void (*const scenarios[])(void) = {describe_queue, claim_batches, recover_branches};
    replace_libcurl();
    if (input.size == 0)
        return;
    peer.replies = (qb_wire){qb_span_skip(input, 1), false};
    scenarios[(unsigned char)input.data[0] % QB_COUNT(scenarios)]();
}

#include "http/client.h"

#include <limits.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/wait.h"
#include "http/libcurl.h"

enum {
    BUFFER_BYTES = 512 << 10,
    /* With more unsent data in the kernel, a slow network would be mistaken for a timeout. */
    MAX_UNSENT_BYTES = 256 << 10,
    SURPLUS_TIMEOUT_MS = 50
};

/* The libcurl handles for one pooled socket. */
typedef struct http_socket {
    struct http_socket *next;
    CURLM *multi;
    CURL *easy;
    curl_socket_t fd; /* After a request, the connection that stays open, or CURL_SOCKET_BAD. */
    qb_buffer *reply_body; /* These two members are for the current request. */
    size_t max_reply_bytes;
    char error_text[CURL_ERROR_SIZE];
} http_socket;

struct http_client {
    pthread_mutex_t mutex; /* Guards `idle_sockets`. */
    http_socket *idle_sockets;
    _Atomic bool has_awaited_surplus;
    _Atomic bool forbids_reuse;
};

static void free_socket(http_socket *pooled)
{
    libcurl.curl_easy_cleanup(pooled->easy);
    libcurl.curl_multi_cleanup(pooled->multi);
    free(pooled);
}

static size_t on_reply(char *bytes, size_t element_size, size_t size, void *context)
{
    const http_socket *pooled = context;
    qb_buffer *reply = pooled->reply_body;
    (void)element_size;
    if (reply->size + size > pooled->max_reply_bytes)
        return 0;
    qb_buffer_add(reply, bytes, size);
    return reply->failed ? 0 : size;
}

static curl_socket_t open_file_descriptor(void *context, curlsocktype purpose,
                                          struct curl_sockaddr *address)
{
    (void)context, (void)purpose;
    const int fd = socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
    setsockopt(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){MAX_UNSENT_BYTES}, sizeof(int));
    return fd;
}

static http_socket *create_socket(void)
{
    http_socket *pooled = calloc(1, sizeof *pooled);
    if (!pooled)
        return nullptr;
    pooled->fd = CURL_SOCKET_BAD;
    if (!(pooled->multi = libcurl.curl_multi_init()) ||
        !(pooled->easy = libcurl.curl_easy_init())) {
        free_socket(pooled);
        return nullptr;
    }
    return pooled;
}

static void set_options(http_socket *pooled, const http_post_request *request)
{
    CURL *easy = pooled->easy;
    libcurl.curl_easy_reset(easy); /* The socket stays open. */
    libcurl.curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
#if CURL_AT_LEAST_VERSION(7, 87, 0)
    /* Otherwise a cancelled request would wait for its DNS query. */
    libcurl.curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L);
#endif
    libcurl.curl_easy_setopt(easy, CURLOPT_PROXY, ""); /* Ignore $http_proxy. */
    libcurl.curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    libcurl.curl_easy_setopt(easy, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    libcurl.curl_easy_setopt(easy, CURLOPT_OPENSOCKETFUNCTION, open_file_descriptor);
    libcurl.curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, (long)BUFFER_BYTES);
    libcurl.curl_easy_setopt(easy, CURLOPT_UPLOAD_BUFFERSIZE, (long)BUFFER_BYTES);
    libcurl.curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, pooled->error_text);
    libcurl.curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_reply);
    libcurl.curl_easy_setopt(easy, CURLOPT_WRITEDATA, pooled);
    libcurl.curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body.size);
    libcurl.curl_easy_setopt(easy, CURLOPT_POSTFIELDS,
                             request->body.data ? request->body.data : "");
    if (request->ca_file && request->ca_file[0]) {
        libcurl.curl_easy_setopt(easy, CURLOPT_CAINFO, request->ca_file);
        libcurl.curl_easy_setopt(easy, CURLOPT_CAPATH, nullptr);
    }
}

static curl_off_t get_transferred_bytes(CURL *easy)
{
    curl_off_t uploaded_bytes = 0;
    curl_off_t downloaded_bytes = 0;
    libcurl.curl_easy_getinfo(easy, CURLINFO_SIZE_UPLOAD_T, &uploaded_bytes);
    libcurl.curl_easy_getinfo(easy, CURLINFO_SIZE_DOWNLOAD_T, &downloaded_bytes);
    return uploaded_bytes + downloaded_bytes;
}

static CURLcode perform_transfer(http_socket *pooled, const http_post_request *request)
{
    struct curl_waitfd cancel_fd = {request->cancel_fd, CURL_WAIT_POLLIN, 0};
    int64_t deadline = qb_monotonic_ms() + request->timeout_ms;
    curl_off_t transferred_bytes = 0;
    int running = 1;
    libcurl.curl_multi_add_handle(pooled->multi, pooled->easy);
    while (libcurl.curl_multi_perform(pooled->multi, &running) == CURLM_OK && running &&
           !cancel_fd.revents) {
        if (!request->is_total_timeout && get_transferred_bytes(pooled->easy) != transferred_bytes)
            deadline = qb_monotonic_ms() + request->timeout_ms;
        transferred_bytes = get_transferred_bytes(pooled->easy);
        const int64_t remaining_ms = deadline - qb_monotonic_ms();
        if (remaining_ms <= 0 ||
            libcurl.curl_multi_poll(pooled->multi, &cancel_fd, request->cancel_fd >= 0,
                                    (int)qb_min((size_t)remaining_ms, INT_MAX),
                                    nullptr) != CURLM_OK)
            break;
    }
    const CURLMsg *completion = libcurl.curl_multi_info_read(pooled->multi, &running);
    const CURLcode result = completion ? completion->data.result : CURLE_OPERATION_TIMEDOUT;
    libcurl.curl_easy_getinfo(pooled->easy, CURLINFO_ACTIVESOCKET, &pooled->fd);
    libcurl.curl_multi_remove_handle(pooled->multi, pooled->easy);
    if (!completion && cancel_fd.revents)
        snprintf(pooled->error_text, sizeof pooled->error_text, "the request was cancelled");
    else if (!completion)
        snprintf(pooled->error_text, sizeof pooled->error_text,
                 "the request timed out after %lld ms%s", (long long)request->timeout_ms,
                 request->is_total_timeout ? "" : " without traffic");
    return result;
}

static qbr_status fail_transport(const http_socket *pooled, CURLcode result, qbr_error *error)
{
    const char *reason =
        pooled->error_text[0] ? pooled->error_text : libcurl.curl_easy_strerror(result);
    long os_errno = 0;
    libcurl.curl_easy_getinfo(pooled->easy, CURLINFO_OS_ERRNO, &os_errno);
    if (result == CURLE_COULDNT_CONNECT && os_errno != 0)
        reason = strerror((int)os_errno);
    if (result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE)
        return qb_fail_as(error, QBR_FAILED, QBR_CAUSE_REFUSED, "%s", reason);
    return qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_DISCONNECTED, "%s", reason);
}

static bool has_failed_to_connect(CURL *easy, CURLcode result)
{
    long request_size = 0;
    libcurl.curl_easy_getinfo(easy, CURLINFO_REQUEST_SIZE, &request_size);
    /* `request_size` includes an attempt on a pooled socket that the server had closed. */
    return request_size == 0 || result == CURLE_COULDNT_CONNECT;
}

/* Returns nullptr if out of memory. */
static struct curl_slist *create_header_list(const char *const *headers)
{
    /* Otherwise libcurl waits for "100 Continue" before sending a large body. */
    struct curl_slist *list = libcurl.curl_slist_append(nullptr, "Expect:");
    for (; list && *headers; headers++) {
        if (!libcurl.curl_slist_append(list, *headers)) {
            libcurl.curl_slist_free_all(list);
            return nullptr;
        }
    }
    return list;
}

static qbr_status send_request(http_socket *pooled, const http_post_request *request,
                               http_reply *reply, qbr_error *error)
{
    struct curl_slist *headers = create_header_list(request->headers);
    const char *content_type = nullptr;
    pooled->reply_body = reply->body;
    pooled->max_reply_bytes = request->max_reply_bytes;
    pooled->error_text[0] = '\0';
    set_options(pooled, request);
    const bool is_ready =
        headers &&
        libcurl.curl_easy_setopt(pooled->easy, CURLOPT_HTTPHEADER, headers) == CURLE_OK &&
        libcurl.curl_easy_setopt(pooled->easy, CURLOPT_URL, request->url) == CURLE_OK;
    const CURLcode result = is_ready ? perform_transfer(pooled, request) : CURLE_OUT_OF_MEMORY;
    libcurl.curl_slist_free_all(headers);
    libcurl.curl_easy_getinfo(pooled->easy, CURLINFO_RESPONSE_CODE, &reply->status_code);
    if (result != CURLE_OK &&
        !(is_ready && request->accepts_partial_reply && reply->status_code >= 200)) {
        reply->is_unsent = has_failed_to_connect(pooled->easy, result);
        return fail_transport(pooled, result, error);
    }
    libcurl.curl_easy_getinfo(pooled->easy, CURLINFO_CONTENT_TYPE, &content_type);
    snprintf(reply->content_type, sizeof reply->content_type, "%s",
             content_type ? content_type : "");
    struct curl_header *header = nullptr;
    const bool has_header = libcurl.curl_easy_header(pooled->easy, request->reply_header_name, 0,
                                                     CURLH_HEADER, -1, &header) == CURLHE_OK;
    snprintf(reply->header, sizeof reply->header, "%s", has_header ? header->value : "");
    return QBR_OK;
}

qbr_status http_client_open(http_client **out, qbr_error *error)
{
    if (libcurl_load(error) != QBR_OK)
        return error->status;
    http_client *client = calloc(1, sizeof *client);
    if (!client)
        return qb_fail_memory(error);
    pthread_mutex_init(&client->mutex, nullptr);
    *out = client;
    return QBR_OK;
}

void http_client_close(http_client *client)
{
    if (!client)
        return;
    for (http_socket *pooled = client->idle_sockets, *next; pooled; pooled = next) {
        next = pooled->next;
        free_socket(pooled);
    }
    pthread_mutex_destroy(&client->mutex);
    free(client);
}

/* The first reuse waits, to learn whether the server replies twice as a rule. */
static bool may_have_surplus(http_client *client, const http_socket *pooled)
{
    if (pooled->fd == CURL_SOCKET_BAD || client->forbids_reuse)
        return client->forbids_reuse;
    const bool is_first = !client->has_awaited_surplus;
    const bool is_readable =
        poll(&(struct pollfd){pooled->fd, POLLIN, 0}, 1, is_first ? SURPLUS_TIMEOUT_MS : 0) != 0;
    if (is_first && is_readable)
        client->forbids_reuse = true;
    client->has_awaited_surplus = true;
    return is_readable;
}

qbr_status http_client_post(http_client *client, const http_post_request *request,
                            http_reply *reply, qbr_error *error)
{
    pthread_mutex_lock(&client->mutex);
    http_socket *pooled = client->idle_sockets;
    client->idle_sockets = pooled ? pooled->next : nullptr;
    pthread_mutex_unlock(&client->mutex);
    if (pooled && request->checks_surplus && may_have_surplus(client, pooled)) {
        free_socket(pooled);
        pooled = nullptr;
    }
    if (!pooled && !(pooled = create_socket()))
        return qb_fail_memory(error);

    const qbr_status status = send_request(pooled, request, reply, error);
    pthread_mutex_lock(&client->mutex);
    pooled->next = client->idle_sockets;
    client->idle_sockets = pooled;
    pthread_mutex_unlock(&client->mutex);
    return status;
}

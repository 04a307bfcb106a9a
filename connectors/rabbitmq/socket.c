#include "rabbitmq/socket.h"
#include "http/libcurl.h"

#include <stdio.h>
#include <stdlib.h>

struct rmq_socket {
    CURLM *multi;
    CURL *easy;
    curl_socket_t fd;
    char error_text[CURL_ERROR_SIZE];
};

static void set_path_option(CURL *easy, CURLoption option, const char *path)
{
    if (*path)
        libcurl.curl_easy_setopt(easy, option, path);
}

/* libcurl only opens the socket, so the URL scheme only selects whether to use TLS. */
static void set_curl_options(rmq_socket *socket, const broker_url *address_url,
                             const broker_host *host)
{
    char connect_url[sizeof host->name + 32];
    snprintf(connect_url, sizeof connect_url, "http%s://%s:%d", address_url->uses_tls ? "s" : "",
             host->name, host->port);
    libcurl.curl_easy_setopt(socket->easy, CURLOPT_URL, connect_url);
    libcurl.curl_easy_setopt(socket->easy, CURLOPT_CONNECT_ONLY, 1L);
    libcurl.curl_easy_setopt(socket->easy, CURLOPT_PROXY, "");
    libcurl.curl_easy_setopt(socket->easy, CURLOPT_NOSIGNAL, 1L);
    libcurl.curl_easy_setopt(socket->easy, CURLOPT_ERRORBUFFER, socket->error_text);
    libcurl.curl_easy_setopt(socket->easy, CURLOPT_SSL_ENABLE_ALPN, 0L);
    libcurl.curl_easy_setopt(socket->easy, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    libcurl.curl_easy_setopt(socket->easy, CURLOPT_SSL_VERIFYPEER, 1L);
    libcurl.curl_easy_setopt(socket->easy, CURLOPT_SSL_VERIFYHOST, 2L);
    /* With no passphrase at all, OpenSSL would ask for one on the terminal. */
    libcurl.curl_easy_setopt(socket->easy, CURLOPT_KEYPASSWD, "");
#if LIBCURL_VERSION_NUM >= 0x075700
    libcurl.curl_easy_setopt(socket->easy, CURLOPT_QUICK_EXIT,
                             1L); /* A close does not wait for DNS. */
#endif
    set_path_option(socket->easy, CURLOPT_CAINFO, address_url->parameters[RMQ_CA_FILE]);
    set_path_option(socket->easy, CURLOPT_SSLCERT, address_url->parameters[RMQ_CERT_FILE]);
    set_path_option(socket->easy, CURLOPT_SSLKEY, address_url->parameters[RMQ_KEY_FILE]);
    if (address_url->parameters[RMQ_CA_FILE][0])
        libcurl.curl_easy_setopt(socket->easy, CURLOPT_CAPATH, nullptr);
}

qbr_status rmq_socket_open(rmq_socket **out, const broker_url *url, const broker_host *host,
                           qbr_error *error)
{
    if (libcurl_load(error) != QBR_OK)
        return error->status;
    rmq_socket *socket = calloc(1, sizeof *socket);
    if (socket && (socket->multi = libcurl.curl_multi_init()) &&
        (socket->easy = libcurl.curl_easy_init())) {
        set_curl_options(socket, url, host);
        if (libcurl.curl_multi_add_handle(socket->multi, socket->easy) == CURLM_OK) {
            *out = socket;
            return QBR_OK;
        }
    }
    rmq_socket_close(socket);
    return qb_fail_memory(error);
}

static qbr_status fail_to_connect(const rmq_socket *socket, CURLcode code, qbr_error *error)
{
    const char *error_text =
        socket->error_text[0] ? socket->error_text : libcurl.curl_easy_strerror(code);
    if (code != CURLE_PEER_FAILED_VERIFICATION && code != CURLE_SSL_CACERT_BADFILE &&
        code != CURLE_SSL_CERTPROBLEM)
        return qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_DISCONNECTED, "%s",
                          code == CURLE_COULDNT_CONNECT ? "cannot connect" : error_text);
    (void)qb_fail_as(error, QBR_FAILED, QBR_CAUSE_REFUSED, "%s", error_text);
    if (code == CURLE_PEER_FAILED_VERIFICATION)
        qb_error_set_hint(error,
                          "use a host name listed in the broker's certificate, and for a private "
                          "authority add &cacertfile=FILE");
    return QBR_FAILED;
}

qbr_status rmq_socket_connect(rmq_socket *socket, int wake_fd, int timeout_ms, qbr_error *error)
{
    struct curl_waitfd extra_fd = {.fd = wake_fd, .events = CURL_WAIT_POLLIN};
    int count = 0;
    if (libcurl.curl_multi_poll(socket->multi, &extra_fd, 1, timeout_ms, nullptr) != CURLM_OK ||
        libcurl.curl_multi_perform(socket->multi, &count) != CURLM_OK)
        return qb_fail_memory(error);
    const CURLMsg *completion = libcurl.curl_multi_info_read(socket->multi, &count);
    if (!completion)
        return QBR_TIMEOUT;
    CURLcode code = completion->data.result;
    if (code == CURLE_OK)
        code = libcurl.curl_easy_getinfo(socket->easy, CURLINFO_ACTIVESOCKET, &socket->fd);
    return code == CURLE_OK ? QBR_OK : fail_to_connect(socket, code, error);
}

int rmq_socket_get_fd(const rmq_socket *socket)
{
    return socket->fd;
}

static qbr_status fail_disconnected(const rmq_socket *socket, qbr_error *error)
{
    return qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_DISCONNECTED, "the connection was lost%s%s",
                      socket->error_text[0] ? ": " : "", socket->error_text);
}

qbr_status rmq_socket_send(rmq_socket *socket, qb_span bytes, size_t *transferred_size,
                           qbr_error *error)
{
    *transferred_size = 0;
    const CURLcode code =
        libcurl.curl_easy_send(socket->easy, bytes.data, bytes.size, transferred_size);
    return code == CURLE_OK || code == CURLE_AGAIN ? QBR_OK : fail_disconnected(socket, error);
}

qbr_status rmq_socket_receive(rmq_socket *socket, char *destination, size_t size,
                              size_t *transferred_size, qbr_error *error)
{
    *transferred_size = 0;
    const CURLcode code = libcurl.curl_easy_recv(socket->easy, destination, size, transferred_size);
    return (code == CURLE_OK && *transferred_size > 0) || code == CURLE_AGAIN
               ? QBR_OK
               : fail_disconnected(socket, error);
}

void rmq_socket_close(rmq_socket *socket)
{
    if (!socket)
        return;
    if (socket->easy)
        libcurl.curl_multi_remove_handle(socket->multi, socket->easy);
    libcurl.curl_easy_cleanup(socket->easy);
    libcurl.curl_multi_cleanup(socket->multi);
    free(socket);
}

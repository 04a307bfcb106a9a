#include "server/listener.h"

#include "base/file.h"
#include "server/client.h"
#include "server/router.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    DEFAULT_CONNECTIONS = 1024,
    MAX_CONNECTIONS = 65536,
    HEADER_BYTES = 80 << 10, /* For the request line and headers, then as the body's buffer. */
    STACK_BYTES = 1 << 20,
    MAX_PEM_BYTES = 1 << 20,
    ACCEPT_RETRY_MS = 100,
    WARNING_INTERVAL_MS = 60000
};

struct server_listener {
    struct sockaddr_storage address;
    socklen_t address_size;
    qb_buffer certificate;
    qb_buffer key;
    unsigned max_connections;

    int socket; /* Each daemon gets a duplicate, so that its replacement can use the same port. */
    struct MHD_Daemon *daemon;
    char url[100];
    qbr_node *node;
    int64_t next_warning_at; /* For the thread that accepts connections. */
    _Atomic bool starting;
    char startup_error[200]; /* The first error that libmicrohttpd logs during startup. */
};

static bool is_loopback(const struct sockaddr_storage *address)
{
    if (address->ss_family == AF_INET)
        return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 == 127;
    return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
}

static qbr_status resolve_address(server_listener *listener, const char *text, qbr_error *error)
{
    const char *colon = strrchr(text, ':');
    const bool bracketed = colon && text[0] == '[' && colon[-1] == ']';
    struct addrinfo *addresses = nullptr;
    char host[256];
    int64_t port = -1;
    if (!colon || colon == text || !qb_span_to_int(qb_span_from_text(colon + 1), &port) ||
        port < 0 || port > UINT16_MAX || strpbrk(text, "/@"))
        return qb_fail(error, QBR_USAGE,
                       "invalid listen address: expected HOST:PORT, such as 127.0.0.1:7801, "
                       "[::1]:7801 or 0.0.0.0:7801");
    snprintf(host, sizeof host, "%.*s", (int)(colon - text) - 2 * bracketed, text + bracketed);
    const int error_code = getaddrinfo(
        host, colon + 1, &(struct addrinfo){.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV},
        &addresses);
    if (error_code != 0)
        return qb_fail(error, QBR_FAILED, "cannot listen on %s: %s", text,
                       gai_strerror(error_code));
    memcpy(&listener->address, addresses->ai_addr, listener->address_size = addresses->ai_addrlen);
    freeaddrinfo(addresses);
    return QBR_OK;
}

static qbr_status read_pem(qb_buffer *out, const char *path, qbr_error *error)
{
    size_t size = MAX_PEM_BYTES;
    const int error_code = qb_file_read(path, qb_buffer_reserve(out, size), &size);
    if (error_code)
        return qb_fail(error, QBR_FAILED, "cannot read \"%s\": %s", path, strerror(error_code));
    out->size = size;
    return strstr(qb_buffer_get_text(out), "-----BEGIN ")
               ? QBR_OK
               : qb_fail(error, QBR_FAILED, "\"%s\" is not a PEM file", path);
}

static qbr_status read_settings(server_listener *listener, const qbr_server_options *user_options,
                                qbr_error *error)
{
    qbr_server_options resolved_options;
    if (read_options(&resolved_options, sizeof resolved_options, user_options, error) != QBR_OK ||
        resolve_address(listener,
                        resolved_options.listen ? resolved_options.listen : "127.0.0.1:7801",
                        error) != QBR_OK)
        return error->status;
    if ((listener->max_connections = resolved_options.max_connections
                                         ? resolved_options.max_connections
                                         : DEFAULT_CONNECTIONS) > MAX_CONNECTIONS)
        return qb_fail(error, QBR_USAGE, "invalid --max-connections: %u, the limit is %d",
                       listener->max_connections, MAX_CONNECTIONS);
    if (!resolved_options.tls_cert != !resolved_options.tls_key)
        return qb_fail(error, QBR_USAGE, "TLS needs both --tls-cert and --tls-key");
    if (resolved_options.tls_cert)
        return read_pem(&listener->certificate, resolved_options.tls_cert, error) == QBR_OK
                   ? read_pem(&listener->key, resolved_options.tls_key, error)
                   : error->status;
    if (is_loopback(&listener->address))
        return QBR_OK;
    (void)qb_fail(error, QBR_USAGE, "%s is not a loopback address, so it needs TLS",
                  resolved_options.listen);
    qb_error_set_hint(
        error, "add --tls-cert and --tls-key, or listen on 127.0.0.1 behind a proxy or a tunnel");
    return QBR_USAGE;
}

static void format_url(server_listener *listener, const struct sockaddr_storage *address)
{
    char host[INET6_ADDRSTRLEN + 16] = "";
    char port[8] = "";
    const bool is_ipv6 = address->ss_family == AF_INET6;
    getnameinfo((const struct sockaddr *)address, listener->address_size, host, sizeof host, port,
                sizeof port, NI_NUMERICHOST | NI_NUMERICSERV);
    snprintf(listener->url, sizeof listener->url, "http%s://%s%s%s:%s",
             listener->key.size ? "s" : "", is_ipv6 ? "[" : "", host, is_ipv6 ? "]" : "", port);
}

static bool is_same_address(const server_listener *a, const server_listener *b)
{
    return b && a->address_size == b->address_size &&
           memcmp(&a->address, &b->address, a->address_size) == 0;
}

static qbr_status open_socket(server_listener *listener, const server_listener *old,
                              qbr_error *error)
{
    struct sockaddr_storage bound = listener->address;
    const bool reuses_socket = is_same_address(listener, old);
    format_url(listener, &bound);
    listener->socket = reuses_socket ? fcntl(old->socket, F_DUPFD_CLOEXEC, 0)
                                     : socket(listener->address.ss_family,
                                              SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener->socket < 0 ||
        (!reuses_socket &&
         (setsockopt(listener->socket, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
          bind(listener->socket, (const struct sockaddr *)&listener->address,
               listener->address_size) != 0 ||
          listen(listener->socket, SOMAXCONN) != 0)) ||
        getsockname(listener->socket, (struct sockaddr *)&bound, &(socklen_t){sizeof bound}) != 0)
        return qb_fail(error, QBR_FAILED, "cannot listen on %s: %s", listener->url,
                       strerror(errno));
    format_url(listener, &bound);
    return QBR_OK;
}

/* libmicrohttpd would retry accept() at once, and so use a whole core. */
static void wait_for_file_descriptors(server_listener *listener, int error_code)
{
    if (qb_monotonic_ms() >= listener->next_warning_at) {
        qbr_error warning;
        qb_error_set(&warning, QBR_CAUSE_OTHER,
                     "cannot accept connections on %s: %s; raise the limit on open files",
                     listener->url, strerror(error_code));
        node_warn(listener->node, warning.message);
        listener->next_warning_at = qb_monotonic_ms() + WARNING_INTERVAL_MS;
    }
    qb_sleep(ACCEPT_RETRY_MS, nullptr);
}

/* Records the first startup error. Most later errors concern single clients, and could quote their
 * requests. */
QB_PRINTF(2, 0) static void on_library_error(void *context, const char *format, va_list arguments)
{
    const int error_code = errno;
    server_listener *listener = context;
    if ((error_code == EMFILE || error_code == ENFILE) &&
        strstr(format, "Error accepting connection"))
        wait_for_file_descriptors(listener, error_code);
    else if (listener->starting && !listener->startup_error[0])
        vsnprintf(listener->startup_error, sizeof listener->startup_error, format, arguments);
}

/* If @p server is nullptr, starts the daemon without a socket, only to validate the settings. */
static qbr_status start_daemon(server_listener *listener, qbr_server *server, qbr_error *error)
{
    if (libmhd_load(error) != QBR_OK)
        return error->status;
    static char priorities[] = "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1";
    struct MHD_OptionItem tls[] = {{MHD_OPTION_HTTPS_MEM_CERT, 0, listener->certificate.data},
                                   {MHD_OPTION_HTTPS_MEM_KEY, 0, listener->key.data},
                                   {MHD_OPTION_HTTPS_PRIORITIES, 0, priorities},
                                   {MHD_OPTION_END, 0, nullptr}};
    const int socket_copy =
        server ? fcntl(listener->socket, F_DUPFD_CLOEXEC, 0) : MHD_INVALID_SOCKET;
    const unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD |
                           MHD_USE_ITC | MHD_USE_ERROR_LOG |
                           (listener->key.size ? MHD_USE_TLS : 0U) |
                           (socket_copy < 0 ? MHD_USE_NO_LISTEN_SOCKET : 0U);
    struct MHD_OptionItem socket_options[] = {
        {socket_copy < 0 ? MHD_OPTION_END : MHD_OPTION_LISTEN_SOCKET, socket_copy, nullptr},
        {MHD_OPTION_END, 0, nullptr}};
    if (server && socket_copy < 0)
        return qb_fail(error, QBR_FAILED, "cannot listen on %s: %s", listener->url,
                       strerror(errno));
    const sigset_t previous_mask = qb_block_signals();
    listener->node = server ? server->node : nullptr;
    listener->starting = true;
    listener->daemon = libmhd.MHD_start_daemon(
        flags, 0, nullptr, nullptr, http_on_request, server, MHD_OPTION_EXTERNAL_LOGGER,
        on_library_error, listener, MHD_OPTION_ARRAY, socket_options, MHD_OPTION_ARRAY,
        listener->key.size ? tls : &tls[QB_COUNT(tls) - 1], MHD_OPTION_CONNECTION_LIMIT,
        listener->max_connections, MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)HEADER_BYTES,
        MHD_OPTION_THREAD_STACK_SIZE, (size_t)STACK_BYTES, MHD_OPTION_NOTIFY_COMPLETED,
        http_on_completed, server, MHD_OPTION_NOTIFY_CONNECTION, client_on_connection, server,
        MHD_OPTION_END);
    listener->starting = false;
    pthread_sigmask(SIG_SETMASK, &previous_mask, nullptr);
    if (listener->daemon)
        return QBR_OK;
    return qb_fail(error, QBR_FAILED, "%s: %s",
                   listener->key.size ? "cannot use the TLS certificate and key"
                                      : "cannot start the server",
                   listener->startup_error);
}

static qbr_status create_listener(server_listener **out, const qbr_server_options *options,
                                  qbr_error *error)
{
    if (!(*out = calloc(1, sizeof **out)))
        return qb_fail_memory(error);
    (*out)->socket = -1;
    return read_settings(*out, options, error);
}

qbr_status qbr_server_check(const qbr_server_options *options, qbr_error *error)
{
    server_listener *listener = nullptr;
    qbr_status status = create_listener(&listener, options, error);
    if (status == QBR_OK && listener->key.size > 0)
        status = start_daemon(listener, nullptr, error);
    listener_close(listener);
    return status;
}

qbr_status listener_replace(server_listener **listener_slot, qbr_server *server,
                            const qbr_server_options *options, qbr_error *error)
{
    server_listener *old = *listener_slot;
    server_listener *listener = nullptr;
    qbr_status status = qbr_server_check(options, error);
    if (status == QBR_OK)
        status = create_listener(&listener, options, error);
    const bool has_changed =
        status == QBR_OK &&
        !(is_same_address(listener, old) && listener->max_connections == old->max_connections &&
          qb_span_equal(qb_buffer_get_span(&listener->certificate),
                        qb_buffer_get_span(&old->certificate)) &&
          qb_span_equal(qb_buffer_get_span(&listener->key), qb_buffer_get_span(&old->key)));
    if (has_changed && (status = open_socket(listener, old, error)) == QBR_OK &&
        (status = start_daemon(listener, server, error)) == QBR_OK)
        *listener_slot = listener;
    listener_close(*listener_slot == listener ? old : listener);
    return status;
}

const char *listener_get_url(const server_listener *listener)
{
    return listener->url;
}

void listener_close(server_listener *listener)
{
    if (!listener)
        return;
    if (listener->daemon)
        libmhd.MHD_stop_daemon(listener->daemon);
    if (listener->socket >= 0)
        close(listener->socket);
    qb_buffer_free(&listener->certificate);
    qb_buffer_free(&listener->key);
    free(listener);
}

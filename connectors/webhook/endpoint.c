#include "webhook/endpoint.h"

#include <errno.h>
#include <stdio.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/file.h"
#include "base/wait.h"
#include "http/client.h"
#include "http/libcurl.h"
#include "webhook/headers.h"

enum {
    /* A response's body is read only so that its connection can be reused. */
    MAX_RESPONSE_BYTES = 64 << 10,
    MAX_RETRY_AFTER_SECONDS = 3600
};

struct webhook_endpoint {
    http_client *client;
    char *url;
    char *ca_file;
    char name[300]; /* HOST:PORT */
    int64_t timeout_ms;
    int64_t grace_ms;
    int cancel_fd; /* A timerfd. */
    _Atomic bool is_cancelling;
    webhook_signer signer;
};

static qbr_status check_url(webhook_endpoint *endpoint, const webhook_config *config,
                            qbr_error *error)
{
    CURLU *url = libcurl.curl_url();
    char scheme[8] = "";
    char host[256] = "";
    char port[8] = "";
    if (!url)
        return qb_fail_memory(error);
    const bool is_valid = config->url &&
                          libcurl.curl_url_set(url, CURLUPART_URL, config->url, 0) == CURLUE_OK &&
                          libcurl_get_url_part(url, CURLUPART_SCHEME, scheme, sizeof scheme) &&
                          libcurl_get_url_part(url, CURLUPART_HOST, host, sizeof host) &&
                          libcurl_get_url_part(url, CURLUPART_PORT, port, sizeof port);
    libcurl.curl_url_cleanup(url);
    if (!is_valid || (strcmp(scheme, "http") != 0 && strcmp(scheme, "https") != 0))
        return qb_fail(error, QBR_USAGE,
                       "invalid webhook URL: expected an http or https URL without spaces, such as "
                       "https://shop.example/events");
    if (config->ca_file && strcmp(scheme, "https") != 0)
        return qb_fail(error, QBR_USAGE, "a CA file needs an https URL, but the webhook's is http");
    snprintf(endpoint->name, sizeof endpoint->name, "%s:%s", host, port);
    return QBR_OK;
}

static qbr_status check_ca_file(const char *path, qbr_error *error)
{
    char first_byte = 0;
    size_t size = 1;
    const int error_code = qb_file_read(path, &first_byte, &size);
    return error_code ? qb_fail(error, QBR_USAGE, "cannot read the CA file \"%s\": %s", path,
                                strerror(error_code))
                      : QBR_OK;
}

static qbr_status init_endpoint(webhook_endpoint *endpoint, const webhook_config *config,
                                qbr_error *error)
{
    endpoint->timeout_ms = config->timeout_ms;
    endpoint->grace_ms = config->grace_ms;
    endpoint->cancel_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    if (endpoint->cancel_fd < 0)
        return qb_fail(error, QBR_FAILED, "cannot create a timer: %s", strerror(errno));
    if (http_client_open(&endpoint->client, error) != QBR_OK ||
        check_url(endpoint, config, error) != QBR_OK ||
        (config->ca_file && check_ca_file(config->ca_file, error) != QBR_OK) ||
        (config->secret_file &&
         webhook_signer_load(&endpoint->signer, config->secret_file, error) != QBR_OK))
        return error->status;
    endpoint->url = strdup(config->url);
    endpoint->ca_file = strdup(config->ca_file ? config->ca_file : "");
    return endpoint->url && endpoint->ca_file ? QBR_OK : qb_fail_memory(error);
}

qbr_status webhook_open(webhook_endpoint **out, const webhook_config *config, qbr_error *error)
{
    webhook_endpoint *endpoint = calloc(1, sizeof *endpoint);
    if (!endpoint)
        return qb_fail_memory(error);
    const qbr_status status = init_endpoint(endpoint, config, error);
    if (status == QBR_OK)
        *out = endpoint;
    else
        webhook_close(endpoint);
    return status;
}

void webhook_close(webhook_endpoint *endpoint)
{
    if (!endpoint)
        return;
    http_client_close(endpoint->client);
    close(endpoint->cancel_fd);
    free(endpoint->url);
    free(endpoint->ca_file);
    explicit_bzero(&endpoint->signer, sizeof endpoint->signer);
    free(endpoint);
}

/* @p value is a number of seconds or an HTTP date. Returns milliseconds. */
static int64_t parse_retry_after(const char *value)
{
    const int64_t now = qb_realtime_ms() / 1000;
    const bool is_number = value[strspn(value, "0123456789")] == '\0';
    const int64_t seconds =
        is_number ? strtoll(value, nullptr, 10) : libcurl.curl_getdate(value, nullptr) - now;
    return seconds > 0 ? 1000 * (int64_t)qb_min((size_t)seconds, MAX_RETRY_AFTER_SECONDS) : 0;
}

static webhook_result classify_status(long status_code, bool has_retry_after)
{
    switch (status_code) {
    case 400:
    case 413:
    case 415:
    case 422:
    case 431:
        return has_retry_after ? WEBHOOK_FAILED : WEBHOOK_INVALID;
    case 401:
    case 402:
    case 403:
    case 404:
    case 405:
    case 407:
    case 414:
    case 421:
    case 426:
        return WEBHOOK_WRONG_TARGET;
    case 410:
        return WEBHOOK_GONE;
    case 429:
        return WEBHOOK_THROTTLED;
    case 503:
        return has_retry_after ? WEBHOOK_THROTTLED : WEBHOOK_FAILED;
    default:
        if (status_code / 100 == 2)
            return WEBHOOK_ACCEPTED;
        return status_code / 100 == 3 ? WEBHOOK_WRONG_TARGET : WEBHOOK_FAILED;
    }
}

static webhook_response interpret_reply(const webhook_endpoint *endpoint, const http_reply *reply,
                                        qbr_error *reason)
{
    const int64_t retry_after_ms = parse_retry_after(reply->header);
    const webhook_result result = classify_status(reply->status_code, retry_after_ms > 0);
    if (result != WEBHOOK_ACCEPTED)
        (void)qb_fail(reason, QBR_FAILED, "the webhook at %s returned status %ld", endpoint->name,
                      reply->status_code);
    if (result == WEBHOOK_WRONG_TARGET)
        qb_error_set_hint(reason, reply->status_code / 100 == 3
                                      ? "redirects are not followed; use the final URL"
                                      : "check the URL, its credentials and the secret");
    return (webhook_response){result, retry_after_ms};
}

static webhook_response interpret_failure(const webhook_endpoint *endpoint, const http_reply *reply,
                                          qbr_error *reason)
{
    qb_error_add_prefix(reason, "cannot post to the webhook at %s", endpoint->name);
    if (reason->cause != QBR_CAUSE_REFUSED)
        return (webhook_response){.result =
                                      reply->is_unsent ? WEBHOOK_UNREACHABLE : WEBHOOK_FAILED};
    qb_error_set_hint(reason, "check the URL's host; a private CA needs --ca-file");
    return (webhook_response){.result = WEBHOOK_UNVERIFIED};
}

webhook_response webhook_post_message(webhook_endpoint *endpoint, const qb_message *message,
                                      qbr_error *reason)
{
    webhook_headers headers;
    qb_buffer response_body = {0};
    http_reply reply = {.body = &response_body};
    const bool has_headers = webhook_headers_build(&headers, message, &endpoint->signer);
    const http_post_request request = {.url = endpoint->url,
                                       .headers = headers.lines.items,
                                       .body = message->body,
                                       .ca_file = endpoint->ca_file,
                                       .timeout_ms = endpoint->timeout_ms,
                                       .is_total_timeout = true,
                                       .cancel_fd = endpoint->cancel_fd,
                                       .max_reply_bytes = MAX_RESPONSE_BYTES,
                                       .accepts_partial_reply = true,
                                       .checks_surplus = true,
                                       .reply_header_name = "Retry-After"};
    const qbr_status status = has_headers
                                  ? http_client_post(endpoint->client, &request, &reply, reason)
                                  : qb_fail_memory(reason);
    webhook_headers_free(&headers);
    qb_buffer_free(&response_body);
    return status == QBR_OK ? interpret_reply(endpoint, &reply, reason)
                            : interpret_failure(endpoint, &reply, reason);
}

void webhook_cancel_requests(webhook_endpoint *endpoint)
{
    const int saved_errno = errno;
    /* An `it_value` of 0 would disarm the timer. */
    const struct itimerspec timer = {
        .it_value = {endpoint->grace_ms / 1000, endpoint->grace_ms % 1000 * 1000000 + 1}};
    if (!atomic_exchange(&endpoint->is_cancelling, true))
        timerfd_settime(endpoint->cancel_fd, 0, &timer, nullptr);
    errno = saved_errno;
}

#include "remote/credentials.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/file.h"
#include "base/utf8.h"
#include "http/libcurl.h"

static bool is_loopback(const char *host)
{
    struct in_addr ipv4;
    struct in6_addr ipv6;
    /* libcurl resolves "localhost" internally, without a DNS query. */
    return strcasecmp(host, "localhost") == 0 ||
           (inet_pton(AF_INET, host, &ipv4) == 1 && ntohl(ipv4.s_addr) >> 24 == 127) ||
           (inet_pton(AF_INET6, host, &ipv6) == 1 && IN6_IS_ADDR_LOOPBACK(&ipv6));
}

qbr_status remote_check_url(const char *text, remote_host *out, qbr_error *error)
{
    if (libcurl_load(error) != QBR_OK)
        return error->status;
    CURLU *url = libcurl.curl_url();
    char scheme[8] = "";
    char port[8] = "";
    char unused_part[2];
    const bool valid =
        url && libcurl.curl_url_set(url, CURLUPART_URL, text, 0) == CURLUE_OK &&
        libcurl_get_url_part(url, CURLUPART_SCHEME, scheme, sizeof scheme) &&
        libcurl_get_url_part(url, CURLUPART_HOST, out->name, sizeof out->name) &&
        libcurl_get_url_part(url, CURLUPART_PORT, port, sizeof port) &&
        !libcurl_get_url_part(url, CURLUPART_USER, unused_part, sizeof unused_part) &&
        !libcurl_get_url_part(url, CURLUPART_QUERY, unused_part, sizeof unused_part) &&
        !libcurl_get_url_part(url, CURLUPART_FRAGMENT, unused_part, sizeof unused_part);
    libcurl.curl_url_cleanup(url);
    out->port = (int)strtol(port, nullptr, 10);
    if (!valid || (strcmp(scheme, "http") != 0 && strcmp(scheme, "https") != 0))
        return qb_fail(error, QBR_USAGE,
                       "invalid peer URL: expected a URL such as https://tokyo.example:7801, with "
                       "no user, query or fragment");
    if (strcmp(scheme, "https") == 0 || is_loopback(out->name))
        return QBR_OK;
    (void)qb_fail(error, QBR_USAGE, "%s is not a loopback address, so the peer URL needs https",
                  out->name);
    qb_error_set_hint(error, "start the peer with --tls-cert and --tls-key");
    return QBR_USAGE;
}

qbr_status remote_read_token(const char *path, char out[REMOTE_TOKEN_SIZE], qbr_error *error)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-";
    char bytes[1024];
    size_t size = sizeof bytes;
    const int error_code = qb_file_read(path, bytes, &size);
    if (error_code)
        return qb_fail(error, QBR_FAILED, "cannot read the token file \"%s\": %s", path,
                       strerror(error_code));
    const qb_span token = qb_span_trim(qb_utf8_skip_bom((qb_span){bytes, size}));
    snprintf(out, REMOTE_TOKEN_SIZE, "%.*s", (int)token.size, token.data);
    if (token.size > 0 && strspn(out, allowed) == token.size)
        return QBR_OK;
    (void)qb_fail(error, QBR_FAILED, "the token file \"%s\" %s", path,
                  token.size == 0                 ? "is empty"
                  : qb_span_contains(token, '\0') ? "is UTF-16 or binary, expected UTF-8"
                                                  : "does not contain exactly one token");
    qb_error_set_hint(
        error, "the file must contain only the output of \"qbridge token create\" on the peer");
    return QBR_FAILED;
}

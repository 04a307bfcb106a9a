#include "broker/url.h"

#include "format/percent.h"

#include <stdio.h>
#include <strings.h>
#include <unistd.h>

qbr_status broker_url_fail(const broker_syntax *syntax, const char *error_text, qbr_error *error)
{
    (void)qb_fail(error, QBR_USAGE, "the broker's address %s", error_text);
    qb_error_set_hint(error,
                      "the format is %s, with %%XX for any of / ? @ & %% in a name or a password",
                      syntax->example);
    return QBR_USAGE;
}

static qbr_status read_text(const broker_url *url, char out[BROKER_TEXT_SIZE], qb_span text,
                            qbr_error *error)
{
    qb_buffer decoded = {0};
    qbr_status status = QBR_OK;
    if (!qb_percent_decode(&decoded, text) || decoded.size >= BROKER_TEXT_SIZE)
        status =
            broker_url_fail(url->syntax, "has a bad % escape, or a part of over 255 bytes", error);
    snprintf(out, BROKER_TEXT_SIZE, "%s", qb_buffer_get_text(&decoded));
    if (decoded.failed)
        status = qb_fail_memory(error);
    qb_buffer_free(&decoded);
    return status;
}

static bool read_host(broker_host *out, qb_span text, int default_port)
{
    const char *bracket =
        qb_span_starts_with(text, "[") ? memchr(text.data, ']', text.size) : nullptr;
    qb_span port = qb_span_skip(text, bracket ? (size_t)(bracket - text.data) : 0);
    const qb_span host_suffix = qb_span_split(&port, ':');
    const size_t size = (size_t)(host_suffix.data - text.data) + host_suffix.size;
    int64_t number = default_port;
    if (size == 0 || size >= sizeof out->name || (port.data && !qb_span_to_int(port, &number)) ||
        number < 1 || number > UINT16_MAX)
        return false;
    for (size_t i = 0; i < size; i++)
        out->name[i] =
            (char)(text.data[i] >= 'A' && text.data[i] <= 'Z' ? text.data[i] | 0x20 : text.data[i]);
    out->port = (int)number;
    return bracket ? size > 2 && strspn(out->name + 1, "0123456789abcdef:.") == size - 2
                   : strspn(out->name, "abcdefghijklmnopqrstuvwxyz0123456789._-") == size;
}

static qbr_status read_authority(broker_url *out, qb_span text, qbr_error *error)
{
    const char *at_sign = memrchr(text.data, '@', text.size);
    qb_span userinfo = {text.data, at_sign ? (size_t)(at_sign - text.data) : 0};
    if (read_text(out, out->user, qb_span_split(&userinfo, ':'), error) != QBR_OK ||
        read_text(out, out->password, userinfo, error) != QBR_OK)
        return error->status;
    if (!out->user[0])
        snprintf(out->user, sizeof out->user, "%s", out->syntax->default_user);
    for (qb_span remaining = qb_span_skip(text, at_sign ? (size_t)(at_sign + 1 - text.data) : 0);
         remaining.data;) {
        if (out->host_count == BROKER_MAX_HOSTS)
            return broker_url_fail(out->syntax, "has more than 9 hosts", error);
        if (!read_host(&out->hosts[out->host_count++], qb_span_split(&remaining, ','),
                       out->syntax->default_ports[out->uses_tls]))
            return broker_url_fail(out->syntax, "has a host or a port that is missing or malformed",
                                   error);
    }
    return QBR_OK;
}

static qbr_status fail_unknown_parameter(const broker_syntax *syntax, qbr_error *error)
{
    const char *const *names = syntax->parameter_names;
    qb_buffer text = {0};
    qb_buffer_printf(&text, "has a parameter other than %s", names[0]);
    for (size_t i = 1; names[i]; i++)
        qb_buffer_printf(&text, "%s%s", names[i + 1] ? ", " : " and ", names[i]);
    const qbr_status status = broker_url_fail(syntax, qb_buffer_get_text(&text), error);
    qb_buffer_free(&text);
    return status;
}

static qbr_status read_parameters(broker_url *out, qb_span remaining, qbr_error *error)
{
    const char *const *names = out->syntax->parameter_names;
    while (remaining.size > 0) {
        qb_span value = qb_span_split(&remaining, '&');
        const qb_span name = qb_span_split(&value, '=');
        size_t index = 0;
        while (names[index] && !qb_span_equal_text(name, names[index]))
            index++;
        if (!names[index])
            return fail_unknown_parameter(out->syntax, error);
        if (value.size == 0 || out->parameters[index][0])
            return broker_url_fail(out->syntax, "has a parameter that is empty or given twice",
                                   error);
        if (read_text(out, out->parameters[index], value, error) != QBR_OK)
            return error->status;
    }
    return QBR_OK;
}

qbr_status broker_url_parse(broker_url *out, const broker_syntax *syntax, const char *text,
                            qbr_error *error)
{
    const char *const *schemes = syntax->schemes;
    *out = (broker_url){.syntax = syntax,
                        .uses_tls = strncasecmp(text, schemes[1], strlen(schemes[1])) == 0};
    if (!out->uses_tls && strncasecmp(text, schemes[0], strlen(schemes[0])) != 0) {
        char error_text[80];
        snprintf(error_text, sizeof error_text, "does not start with %s or %s", schemes[0],
                 schemes[1]);
        return broker_url_fail(syntax, error_text, error);
    }
    qb_span query = qb_span_from_text(text + strlen(schemes[out->uses_tls]));
    /* A later "@" may end a password that contains an unescaped "/" or "?". */
    if (strchr(query.data + strcspn(query.data, "/?"), '@'))
        return broker_url_fail(syntax, "has an @ after a / or a ?", error);
    qb_span path = qb_span_split(&query, '?');
    if (read_authority(out, qb_span_split(&path, '/'), error) != QBR_OK ||
        read_text(out, out->path, path, error) != QBR_OK)
        return error->status;
    return read_parameters(out, query, error);
}

/* Uppercase letters are escaped too, since the store is case-insensitive and the broker is not. */
static void add_escaped(qb_buffer *out, const char *text, const char *extra_safe_chars)
{
    qb_percent_encode(out, text, extra_safe_chars, QB_PERCENT_LOWERCASE);
}

static void format_canonical_url(qb_buffer *out, const broker_url *url)
{
    qb_buffer_add_text(out, url->syntax->schemes[url->uses_tls]);
    add_escaped(out, url->user, "");
    qb_buffer_add_text(out, url->user[0] ? "@" : "");
    for (unsigned i = 0; i < url->host_count; i++)
        qb_buffer_printf(out, "%s%s:%d", i > 0 ? "," : "", url->hosts[i].name, url->hosts[i].port);
    qb_buffer_add_char(out, '/');
    add_escaped(out, url->path, "");
    char separator = '?';
    for (size_t i = 0; url->syntax->parameter_names[i]; i++) {
        if (!url->parameters[i][0])
            continue;
        qb_buffer_printf(out, "%c%s=", separator, url->syntax->parameter_names[i]);
        add_escaped(out, url->parameters[i], "/");
        separator = '&';
    }
}

/* The forwarder that opens these files may have a different working directory. */
static qbr_status make_paths_absolute(broker_url *url, qbr_error *error)
{
    const broker_syntax *syntax = url->syntax;
    const size_t key_index = syntax->ca_file_index + 2;
    if (url->parameters[key_index][0] && !url->parameters[key_index - 1][0])
        return broker_url_fail(syntax, "has a keyfile and no certfile", error);
    for (size_t i = syntax->ca_file_index; i <= key_index; i++) {
        char *parameter = url->parameters[i];
        char text[2 * BROKER_TEXT_SIZE + 1];
        if (*parameter && !url->uses_tls) {
            snprintf(text, sizeof text, "names a certificate or a key, which only %s uses",
                     syntax->schemes[1]);
            return broker_url_fail(syntax, text, error);
        }
        if (!*parameter || *parameter == '/')
            continue;
        if (!getcwd(text, BROKER_TEXT_SIZE) ||
            strlen(text) + 1 + strlen(parameter) >= BROKER_TEXT_SIZE)
            return broker_url_fail(syntax, "names a file whose full path is over 255 bytes", error);
        snprintf(text + strlen(text), BROKER_TEXT_SIZE + 1, "/%s", parameter);
        memcpy(parameter, text, strlen(text) + 1);
    }
    return QBR_OK;
}

qbr_status broker_url_make_address(qb_address *out, broker_url *url, qbr_error *error)
{
    qb_buffer name = {0};
    qbr_status status = make_paths_absolute(url, error);
    memcpy(out->password, url->password, sizeof out->password);
    format_canonical_url(&name, url);
    snprintf(out->name, sizeof out->name, "%s", qb_buffer_get_text(&name));
    if (status == QBR_OK && name.failed)
        status = qb_fail_memory(error);
    else if (status == QBR_OK && name.size >= sizeof out->name)
        status = broker_url_fail(url->syntax, "is too long", error);
    qb_buffer_free(&name);
    return status;
}

bool broker_url_has_common_host(const broker_url *left, const broker_url *right)
{
    for (unsigned i = 0; i < left->host_count; i++)
        for (unsigned j = 0; j < right->host_count; j++)
            if (left->hosts[i].port == right->hosts[j].port &&
                strcmp(left->hosts[i].name, right->hosts[j].name) == 0)
                return true;
    return false;
}

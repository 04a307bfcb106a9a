#include "server/query.h"

#include "base/units.h"
#include "base/utf8.h"

typedef struct query_parser {
    http_request *request;
    qbr_error *error;
    qbr_status status;
} query_parser;

static qbr_status check_parameter(const http_request *request, qb_span name, qb_span value,
                                  qbr_error *error)
{
    const char *allowed_names = request->route->parameters;
    for (qb_span remaining = qb_span_from_text(allowed_names); remaining.data;) {
        const bool repeatable = qb_span_starts_with(remaining, "+");
        remaining = qb_span_skip(remaining, repeatable);
        if (!qb_span_equal(qb_span_split(&remaining, ' '), name))
            continue;
        if (!qb_utf8_is_text(value))
            return qb_fail(error, QBR_USAGE, "parameter \"%s\" is not UTF-8 text", name.data);
        return repeatable || !query_get_text(request, name.data)
                   ? QBR_OK
                   : qb_fail(error, QBR_USAGE, "parameter \"%s\" is specified twice", name.data);
    }
    (void)qb_fail(error, QBR_USAGE, "this route has no parameter \"%.*s\"", QB_SPAN_ARGS(name));
    qb_error_set_hint(error, "accepted parameters: %s", allowed_names ? allowed_names : "none");
    return QBR_USAGE;
}

static enum MHD_Result on_parameter(void *context, enum MHD_ValueKind kind, const char *name,
                                    size_t name_size, const char *value, size_t value_size)
{
    query_parser *parser = context;
    const http_parameter parameter = {name, value ? value : ""};
    (void)kind;
    if (name_size == 0 && value_size == 0)
        return MHD_YES;
    parser->status = check_parameter(parser->request, (qb_span){name, name_size},
                                     (qb_span){parameter.value, value_size}, parser->error);
    QB_VECTOR_ADD(&parser->request->parameters, parameter);
    return parser->status == QBR_OK ? MHD_YES : MHD_NO;
}

qbr_status query_parse(http_request *request, qbr_error *error)
{
    query_parser parser = {request, error, QBR_OK};
    libmhd.MHD_get_connection_values_n(request->connection, MHD_GET_ARGUMENT_KIND, on_parameter,
                                       &parser);
    return request->parameters.failed ? qb_fail_memory(error) : parser.status;
}

const char *query_get_text(const http_request *request, const char *name)
{
    for (size_t i = 0; i < request->parameters.count; i++)
        if (strcmp(request->parameters.items[i].name, name) == 0)
            return request->parameters.items[i].value;
    return nullptr;
}

const char *const *query_get_list(http_request *request, const char *name)
{
    const size_t count = request->parameters.count;
    const char **list = query_get_text(request, name)
                            ? qb_arena_alloc_array(&request->arena, count + 1, sizeof *list)
                            : nullptr;
    for (size_t i = 0, value_count = 0; list && i < count; i++)
        if (strcmp(request->parameters.items[i].name, name) == 0)
            list[value_count++] = request->parameters.items[i].value;
    return list;
}

qbr_status query_get_count(const http_request *request, const char *name, int64_t min_value,
                           int64_t max_value, int64_t *out, qbr_error *error)
{
    const char *text = query_get_text(request, name);
    if (!text || (qb_parse_count(text, out) && *out >= min_value && *out <= max_value))
        return QBR_OK;
    return qb_fail(error, QBR_USAGE,
                   "parameter \"%s\" needs an integer from %lld to %lld, not \"%.40s\"", name,
                   (long long)min_value, (long long)max_value, text);
}

qbr_status query_get_duration(const http_request *request, const char *name, int64_t max_ms,
                              int64_t *out, qbr_error *error)
{
    const char *text = query_get_text(request, name);
    if (text && !qb_parse_duration(text, out))
        return qb_fail(error, QBR_USAGE,
                       "parameter \"%s\" needs " QB_TIME_EXAMPLES ", not \"%.40s\"", name, text);
    return *out <= max_ms ? QBR_OK
                          : qb_fail(error, QBR_USAGE, "parameter \"%s\" is at most %llds", name,
                                    (long long)max_ms / 1000);
}

qbr_status query_get_flag(const http_request *request, const char *name, bool *out,
                          qbr_error *error)
{
    const char *text = query_get_text(request, name);
    if (!text || (*out = !*text) || qb_parse_flag(text, out))
        return QBR_OK;
    return qb_fail(error, QBR_USAGE, "parameter \"%s\" needs true or false, not \"%.40s\"", name,
                   text);
}

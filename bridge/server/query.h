/* The parameters in a request's URL. */
#ifndef QB_SERVER_QUERY_H
#define QB_SERVER_QUERY_H

#include "server/http.h"

/** Parses the query parameters. Rejects any that the route does not accept, or that is not UTF-8
 * text. */
qbr_status query_parse(http_request *request, qbr_error *error);

/** Returns the value of the parameter @p name, or nullptr. */
const char *query_get_text(const http_request *request, const char *name);

/** Returns all values of @p name as a nullptr-terminated array, or nullptr if there is none. */
const char *const *query_get_list(http_request *request, const char *name);

/* These leave @p out unchanged if the parameter @p name is absent. */
qbr_status query_get_count(const http_request *request, const char *name, int64_t min_value,
                           int64_t max_value, int64_t *out, qbr_error *error);
qbr_status query_get_duration(const http_request *request, const char *name, int64_t max_ms,
                              int64_t *out, qbr_error *error);
qbr_status query_get_flag(const http_request *request, const char *name, bool *out,
                          qbr_error *error);

#endif

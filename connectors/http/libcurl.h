/* The functions of libcurl that the connectors call. */
#ifndef QB_HTTP_LIBCURL_H
#define QB_HTTP_LIBCURL_H

#include "base/library.h"

#define CURL_DISABLE_TYPECHECK /* curl's macros break calls through a function table. */
#include <curl/curl.h>

/* clang-format off */
#define LIBCURL_FUNCTIONS(X) \
    X(curl_easy_cleanup) X(curl_easy_getinfo) X(curl_easy_header) X(curl_easy_init) \
    X(curl_easy_recv) X(curl_getdate) \
    X(curl_easy_reset) X(curl_easy_send) X(curl_easy_setopt) X(curl_easy_strerror) X(curl_free) \
    X(curl_global_init) X(curl_multi_add_handle) X(curl_multi_cleanup) X(curl_multi_info_read) \
    X(curl_multi_init) X(curl_multi_perform) X(curl_multi_poll) X(curl_multi_remove_handle) \
    X(curl_slist_append) X(curl_slist_free_all) X(curl_url) X(curl_url_cleanup) X(curl_url_get) \
    X(curl_url_set)
/* clang-format on */

typedef struct libcurl_table {
    LIBCURL_FUNCTIONS(QB_LIBRARY_MEMBER)
} libcurl_table;

/** Empty until libcurl_load() has succeeded. */
extern libcurl_table libcurl;

qbr_status libcurl_load(qbr_error *error);

/** Copies the part @p part_id of @p url to @p out, without the brackets of an IPv6 address. Returns
 * false if the URL has no such part. */
bool libcurl_get_url_part(CURLU *url, CURLUPart part_id, char *out, size_t size);

#endif

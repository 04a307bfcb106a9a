#include "http/libcurl.h"

#include <stddef.h>
#include <stdio.h>
#include <string.h>

libcurl_table libcurl;

static void init_libcurl(void)
{
    libcurl.curl_global_init(CURL_GLOBAL_DEFAULT);
}

qbr_status libcurl_load(qbr_error *error)
{
    static const char *const names[] = {LIBCURL_FUNCTIONS(QB_LIBRARY_NAME) nullptr};
    static qb_library library = {
        .file = "libcurl.so.4", .names = names, .table = &libcurl, .init = init_libcurl};
    return qb_library_load(&library, error);
}

bool libcurl_get_url_part(CURLU *url, CURLUPart part_id, char *out, size_t size)
{
    char *part = nullptr;
    const bool found = libcurl.curl_url_get(url, part_id, &part, CURLU_DEFAULT_PORT) == CURLUE_OK;
    const bool bracketed = found && part[0] == '[';
    snprintf(out, size, "%.*s", found ? (int)strlen(part) - 2 * bracketed : 0,
             found ? part + bracketed : "");
    libcurl.curl_free(part);
    return found;
}

/* A client of the HTTP API, which uses the queue "q" over one connection.
 *
 * http URL TOKEN send COUNT STEP      sends messages of 200 bytes, STEP per request
 * http URL TOKEN receive COUNT STEP   receives up to STEP per request, and commits them
 * http URL TOKEN idle COUNT STEP      requests a static page COUNT * STEP times
 */
#include <curl/curl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    LINE_SIZE = 201
};

static CURL *curl;
static const char *base_url;

/* Sends a POST, or a GET if @p body is null. Returns the reply, which the caller frees. */
static char *send_request(const char *path, const char *body, size_t body_size)
{
    char url[400];
    char *reply = NULL;
    size_t size = 0;
    FILE *sink = open_memstream(&reply, &size);
    snprintf(url, sizeof url, "%s/%s", base_url, path);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE, (long)body_size);
    curl_easy_setopt(curl, CURLOPT_HTTPGET, (long)!body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, sink);
    if (!sink || curl_easy_perform(curl) != CURLE_OK || fclose(sink) != 0) {
        fprintf(stderr, "http: %s failed\n", path);
        exit(1);
    }
    return reply;
}

static void send_all(long count, long batch_size)
{
    const size_t size = (size_t)batch_size * LINE_SIZE;
    char *lines = malloc(size);
    if (!lines)
        exit(1);
    for (size_t i = 0; i < size; i++)
        lines[i] = (i + 1) % LINE_SIZE == 0 ? '\n' : 'x';
    for (; count > 0; count -= batch_size)
        free(send_request("queues/q/messages?lines", lines, size));
    free(lines);
}

static void receive_all(long count, long batch_size)
{
    while (count > 0) {
        char path[200];
        char receipt[100];
        snprintf(path, sizeof path, "queues/q/receive?limit=%ld", batch_size);
        char *reply = send_request(path, "", 0);
        const char *found = strstr(reply, "\"receipt\":");
        if (!found || sscanf(found, "\"receipt\":\"%99[^\"]", receipt) != 1)
            exit(1);
        for (found = reply; (found = strstr(found + 1, "\"body\":")) != NULL;)
            count--;
        free(reply);
        snprintf(path, sizeof path, "receipts/%s/commit", receipt);
        free(send_request(path, "", 0));
    }
}

static void fetch_static_pages(long count, long batch_size)
{
    for (long i = 0; i < count * batch_size; i++)
        free(send_request("../", NULL, 0));
}

int main(int argc, char **argv)
{
    if (argc != 6 || !(curl = curl_easy_init()))
        return 2;
    base_url = argv[1];
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, argv[2]);
    curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
    void (*const run_benchmark)(long, long) = strcmp(argv[3], "send") == 0   ? send_all
                                              : strcmp(argv[3], "idle") == 0 ? fetch_static_pages
                                                                             : receive_all;
    run_benchmark(strtol(argv[4], NULL, 10), strtol(argv[5], NULL, 10));
    curl_easy_cleanup(curl);
    return 0;
}

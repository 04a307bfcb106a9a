/* A webhook's receiver, and the bare keep-alive client that "process --post" is compared with.
 *
 * webhook serve DELAY_US
 *     prints its port, and answers each request with 204 after a delay
 * webhook post URL WORKERS COUNT [HEADER]...
 *     posts COUNT bodies of 200 bytes, on WORKERS connections
 */
#include <curl/curl.h>
#include <microhttpd.h>
#include <netinet/in.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    BODY_SIZE = 200,
    MAX_WORKERS = 256
};

static useconds_t delay_us;
static _Atomic long remaining_count;
static struct curl_slist *headers;

static enum MHD_Result on_request(void *response, struct MHD_Connection *connection,
                                  const char *url, const char *method, const char *version,
                                  const char *upload, size_t *upload_size, void **request_state)
{
    (void)url, (void)method, (void)version, (void)upload;
    if (!*request_state || *upload_size > 0) {
        *request_state = response;
        *upload_size = 0;
        return MHD_YES;
    }
    if (delay_us > 0)
        usleep(delay_us);
    return MHD_queue_response(connection, MHD_HTTP_NO_CONTENT, response);
}

static int serve_requests(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct MHD_Daemon *server = MHD_start_daemon(
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD, 0, NULL, NULL, on_request,
        MHD_create_response_from_buffer(0, NULL, MHD_RESPMEM_PERSISTENT), MHD_OPTION_SOCK_ADDR,
        &address, MHD_OPTION_END);
    if (!server)
        return 1;
    printf("%d\n", MHD_get_daemon_info(server, MHD_DAEMON_INFO_BIND_PORT)->port);
    return fflush(stdout) != 0 || pause() != 0;
}

static void *run_worker(void *url)
{
    static const char body[BODY_SIZE];
    CURL *curl = curl_easy_init();
    curl_easy_setopt(curl, CURLOPT_URL, (const char *)url);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE, (long)BODY_SIZE);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    while (remaining_count-- > 0) {
        const CURLcode result = curl_easy_perform(curl);
        if (result != CURLE_OK) {
            fprintf(stderr, "webhook: %s\n", curl_easy_strerror(result));
            _exit(1);
        }
    }
    curl_easy_cleanup(curl);
    return NULL;
}

static int post_requests(char *url, long worker_count)
{
    pthread_t threads[MAX_WORKERS];
    if (worker_count > MAX_WORKERS || curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return 1;
    for (long i = 0; i < worker_count; i++)
        if (pthread_create(&threads[i], NULL, run_worker, url) != 0)
            return 1;
    for (long i = 0; i < worker_count; i++)
        pthread_join(threads[i], NULL);
    return 0;
}

int main(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[1], "serve") == 0) {
        delay_us = (useconds_t)strtol(argv[2], NULL, 10);
        return serve_requests();
    }
    if (argc < 5 || strcmp(argv[1], "post") != 0)
        return 2;
    for (int i = 5; i < argc; i++)
        if (!(headers = curl_slist_append(headers, argv[i])))
            return 1;
    remaining_count = strtol(argv[4], NULL, 10);
    return post_requests(argv[2], strtol(argv[3], NULL, 10));
}

/* Prints a line whenever a queue reaches a depth, or a message has waited for a minute. Ctrl-C
 * ends the program.
 *
 *     depth_alarm offered 1000
 */
#include <inttypes.h>
#include <qbridge.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

static void print_alarm(void *context, qbr_trigger trigger, const qbr_queue_info *queue)
{
    (void)context;
    printf("%s is %s, with %" PRId64 " messages\n", queue->name,
           trigger == QBR_TRIGGER_DEPTH ? "too deep" : "not moving", queue->depth);
    fflush(stdout);
}

static void log_line(void *context, const char *line)
{
    (void)context;
    fprintf(stderr, "depth_alarm: %s\n", line);
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fputs("usage: depth_alarm QUEUE DEPTH\n", stderr);
        return 2;
    }
    qbr_watch_options options = QBR_WATCH_OPTIONS_INIT;
    options.queue = argv[1];
    options.depth = strtoll(argv[2], NULL, 10);
    options.age_ms = 60 * 1000;
    options.on_fire = print_alarm;

    sigset_t stop_signals;
    int received_signal = 0;
    sigemptyset(&stop_signals);
    sigaddset(&stop_signals, SIGINT);
    sigaddset(&stop_signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &stop_signals, NULL);

    qbr_node *node = NULL;
    qbr_watch *watch = NULL;
    qbr_error error;
    bool started = qbr_node_open(&node, NULL, QBR_NODE_EXISTING, &error) == QBR_OK;
    if (started) {
        qbr_node_set_log(node, log_line, NULL);
        started = qbr_watch_new(&watch, node, &options, &error) == QBR_OK &&
                  qbr_watch_start(watch, &error) == QBR_OK;
    }
    if (started)
        sigwait(&stop_signals, &received_signal); /* A real program would do its own work here. */
    else
        log_line(NULL, error.message);
    qbr_watch_free(watch);
    qbr_node_close(node);
    return !started;
}

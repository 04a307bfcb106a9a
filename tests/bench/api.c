/* Times the C API on the queue "q", and prints one figure. Times are in microseconds.
 *
 * api send THREADS COUNT         durable messages a second, one to a transaction
 * api append THREADS COUNT       the same, but leaves the messages in the queue
 * api fill COUNT                 the messages sent, all in one transaction
 * api drain COUNT [STEP]         the messages received, STEP or 10,000 to a transaction
 * api pool WORKERS COUNT SLEEP   messages a second, with a handler that sleeps
 * api groups WORKERS COUNT SLEEP GROUPS RUN BLOCKED
 *                                the same, with the groups taking turns to send RUN messages, or
 *                                at random if that is 0. A delayed message and BLOCKED more of
 *                                its group come first.
 * api publish COUNT STEP         messages a second to the topic "t", STEP to a transaction
 * api wake COUNT                 p99 from before a send to the receive in another process
 * api idle SECONDS               the CPU time that a waiting receiver uses
 * api lag COUNT                  p99 from the time in each change to its receive
 */
#include <pthread.h>
#include <qbridge.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    MAX_THREADS = 64,
    MAX_ARGUMENTS = 6
};

static qbr_node *node;
static qbr_queue *queue;

static void exit_on_error(qbr_status status, const qbr_error *error)
{
    if (status == QBR_OK)
        return;
    fprintf(stderr, "api: %s\n", error->message);
    exit(1);
}

static int64_t get_time_us(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static void open_queue(void)
{
    qbr_error error;
    exit_on_error(qbr_node_open(&node, NULL, QBR_NODE_EXISTING, &error), &error);
    exit_on_error(qbr_queue_open(&queue, node, "q", &error), &error);
}

/* Sends @p count messages in one transaction. Each body is 200 bytes, and begins with the monotonic
 * time. */
static long send_messages(long count)
{
    int64_t body[25] = {get_time_us(CLOCK_MONOTONIC)};
    qbr_message *message = NULL;
    qbr_tx *tx = NULL;
    qbr_error error;
    exit_on_error(qbr_message_new(&message, &error), &error);
    qbr_message_set_body(message, body, sizeof body);
    exit_on_error(qbr_tx_begin(&tx, node, &error), &error);
    for (long i = 0; i < count; i++)
        exit_on_error(qbr_queue_send(queue, tx, message, &error), &error);
    exit_on_error(qbr_tx_commit(tx, &error), &error);
    qbr_message_free(message);
    return count;
}

static long receive_messages(long count, long batch_size)
{
    qbr_tx *tx = NULL;
    qbr_error error;
    for (long i = 0; i < count; i++) {
        qbr_message *message = NULL;
        if (i % batch_size == 0)
            exit_on_error(qbr_tx_begin(&tx, node, &error), &error);
        exit_on_error(qbr_queue_receive(&message, queue, tx, NULL, 0, &error), &error);
        qbr_message_free(message);
        if ((i + 1) % batch_size == 0 || i + 1 == count)
            exit_on_error(qbr_tx_commit(tx, &error), &error);
    }
    return count;
}

static void *send_one_per_transaction(void *count)
{
    for (long i = 0; i < *(long *)count; i++)
        send_messages(1);
    return NULL;
}

static int64_t time_senders(long thread_count, long count, bool should_purge)
{
    pthread_t senders[MAX_THREADS];
    long messages_per_thread = count / thread_count;
    int64_t sent_count = messages_per_thread * thread_count;
    qbr_error error;
    const int64_t start = get_time_us(CLOCK_MONOTONIC);
    for (long i = 0; i < thread_count; i++)
        if (i == MAX_THREADS ||
            pthread_create(&senders[i], NULL, send_one_per_transaction, &messages_per_thread) != 0)
            exit(1);
    for (long i = 0; i < thread_count; i++)
        pthread_join(senders[i], NULL);
    const int64_t elapsed = get_time_us(CLOCK_MONOTONIC) - start;
    if (should_purge)
        exit_on_error(qbr_queue_purge(queue, &sent_count, &error), &error);
    return sent_count * 1000000 / elapsed;
}

static qbr_outcome handle_message(void *sleep_us, const qbr_message *message, qbr_tx *tx,
                                  qbr_error *reason)
{
    (void)message, (void)tx, (void)reason;
    if (*(long *)sleep_us > 0)
        usleep((useconds_t) * (long *)sleep_us);
    return QBR_OUTCOME_COMMIT;
}

/* Sends @p count messages of 200 bytes in one transaction. */
static void send_groups(long count, long group_count, long run_length, long blocked_count)
{
    const char body[200] = "";
    char group[32];
    qbr_message *message = NULL;
    qbr_tx *tx = NULL;
    qbr_error error;
    exit_on_error(qbr_message_new(&message, &error), &error);
    qbr_message_set_body(message, body, sizeof body);
    exit_on_error(qbr_tx_begin(&tx, node, &error), &error);
    qbr_message_set_group(message, "blocked");
    for (long i = 0; blocked_count > 0 && i <= blocked_count; i++) {
        qbr_message_set_delay(message, i == 0 ? 3600000 : 0);
        exit_on_error(qbr_queue_send(queue, tx, message, &error), &error);
    }
    for (long i = 0; i < count; i++) {
        snprintf(group, sizeof group, "customer-%ld",
                 (run_length > 0 ? i / run_length : random()) % group_count);
        qbr_message_set_group(message, group);
        exit_on_error(qbr_queue_send(queue, tx, message, &error), &error);
    }
    exit_on_error(qbr_tx_commit(tx, &error), &error);
    qbr_message_free(message);
}

static int64_t time_topic(long count, long batch_size)
{
    qbr_error error;
    qbr_queue_close(queue);
    exit_on_error(qbr_queue_open(&queue, node, "t", &error), &error);
    const int64_t start = get_time_us(CLOCK_MONOTONIC);
    for (long i = 0; i < count; i += batch_size)
        send_messages(batch_size);
    return count * 1000000 / (get_time_us(CLOCK_MONOTONIC) - start);
}

/* The queue has @p count messages that can be handled. */
static int64_t time_pool(long worker_count, long count, long sleep_us)
{
    const qbr_processor_options options = {.size = sizeof options,
                                           .queue = "q",
                                           .handler = handle_message,
                                           .context = &sleep_us,
                                           .workers = (unsigned)worker_count};
    qbr_processor *pool = NULL;
    qbr_error error;
    const int64_t start = get_time_us(CLOCK_MONOTONIC);
    exit_on_error(qbr_processor_new(&pool, node, &options, &error), &error);
    exit_on_error(qbr_processor_run(pool, &error), &error);
    const int64_t handled = (int64_t)qbr_processor_count(pool, QBR_COUNT_COMMITTED);
    qbr_processor_free(pool);
    if (handled != count)
        exit(1);
    return handled * 1000000 / (get_time_us(CLOCK_MONOTONIC) - start);
}

static int compare_int64(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

/* Frees @p delays. */
static int64_t compute_p99(int64_t *delays, long count)
{
    qsort(delays, (size_t)count, sizeof *delays, compare_int64);
    const int64_t result = delays[count * 99 / 100];
    free(delays);
    return result;
}

static int64_t time_wakeups(long count)
{
    if (fork() == 0) {
        open_queue();
        sleep(1);
        for (long i = 0; i < count; i++, usleep(5000))
            send_messages(1);
        _exit(0);
    }
    int64_t *delays = calloc((size_t)count, sizeof *delays);
    qbr_error error;
    if (!delays)
        exit(1);
    open_queue();
    for (long i = 0; i < count; i++) {
        qbr_message *message = NULL;
        qbr_tx *tx = NULL;
        exit_on_error(qbr_tx_begin(&tx, node, &error), &error);
        exit_on_error(qbr_queue_receive(&message, queue, tx, NULL, QBR_WAIT_FOREVER, &error),
                      &error);
        memcpy(&delays[i], qbr_message_body(message, NULL), sizeof delays[i]);
        delays[i] = get_time_us(CLOCK_MONOTONIC) - delays[i];
        exit_on_error(qbr_tx_commit(tx, &error), &error);
        qbr_message_free(message);
    }
    wait(NULL);
    return compute_p99(delays, count);
}

static qbr_outcome record_lag(void *next_delay, const qbr_message *message, qbr_tx *tx,
                              qbr_error *reason)
{
    const char *column = strstr(qbr_message_body(message, NULL), "\"us\":");
    (void)tx, (void)reason;
    if (!column)
        return QBR_OUTCOME_STOP;
    *(*(int64_t **)next_delay)++ =
        get_time_us(CLOCK_REALTIME) - strtoll(column + strlen("\"us\":"), NULL, 10);
    return QBR_OUTCOME_COMMIT;
}

static int64_t time_lag(long count)
{
    int64_t *delays = calloc((size_t)count, sizeof *delays);
    int64_t *next_delay = delays;
    const qbr_processor_options options = {.size = sizeof options,
                                           .queue = "q",
                                           .handler = record_lag,
                                           .context = &next_delay,
                                           .limit = (uint64_t)count,
                                           .wait_ms = QBR_WAIT_FOREVER};
    qbr_processor *receiver = NULL;
    qbr_error error;
    if (!delays)
        exit(1);
    exit_on_error(qbr_processor_new(&receiver, node, &options, &error), &error);
    exit_on_error(qbr_processor_run(receiver, &error), &error);
    qbr_processor_free(receiver);
    return compute_p99(delays, count);
}

static void *receive_one_message(void *unused)
{
    qbr_message *message = NULL;
    qbr_error error;
    exit_on_error(qbr_queue_receive(&message, queue, NULL, NULL, QBR_WAIT_FOREVER, &error), &error);
    qbr_message_free(message);
    return unused;
}

static int64_t time_idling(long seconds)
{
    pthread_t receiver;
    clockid_t clock = 0;
    if (pthread_create(&receiver, NULL, receive_one_message, NULL) != 0 ||
        pthread_getcpuclockid(receiver, &clock) != 0)
        exit(1);
    sleep(1);
    const int64_t before = get_time_us(clock);
    sleep((unsigned)seconds);
    const int64_t used = get_time_us(clock) - before;
    send_messages(1);
    pthread_join(receiver, NULL);
    return used;
}

static int64_t run_case(const char *name, const long *numbers)
{
    if (strcmp(name, "wake") == 0)
        return time_wakeups(numbers[0]);
    open_queue();
    if (strcmp(name, "send") == 0 || strcmp(name, "append") == 0)
        return time_senders(numbers[0], numbers[1], strcmp(name, "send") == 0);
    if (strcmp(name, "pool") == 0)
        return time_pool(numbers[0], send_messages(numbers[1]), numbers[2]);
    if (strcmp(name, "groups") == 0 && numbers[3] > 0) {
        send_groups(numbers[1], numbers[3], numbers[4], numbers[5]);
        return time_pool(numbers[0], numbers[1], numbers[2]);
    }
    if (strcmp(name, "publish") == 0 && numbers[1] > 0)
        return time_topic(numbers[0], numbers[1]);
    if (strcmp(name, "fill") == 0)
        return send_messages(numbers[0]);
    if (strcmp(name, "drain") == 0)
        return receive_messages(numbers[0], numbers[1] ? numbers[1] : 10000);
    if (strcmp(name, "lag") == 0)
        return time_lag(numbers[0]);
    if (strcmp(name, "idle") != 0)
        exit(2);
    return time_idling(numbers[0]);
}

int main(int argc, char **argv)
{
    long numbers[MAX_ARGUMENTS] = {0};
    for (int i = 2; i < argc && i < MAX_ARGUMENTS + 2; i++)
        numbers[i - 2] = strtol(argv[i], NULL, 10);
    if (numbers[0] <= 0)
        return 2;
    printf("%lld\n", (long long)run_case(argv[1], numbers));
    qbr_queue_close(queue);
    qbr_node_close(node);
    return 0;
}

/* A bare transactional producer: sends the lines of a file, which are in memory, to a Kafka topic
 * in transactions of 10,000 records. usage: kafka HOST:PORT TOPIC FILE */
#include <fcntl.h>
#include <librdkafka/rdkafka.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    TRANSACTION_SIZE = 10000
};

static void check_result(const rd_kafka_error_t *failure)
{
    if (!failure)
        return;
    fprintf(stderr, "kafka: %s\n", rd_kafka_error_string(failure));
    exit(1);
}

static rd_kafka_t *open_producer(const char *hosts, const char *transactional_id)
{
    const char *const settings[][2] = {{"bootstrap.servers", hosts},
                                       {"transactional.id", transactional_id},
                                       {"socket.nagle.disable", "true"},
                                       {"retry.backoff.ms", "10"}};
    const struct rd_kafka_metadata *metadata = NULL;
    rd_kafka_conf_t *configuration = rd_kafka_conf_new();
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++)
        rd_kafka_conf_set(configuration, settings[i][0], settings[i][1], NULL, 0);
    rd_kafka_t *producer = rd_kafka_new(RD_KAFKA_PRODUCER, configuration, NULL, 0);
    if (!producer ||
        rd_kafka_metadata(producer, 1, NULL, &metadata, 10000) != RD_KAFKA_RESP_ERR_NO_ERROR)
        exit(1);
    rd_kafka_metadata_destroy(metadata);
    check_result(rd_kafka_init_transactions(producer, -1));
    return producer;
}

int main(int argument_count, char **arguments)
{
    const int file = argument_count == 4 ? open(arguments[3], O_RDONLY) : -1;
    if (file < 0)
        return 2;
    const size_t size = (size_t)lseek(file, 0, SEEK_END);
    char *line = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
    const char *end = line + size;
    rd_kafka_t *producer = open_producer(arguments[1], arguments[2]);
    rd_kafka_topic_t *topic = rd_kafka_topic_new(producer, arguments[2], NULL);
    while (line < end) {
        check_result(rd_kafka_begin_transaction(producer));
        for (int count = 0; count < TRANSACTION_SIZE && line < end; count++) {
            char *line_end = memchr(line, '\n', (size_t)(end - line));
            if (!line_end || rd_kafka_produce(topic, RD_KAFKA_PARTITION_UA, 0, line,
                                              (size_t)(line_end - line), NULL, 0, NULL) != 0)
                return 1;
            line = line_end + 1;
        }
        check_result(rd_kafka_commit_transaction(producer, -1));
    }
    rd_kafka_topic_destroy(topic);
    rd_kafka_destroy(producer);
    return 0;
}

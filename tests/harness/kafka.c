#include "harness/kafka.h"

#include "harness/cases.h"
#include "harness/fixture.h"

#include <unistd.h>

static char kafka_directory[FIXTURE_PATH_SIZE];
static pid_t owner_pid; /* Makes topic names unique among the programs that reuse the broker. */
static unsigned topic_count;
static int cluster_size;

static void lock_kafka_directory(const char *prefix)
{
    lock_server_directory(prefix, kafka_directory);
    setenv("KAFKA", format_string("%s/scripts/kafka", getenv("SOURCE")), 1);
    setenv("KAFKA_DIR", kafka_directory, 1);
    owner_pid = getpid();
}

/* A case that fails may leave the broker stopped, so the next program reuses the broker only if the
 * file "reusable" exists. */
static void release_broker(void)
{
    if (getpid() == owner_pid && !has_failed_case())
        run_shell("touch \"$KAFKA_DIR/reusable\"");
}

static void acquire_broker(void)
{
    lock_kafka_directory("kafka");
    if (unlink(format_string("%s/reusable", kafka_directory)) != 0)
        expect_ok("\"$SOURCE/tests/harness/create-kafka\" \"$KAFKA_DIR\" " KAFKA_PASSWORD);
    setenv("KAFKA_HOSTS",
           format_string("127.0.0.1:%s", read_text_file(format_string("%s/port", kafka_directory))),
           1);
    atexit(release_broker);
}

void use_new_topic(int partition_count)
{
    setenv("TOPIC", format_string("Test%d-%u", owner_pid, ++topic_count), 1);
    setenv("Q", format_string("kafka://%s/%s", getenv("KAFKA_HOSTS"), getenv("TOPIC")), 1);
    if (partition_count > 0)
        expect_ok("$UNSANITIZED queue create $Q --partitions %d", partition_count);
}

int setup_kafka(void **state)
{
    setup_postgres(state);
    if (!kafka_directory[0])
        acquire_broker();
    use_new_topic(3);
    return 0;
}

static void remove_cluster(void)
{
    for (int i = 0; i < cluster_size && getpid() == owner_pid; i++)
        run_shell("$KAFKA crash \"$KAFKA_DIR\"%d; rm -rf \"$KAFKA_DIR\"%d", i, i);
}

void start_kafka_cluster(int count)
{
    lock_kafka_directory("kafka-cluster");
    cluster_size = count;
    atexit(remove_cluster);
    setenv(
        "KAFKA_HOSTS",
        capture_output(
            "$KAFKA cluster \"$KAFKA_DIR\" %d | sed -E 's/[0-9]+/127.0.0.1:&/g; s/ /,/g'", count),
        1);
}

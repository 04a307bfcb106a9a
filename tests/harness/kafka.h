/* A real Kafka. A program has exclusive use of its broker, and a case that stops the broker must
 * start it again. Tests read and write records with kcat. */
#ifndef TESTS_KAFKA_H
#define TESTS_KAFKA_H

#include "harness/database.h"

#define KAFKA_PASSWORD "s3cret-Word"

/** Prints the committed records of $TOPIC, in the format of a following kcat option -f. */
#define READ_TOPIC "kcat -b $KAFKA_HOSTS -C -t $TOPIC -e -q -X fetch.wait.max.ms=5 "
#define WRITE_TOPIC "kcat -b $KAFKA_HOSTS -P -t $TOPIC "

/** A cmocka setup: setup_postgres(), and a new topic of three partitions. $Q is its address, $TOPIC
 * its name, and $KAFKA_HOSTS lists the brokers. $KAFKA runs scripts/kafka, and $KAFKA_DIR is the
 * broker's directory. */
int setup_kafka(void **state);

/** Sets $Q and $TOPIC to a new topic, which is created unless @p partition_count is 0. */
void use_new_topic(int partition_count);

/** Starts a cluster of @p count nodes instead of one broker. Their directories are $KAFKA_DIR
 * followed by an index from 0. */
void start_kafka_cluster(int count);

#endif

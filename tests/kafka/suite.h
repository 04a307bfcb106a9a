/* The tests of Kafka on one broker. */
#ifndef TESTS_KAFKA_SUITE_H
#define TESTS_KAFKA_SUITE_H

#include "harness/items.h"
#include "harness/kafka.h"

#define OFFER_TO_TOPIC "offer --db \"$DB\" --table src --all --to $Q"
#define TAKE_FROM_TOPIC "take --from $Q --db \"$DB\" --table dst"
#define COUNT_ROWS_SQL "SELECT count(*), count(DISTINCT id) FROM dst"
#define CASE(name) cmocka_unit_test_setup(name, setup_kafka)

/** Sends the rows with the ids 1 to @p count to $Q. */
void offer_items(int count);

int run_sending_tests(void);
int run_taking_tests(void);
int run_debezium_tests(void);

#endif

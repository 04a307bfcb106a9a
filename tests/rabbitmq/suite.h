/* RabbitMQ as a sink and a source, against one real node. faults/cluster.c uses three nodes. */
#ifndef TESTS_RABBITMQ_SUITE_H
#define TESTS_RABBITMQ_SUITE_H

#include "harness/broker.h"
#include "harness/items.h"
#include "harness/peers.h"

#define OFFER_TO_BROKER "offer --db \"$DB\" --table src --all --to $Q"
#define TAKE_FROM_BROKER "take --from $Q --db \"$DB\" --table dst"
#define FORWARD "QBRIDGE_AMQP_PASSWORD=" BROKER_PASSWORD " qbridge forward"
#define COUNT_ROWS_SQL "SELECT count(*), count(DISTINCT id) FROM dst"
#define BROKER_TEST(name) cmocka_unit_test_setup(name, setup_broker)

void offer_items(int count);

/** Publishes @p count items twice: the forwarder is killed after its first batch is confirmed, and
 * so resends that batch. */
void offer_items_twice(int count);

/** Starts a fault-proxy called @p name, and returns the address of the test's queue through
 * that proxy. */
const char *start_queue_proxy(const char *name);

/** Declares a queue as broker_declare_queue() does, sets $Q to its address, and returns its name.
 */
const char *use_declared_queue(const char *suffix, unsigned flags, const char *arguments);

void use_queue_with_limit(int delivery_limit);
void expect_prompt_stop(pid_t job);

int run_message_tests(void);
int run_dedup_tests(void);
int run_outage_tests(void);
int run_redelivery_tests(void);
int run_declaration_tests(void);
int run_handler_tests(void);
int run_address_tests(void);

#endif

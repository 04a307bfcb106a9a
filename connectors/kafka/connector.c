#include "kafka/connector.h"

#include "kafka/admin.h"
#include "kafka/description.h"
#include "kafka/producer.h"
#include "kafka/sink.h"
#include "kafka/source.h"
#include "kafka/subscription.h"

const qb_connector kafka_connector = {KAFKA_DESCRIPTION,
                                      .capabilities =
                                          QB_CAN_PEEK | QB_CAN_REREAD | QB_CAN_WRITE_DEBEZIUM,
                                      .forward_batch_size = 50000,
                                      .parse_address = kafka_parse_address,
                                      .open_source = kafka_source_open,
                                      .open_consumer = kafka_subscription_open,
                                      .open_sink = kafka_sink_open,
                                      .open_admin = kafka_admin_open,
                                      .reopen_resource = kafka_producer_reopen};

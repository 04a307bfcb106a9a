#include "local/connector.h"

#include "local/consumer.h"
#include "local/source.h"

const qb_connector local_connector = {.product = "a local queue",
                                      .capabilities = QB_CAN_PREPARE | QB_CAN_PEEK | QB_CAN_SELECT |
                                                      QB_CAN_REPORT_AGE,
                                      .open_source = local_source_open,
                                      .open_consumer = local_consumer_open};

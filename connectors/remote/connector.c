#include "remote/connector.h"

#include "remote/admin.h"
#include "remote/consumer.h"
#include "remote/sink.h"
#include "remote/source.h"

const qb_connector remote_connector = {.product = "a peer",
                                       .capabilities = QB_CAN_PREPARE | QB_CAN_PEEK |
                                                       QB_CAN_SELECT | QB_CAN_REPORT_AGE,
                                       .open_source = remote_source_open,
                                       .open_consumer = remote_consumer_open,
                                       .open_sink = remote_sink_open,
                                       .open_admin = remote_admin_open};

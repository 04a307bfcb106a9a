#include "rabbitmq/connector.h"

#include "rabbitmq/admin.h"
#include "rabbitmq/description.h"
#include "rabbitmq/sink.h"
#include "rabbitmq/source.h"
#include "rabbitmq/subscription.h"
#include "rabbitmq/url.h"

/* Peeking is not supported: a message that is read and requeued counts as delivered, and a quorum
 * queue may drop such a message at its delivery limit. Three batches exceed the sink's window of
 * unconfirmed messages. */
const qb_connector rmq_connector = {RMQ_DESCRIPTION,
                                    .forward_batch_size = 2500,
                                    .parse_address = rmq_parse_address,
                                    .open_source = rmq_source_open,
                                    .open_consumer = rmq_subscription_open,
                                    .open_sink = rmq_sink_open,
                                    .open_admin = rmq_admin_open};

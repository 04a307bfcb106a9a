/* The functions of librdkafka that the connector calls. */
#ifndef QB_KAFKA_LIBRDKAFKA_H
#define QB_KAFKA_LIBRDKAFKA_H

#include "base/library.h"

#include <librdkafka/rdkafka.h>

/* clang-format off */
#define LIBRDKAFKA_FUNCTIONS(X) \
    X(rd_kafka_AdminOptions_destroy) X(rd_kafka_AdminOptions_new) \
    X(rd_kafka_AdminOptions_set_operation_timeout) X(rd_kafka_AdminOptions_set_request_timeout) \
    X(rd_kafka_ConfigEntry_name) X(rd_kafka_ConfigEntry_value) X(rd_kafka_ConfigResource_configs) \
    X(rd_kafka_ConfigResource_destroy) X(rd_kafka_ConfigResource_error) \
    X(rd_kafka_ConfigResource_new) X(rd_kafka_CreateTopics) X(rd_kafka_CreateTopics_result_topics) \
    X(rd_kafka_DescribeConfigs) X(rd_kafka_DescribeConfigs_result_resources) \
    X(rd_kafka_NewTopic_destroy) X(rd_kafka_NewTopic_new) X(rd_kafka_NewTopic_set_config) \
    X(rd_kafka_abort_transaction) X(rd_kafka_assign) X(rd_kafka_begin_transaction) \
    X(rd_kafka_clusterid) X(rd_kafka_commit_queue) X(rd_kafka_commit_transaction) \
    X(rd_kafka_committed) X(rd_kafka_conf_destroy) X(rd_kafka_conf_new) X(rd_kafka_conf_set) \
    X(rd_kafka_conf_set_dr_msg_cb) X(rd_kafka_conf_set_error_cb) X(rd_kafka_conf_set_log_cb) \
    X(rd_kafka_conf_set_opaque) X(rd_kafka_conf_set_rebalance_cb) X(rd_kafka_consume) \
    X(rd_kafka_consume_start) X(rd_kafka_consume_stop) X(rd_kafka_consumer_close_queue) \
    X(rd_kafka_consumer_closed) X(rd_kafka_consumer_poll) X(rd_kafka_destroy_flags) \
    X(rd_kafka_err2str) X(rd_kafka_error_code) X(rd_kafka_error_destroy) \
    X(rd_kafka_error_is_retriable) X(rd_kafka_error_string) X(rd_kafka_event_destroy) \
    X(rd_kafka_event_error) X(rd_kafka_flush) X(rd_kafka_header_add) X(rd_kafka_header_get_all) \
    X(rd_kafka_headers_destroy) X(rd_kafka_headers_new) X(rd_kafka_init_transactions) \
    X(rd_kafka_last_error) X(rd_kafka_mem_free) X(rd_kafka_mem_malloc) X(rd_kafka_message_destroy) \
    X(rd_kafka_message_errstr) X(rd_kafka_message_headers) X(rd_kafka_message_timestamp) \
    X(rd_kafka_metadata) X(rd_kafka_metadata_destroy) X(rd_kafka_new) \
    X(rd_kafka_offsets_for_times) X(rd_kafka_outq_len) X(rd_kafka_poll) X(rd_kafka_produceva) \
    X(rd_kafka_queue_cb_event_enable) X(rd_kafka_queue_destroy) X(rd_kafka_queue_get_consumer) \
    X(rd_kafka_queue_new) X(rd_kafka_queue_poll) X(rd_kafka_subscribe) X(rd_kafka_topic_destroy) \
    X(rd_kafka_topic_new) X(rd_kafka_topic_partition_list_add) \
    X(rd_kafka_topic_partition_list_copy) X(rd_kafka_topic_partition_list_destroy) \
    X(rd_kafka_topic_partition_list_find) X(rd_kafka_topic_partition_list_new) \
    X(rd_kafka_topic_result_error) X(rd_kafka_topic_result_error_string) X(rd_kafka_version) \
    X(rd_kafka_version_str)
/* clang-format on */

typedef struct librdkafka_table {
    LIBRDKAFKA_FUNCTIONS(QB_LIBRARY_MEMBER)
} librdkafka_table;

/** Empty until librdkafka_load() has succeeded. */
extern librdkafka_table rdk;

qbr_status librdkafka_load(qbr_error *error);

#endif

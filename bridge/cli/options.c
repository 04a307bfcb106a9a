#include "cli/options.h"

#include "base/units.h"

const cli_option_info CLI_OPTIONS[OPT_COUNT] = {
    [OPT_NODE] = {"node", CLI_TEXT, "DIR",
                  "the node (default: $QBRIDGE_NODE, or ~/.local/share/qbridge)"},
    [OPT_JSON] = {"json", CLI_FLAG, nullptr, "print JSON Lines"},
    [OPT_HELP] = {"help", CLI_FLAG, nullptr, "show this help"},
    [OPT_VERSION] = {"version", CLI_FLAG, nullptr, "show the version"},
    [OPT_DB] = {"db", CLI_TEXT, "URL",
                "postgresql://..., mariadb://..., sqlite:FILE or odbc:DSN=..."},
    [OPT_TABLE] = {"table", CLI_TEXT, "NAME", "the table, with or without its schema"},
    [OPT_FROM] = {"from", CLI_TEXT, "QUEUE", "the source queue"},
    [OPT_TO] = {"to", CLI_TEXT, "QUEUE", "the destination queue"},
    [OPT_WHERE] = {"where", CLI_TEXT, "SQL", "offer the rows that meet this condition"},
    [OPT_ALL] = {"all", CLI_FLAG, nullptr, "offer every row"},
    [OPT_SET] = {"set", CLI_TEXT, "SQL",
                 "update the rows with this SET clause, instead of deleting them"},
    [OPT_ORDER_BY] = {"order-by", CLI_TEXT, "SQL", "send in this order (default: the primary key)"},
    [OPT_COLUMNS] = {"columns", CLI_TEXT, "A,B", "send only these columns"},
    [OPT_ALLOW_LOSS] = {"allow-loss", CLI_FLAG, nullptr, "delete rows even if unsent data is lost"},
    [OPT_DRY_RUN] = {"dry-run", CLI_FLAG, nullptr, "show what would move, and change nothing"},
    [OPT_SUBJECT] = {"subject", CLI_TEXT, "PATTERN",
                     "only this subject; * matches one part, and > the remaining parts"},
    [OPT_ID] = {"id", CLI_LIST, "ID", "only the message with this id (repeatable)"},
    [OPT_MATCH] = {"match", CLI_LIST, "FIELD=GLOB",
                   "only messages whose field matches (repeatable)"},
    [OPT_DELAYED] = {"delayed", CLI_FLAG, nullptr, "only messages that are not due yet"},
    [OPT_PURGE] = {"purge", CLI_FLAG, nullptr, "delete the quarantined messages"},
    [OPT_ON_CONFLICT] = {"on-conflict", CLI_CHOICE, "dead-letter|update|discard",
                         "the action on a duplicate key (default: dead-letter)"},
    [OPT_ROUND] = {"round", CLI_FLAG, nullptr,
                   "round a value that is more precise than its column, rather than reject it"},
    [OPT_COMMIT] = {"commit", CLI_CHOICE, "auto|xa|marker",
                    "how to commit with a database (default: auto)"},
    [OPT_ROLLBACK] = {"rollback", CLI_FLAG, nullptr, "roll the transaction back"},
    [OPT_BATCH] = {"batch", CLI_NUMBER, "N", "at most N items in a transaction (default: 10000)"},
    [OPT_LIMIT] = {"limit", CLI_NUMBER, "N", "stop after N items"},
    [OPT_RETRY_FOR] = {"retry-for", CLI_DURATION, "TIME",
                       "retry an outage for this long (default: 30s; no limit with --follow)"},
    [OPT_WAIT] = {"wait", CLI_DURATION, "TIME",
                  "wait this long, such as 2s, whenever the queue is empty"},
    [OPT_FOLLOW] = {"follow", CLI_FLAG, nullptr,
                    "keep waiting for new items, until SIGINT or SIGTERM"},
    [OPT_NUL] = {"null", CLI_FLAG, nullptr,
                 "end each body with NUL rather than a newline; also -0"},
    [OPT_LINES] = {"lines", CLI_FLAG, nullptr, "send each line that is not blank as a message"},
    [OPT_CONTENT_TYPE] = {"content-type", CLI_TEXT, "TYPE",
                          "the body's media type, such as application/json"},
    [OPT_CORRELATION_ID] = {"correlation-id", CLI_TEXT, "ID", "the message's correlation id"},
    [OPT_HEADER] = {"header", CLI_LIST, "NAME=VALUE", "add a header (repeatable)"},
    [OPT_PRIORITY] = {"priority", CLI_CHOICE, "0|1|2|3|4|5|6|7",
                      "higher priorities are received first (default: 3)"},
    [OPT_TTL] = {"ttl", CLI_DURATION, "TIME",
                 "dead-letter the message unless it is received within this time"},
    [OPT_DELAY] = {"delay", CLI_DURATION, "TIME", "delay delivery for this long"},
    [OPT_NO_DEAD_LETTER] = {"no-dead-letter", CLI_FLAG, nullptr,
                            "drop a non-transactional message that fails or expires"},
    [OPT_NON_TRANSACTIONAL] = {"non-transactional", CLI_FLAG, nullptr,
                               "accept only non-transactional messages"},
    [OPT_EXPRESS] = {"express", CLI_FLAG, nullptr,
                     "non-transactional, without fsync: a power failure may lose messages"},
    [OPT_MAX_BYTES] = {"max-bytes", CLI_SIZE, "SIZE",
                       "reject sends when the queue reaches this size, such as 2G"},
    [OPT_MAX_MESSAGE_BYTES] = {"max-message-bytes", CLI_SIZE, "SIZE",
                               "the maximum body size (default: 16M; at most 512M)"},
    [OPT_FORCE] = {"force", CLI_FLAG, nullptr, "also delete the queue's messages"},
    [OPT_NEW_ID] = {"new-id", CLI_FLAG, nullptr,
                    "assign a new node id; required if the original stays in use"},
    [OPT_FORMAT] = {"format", CLI_CHOICE, "json|xml", "the body format of rows (default: json)"},
    [OPT_XML_ROOT] = {"xml-root", CLI_TEXT, "NAME", "the root element (default: the table's name)"},
    [OPT_WORKERS] = {"workers", CLI_NUMBER, "N",
                     "run up to N programs or requests at once (default: 1)"},
    [OPT_MAX_ATTEMPTS] = {"max-attempts", CLI_NUMBER, "N",
                          "dead-letter a message after N failures (default: 5)"},
    [OPT_BACKOFF] = {"backoff", CLI_DURATION, "TIME",
                     "the retry delay, which doubles after each failure (default: 1s)"},
    [OPT_TIMEOUT] = {"timeout", CLI_DURATION, "TIME",
                     "kill a program after this long; 0 for no timeout (default: 5m)"},
    [OPT_GRACE] = {"grace", CLI_DURATION, "TIME",
                   "how long work may continue after a signal (default: 2s)"},
    [OPT_EVERY] = {"every", CLI_DURATION, "TIME",
                   "process the ready messages at this interval, until SIGINT or SIGTERM"},
    [OPT_ABOVE] = {"above", CLI_COUNT, "N", "fire when the depth rises above N"},
    [OPT_OLDER_THAN] = {"older-than", CLI_DURATION, "TIME",
                        "fire when a message has waited this long"},
    [OPT_ONCE] = {"once", CLI_FLAG, nullptr, "exit after firing"},
    [OPT_ATOMIC] = {"atomic", CLI_FLAG, nullptr, "move everything in one transaction, or nothing"},
    [OPT_FIRE_TRIGGERS] =
        {"fire-triggers", CLI_FLAG, nullptr,
         "with --apply, fire the replica's triggers and enforce its foreign keys"},
    [OPT_CREATE_TABLES] = {"create-tables", CLI_FLAG, nullptr,
                           "with --apply, create missing tables and columns"},
    [OPT_MAP_TABLE] = {"map-table", CLI_LIST, "SOURCE=TARGET",
                       "the replica's name for a source's table (repeatable)"},
    [OPT_MAP] = {"map", CLI_LIST, "FIELD=COLUMN",
                 "the replica's name for a source's column (repeatable)"},
    [OPT_APPLY] = {"apply", CLI_FLAG, nullptr, "apply a sync's changes to a replica"},
    [OPT_REMOVE] = {"remove", CLI_FLAG, nullptr,
                    "send the pending changes, then uninstall the sync"},
    [OPT_RESNAPSHOT] = {"resnapshot", CLI_FLAG, nullptr,
                        "send a truncation, and then every row again"},
    [OPT_OF_NODE] = {"of-node", CLI_TEXT, "ID",
                     "remove the sync of another node that no longer exists"},
    [OPT_REACH_WITHIN] = {"reach-within", CLI_DURATION, "TIME",
                          "dead-letter the message unless it reaches its peer within this time"},
    [OPT_PUBLIC] = {"public", CLI_FLAG, nullptr, "list the queue in the directory"},
    [OPT_DIRECTORY] = {"directory", CLI_TEXT, "URL",
                       "the database in which nodes list their public queues"},
    [OPT_NAME] = {"name", CLI_TEXT, "NAME",
                  "the node's name in the directory (default: the host name)"},
    [OPT_TOKEN_FILE] = {"token-file", CLI_TEXT, "FILE",
                        "the file with a token that was created on the peer"},
    [OPT_CA_FILE] = {"ca-file", CLI_TEXT, "FILE",
                     "the CA certificates that verify the peer (default: the system's)"},
    [OPT_ALLOW] = {"allow", CLI_LIST, "RIGHTS",
                   "any of peek, send, receive, monitor and admin, comma-separated"},
    [OPT_QUEUE] = {"queue", CLI_LIST, "PATTERN",
                   "only these queues; * matches any text (repeatable; default: all)"},
    [OPT_LISTEN] = {"listen", CLI_TEXT, "HOST:PORT",
                    "a non-loopback address requires TLS (default: 127.0.0.1:7801)"},
    [OPT_TLS_CERT] = {"tls-cert", CLI_TEXT, "FILE", "the certificate and its chain, as PEM"},
    [OPT_TLS_KEY] = {"tls-key", CLI_TEXT, "FILE", "the certificate's private key, as PEM"},
    [OPT_MAX_CONNECTIONS] = {"max-connections", CLI_NUMBER, "N",
                             "accept at most N concurrent connections (default: 1024)"},
    [OPT_CONFIG] = {"config", CLI_TEXT, "FILE",
                    "settings and supervised jobs (default: qbridge.ini in the node)"},
    [OPT_CHECK] = {"check", CLI_FLAG, nullptr, "check the configuration, and exit"},
    [OPT_LOG_FORMAT] = {"log-format", CLI_CHOICE, "text|json",
                        "the format of standard error (default: text)"},
    [OPT_GROUP] = {"group", CLI_TEXT, "KEY", "keep order with the other messages of this group"},
    [OPT_RETAIN] = {"retain", CLI_DURATION, "TIME",
                    "keep what has left the queue for this long, for replay and trace"},
    [OPT_SINCE] = {"since", CLI_TEXT, "TIME",
                   "what left from this time on: ISO 8601, or an age such as 24h"},
    [OPT_UNTIL] = {"until", CLI_TEXT, "TIME", "what left before this time (default: now)"},
    [OPT_CAPTURE] = {"capture", CLI_CHOICE, "triggers|wal",
                     "how to capture changes (default: as before, or triggers for a new sync)"},
    [OPT_STATUS] = {"status", CLI_FLAG, nullptr,
                    "list the database's syncs and their lag; --to and --table only filter"},
    [OPT_SCHEMA] = {"schema", CLI_TEXT, "NAME", "every table of this schema, and each new one"},
    [OPT_REPLICA] = {"replica", CLI_TEXT, "URL", "the replica's database, written like --db"},
    [OPT_SELECT] = {"select", CLI_TEXT, "SQL",
                    "the message's fields, such as 'id, net + tax AS total'"},
    [OPT_PARTITIONS] = {"partitions", CLI_NUMBER, "N", "the partitions of a Kafka topic"},
    [OPT_SYNC_FORMAT] = {"format", CLI_CHOICE, "debezium",
                         "send Debezium's events to a Kafka topic"},
    [OPT_KEEP] = {"keep", CLI_FLAG, nullptr,
                  "leave the rows, also of a view, and send all or none"},
    [OPT_AFTER_CRASH] = {"after-crash", CLI_CHOICE, "fail|skip|send",
                         "if the last --keep crashed after its commit (default: fail)"},
    [OPT_INCLUDE] = {"include", CLI_LIST, "TABLE",
                     "nest the rows of this child table in their parents (repeatable)"},
    [OPT_BODY] = {"body", CLI_TEXT, "COLUMN", "send this column's value as the body"},
    [OPT_HEADERS] = {"headers", CLI_TEXT, "COLUMN",
                     "send the members of this column's JSON object as headers"},
    [OPT_EPOCH] = {"epoch", CLI_LIST, "[COLUMN=]UNIT",
                   "read an integer as a time since 1970, in s, ms, us or ns (repeatable)"},
    [OPT_IGNORE_UNKNOWN_FIELDS] = {"ignore-unknown-fields", CLI_FLAG, nullptr,
                                   "discard the fields that no column receives"},
    [OPT_POST] = {"post", CLI_TEXT, "URL",
                  "send each message to this webhook, in place of a program"},
    [OPT_SECRET_FILE] = {"secret-file", CLI_TEXT, "FILE",
                         "sign each request with the secret in this file"},
    [OPT_EMPTY_ROWS] = {"empty-rows", CLI_CHOICE, "refuse|skip|send",
                        "what to do with a CSV record of only empty fields (default: refuse)"},
    [OPT_NULL_TEXT] = {"null", CLI_TEXT, "TEXT",
                       "the unquoted CSV field that is NULL (default: empty)"},
    [OPT_LITERAL] = {"literal", CLI_FLAG, nullptr,
                     "accept a CSV value that could be NULL, be escaped or group digits"},
    [OPT_INPUT_FORMAT] = {"format", CLI_CHOICE, "csv",
                          "send each record of the input as a JSON object"},
    [OPT_DELIMITER] = {"delimiter", CLI_TEXT, "CHARACTER",
                       "the separator of CSV fields, or tab (default: from the header)"},
};

int cli_find_choice(qb_span word, const char *choices)
{
    int index = 0;
    for (qb_span remaining = qb_span_from_text(choices); remaining.data; index++)
        if (qb_span_equal_fold(qb_span_split(&remaining, '|'), word))
            return index;
    return -1;
}

/* Returns nullptr on success, or a description of the expected value. */
static const char *parse_typed_value(const cli_option_spec *spec, const char *text, int64_t *out)
{
    const cli_option_info *info = &CLI_OPTIONS[spec->option];
    switch (info->type) {
    case CLI_NUMBER:
        return qb_parse_count(text, out) && *out > 0 ? nullptr : "a positive integer";
    case CLI_COUNT:
        return qb_parse_count(text, out) ? nullptr : "a non-negative integer";
    case CLI_SIZE:
        return qb_parse_size(text, out) && (*out > 0 || spec->allows_zero)
                   ? nullptr
                   : "a size such as 4096, 64K or 2G";
    case CLI_DURATION:
        return qb_parse_duration(text, out) ? nullptr : QB_TIME_EXAMPLES;
    case CLI_CHOICE:
        return (*out = cli_find_choice(qb_span_from_text(text), info->value)) >= 0 ? nullptr
                                                                                   : info->value;
    default:
        /* An empty value is usually an unset shell variable, so no default is safe. */
        return text[strspn(text, " \t\r\n")] ? nullptr : "a non-empty value";
    }
}

qbr_status cli_read_value(cli_value *value, const cli_option_spec *spec, const char *text,
                          qbr_error *error)
{
    const cli_option_info *info = &CLI_OPTIONS[spec->option];
    if (!cli_takes_value(spec)) {
        value->text = "";
        return QBR_OK;
    }
    const bool repeatable = cli_is_repeatable(spec);
    if (value->text && !repeatable)
        return qb_fail(error, QBR_USAGE, "--%s is specified twice", info->name);
    const char *expected = parse_typed_value(spec, text, &value->number);
    /* Truncate `text` in the message: after an empty shell variable, an address with a password can
     * become this option's value. */
    if (expected)
        return qb_fail(error, QBR_USAGE, "--%s needs %s, not \"%.*s%s\"", info->name, expected,
                       (int)qb_min(40, strcspn(text, ":=")), text,
                       strpbrk(text, ":=") ? "..." : "");
    value->text = text;
    if (repeatable) {
        const char *const entries[] = {text, nullptr};
        if (value->list.count > 0)
            value->list.count--;
        QB_VECTOR_ADD_ALL(&value->list, entries, QB_COUNT(entries));
    }
    return value->list.failed ? qb_fail_memory(error) : QBR_OK;
}

/** @file
 * A message is a body of any bytes, with properties. One thread may change a message at a time.
 *
 * A pointer that a getter returns is valid until the message is changed or freed. A setter that
 * gets an invalid argument, or runs out of memory, makes the next qbr_queue_send() fail with the
 * reason.
 */
#ifndef QBRIDGE_MESSAGE_H
#define QBRIDGE_MESSAGE_H

#include <qbridge/error.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct qbr_message qbr_message;

/** Creates an empty message of priority 3. */
QBR_API qbr_status qbr_message_new(qbr_message **out, qbr_error *error);
QBR_API void qbr_message_free(qbr_message *message);

/** The queue limits the size of the body, by default to 16 MiB. */
QBR_API void qbr_message_set_body(qbr_message *message, const void *bytes, size_t size);

/** Sets the subject: dot-separated parts, such as "toys.robots", that receivers can select by. The
 * subject, the content type and the correlation id each hold at most 1024 bytes, and NULL clears
 * them. */
QBR_API void qbr_message_set_subject(qbr_message *message, const char *subject);
QBR_API void qbr_message_set_content_type(qbr_message *message, const char *type);
QBR_API void qbr_message_set_correlation_id(qbr_message *message, const char *id);

/** Sets the group, of at most 1024 bytes, or clears the group if @p group is NULL or empty. While
 * a message is leased, received by an open transaction, delayed or waiting for a retry, no other
 * receiver gets a later message of its group. */
QBR_API void qbr_message_set_group(qbr_message *message, const char *group);

/** Sets a header, or removes the header if @p value is NULL. All headers together hold at most 64
 * KiB. */
QBR_API void qbr_message_set_header(qbr_message *message, const char *name, const char *value);

/** Like qbr_message_set_header(), for the text NAME=VALUE. Fails if @p pair has no "=". */
QBR_API qbr_status qbr_message_set_header_pair(qbr_message *message, const char *pair,
                                               qbr_error *error);

/** @p priority is from 0 to 7. Messages of higher priority are received first, and messages of
 * equal priority in order of arrival. */
QBR_API void qbr_message_set_priority(qbr_message *message, int priority);

/** How long after being sent the message can first be received. */
QBR_API void qbr_message_set_delay(qbr_message *message, int64_t milliseconds);

/** How long after being sent the message becomes a dead letter, or 0 for never. */
QBR_API void qbr_message_set_time_to_live(qbr_message *message, int64_t milliseconds);

/** How long after being sent the message must have reached its queue on a peer, or 0 for no limit.
 */
QBR_API void qbr_message_set_time_to_reach(qbr_message *message, int64_t milliseconds);

/** Lets a message for a peer enter a queue of either kind, whether or not the message was sent in a
 * transaction. */
QBR_API void qbr_message_set_any_kind(qbr_message *message, bool any_kind);

/** Lets a plain message be dropped on failure or expiry. A transactional message is never
 * dropped. */
QBR_API void qbr_message_set_disposable(qbr_message *message, bool disposable);

typedef enum qbr_format {
    QBR_FORMAT_JSON,
    QBR_FORMAT_XML,     /**< In the layout that .NET's XmlMessageFormatter uses. */
    QBR_FORMAT_DEBEZIUM /**< Only for a sync to Kafka. */
} qbr_format;

typedef enum qbr_field_type {
    QBR_FIELD_TEXT,
    QBR_FIELD_NUMBER, /**< Such as "1.10". */
    QBR_FIELD_BOOLEAN /**< "true" or "false". */
} qbr_field_type;

typedef struct qbr_field {
    const char *name;
    const char *value; /**< NULL for null. */
    qbr_field_type type;
} qbr_field;

/** Sets the body and the content type to a flat document, which a take can insert as a row. In XML
 * @p type names the root. */
QBR_API void qbr_message_set_fields(qbr_message *message, qbr_format format, const char *type,
                                    const qbr_field *fields, size_t count);

/**
 * Reads a top-level field of a JSON or XML body as text, which the caller passes to free(). @p *out
 * is NULL if the field is null or absent.
 *
 * @return QBR_ITEM if the body is neither JSON nor XML, or the field is not plain text.
 */
QBR_API qbr_status qbr_message_field(char **out, const qbr_message *message, const char *name,
                                     qbr_error *error);

/** Returns the message's UUID. Each send generates a new UUID, which moves preserve. */
QBR_API const char *qbr_message_id(const qbr_message *message);

/** Never returns NULL. A NUL follows the bytes, and is not counted in @p size, which may be
 * NULL. */
QBR_API const char *qbr_message_body(const qbr_message *message, size_t *size);

/** These four functions return "" if the property is not set. */
QBR_API const char *qbr_message_subject(const qbr_message *message);
QBR_API const char *qbr_message_content_type(const qbr_message *message);
QBR_API const char *qbr_message_correlation_id(const qbr_message *message);
QBR_API const char *qbr_message_group(const qbr_message *message);

/** Returns the value of header @p name, or NULL. A dead letter has "dead-reason" and
 * "dead-origin". */
QBR_API const char *qbr_message_header(const qbr_message *message, const char *name);

/** Returns the name of the header after @p previous, which must be a pointer that this function
 * returned, or of the first header if @p previous is NULL. Returns NULL after the last header. */
QBR_API const char *qbr_message_next_header(const qbr_message *message, const char *previous);

QBR_API int qbr_message_priority(const qbr_message *message);

/** Returns the number of failed attempts to handle @p message. */
QBR_API int qbr_message_attempts(const qbr_message *message);

QBR_API int64_t qbr_message_sent_at(const qbr_message *message);

/** Returns 0 if @p message never expires. */
QBR_API int64_t qbr_message_expires_at(const qbr_message *message);

/** Returns @p message as one line of JSON, which the caller passes to free(), or NULL if memory
 * allocation fails. schemas/message.schema.json describes the format. */
QBR_API char *qbr_message_to_json(const qbr_message *message);

/** Which messages to read. A message must meet every condition that is set. */
typedef struct qbr_selector {
    size_t size;
    /** Any of these ids. Ends with NULL. */
    const char *const *ids;
    /** A subject, where "*" stands for one part and a final ">" for one or more. */
    const char *subject;
    /** Each "field=pattern" must match a top-level field of the body. In a pattern "*" is any text,
     * "?" is one character, and a backslash escapes the next character. Ends with NULL. */
    const char *const *fields;
    /** For dead letters: the queue that they came from. */
    const char *origin;
    /** Selects among the messages that are not due yet, instead of the ready ones. Needs a local
     * queue. */
    bool delayed;
} qbr_selector;

#define QBR_SELECTOR_INIT {.size = sizeof(qbr_selector)}

#ifdef __cplusplus
}
#endif

#endif

/* The encoding of requests between nodes, shared by client and server. See README.md. */
#ifndef QB_REMOTE_PROTOCOL_H
#define QB_REMOTE_PROTOCOL_H

#include "base/wire.h"
#include "message/selector.h"
#include "store/queue/queue.h"

#define REMOTE_PATH "/v1/peer/"
#define REMOTE_CONTENT_TYPE "application/vnd.qbridge.peer"
/* The id of the node that the client expects, if known. */
#define REMOTE_NODE_HEADER "Qbridge-Node"
/* The checksum of the body of a request or a reply. A node of version 0.1 sends none. */
#define REMOTE_CHECKSUM_HEADER "Qbridge-Checksum"
/* The queue name under which a node reads the dead letters that a peer stores for that node. */
#define REMOTE_RETURNS QB_RETURNS

enum {
    REMOTE_LEASE_MS = 15000, /* A session expires this long after its last request. */
    REMOTE_RUN_VERSION = 1,  /* Of the requests for an atomic run. */
    REMOTE_MAX_WAIT_MS = 10000,
    REMOTE_MAX_ITEMS = 50000,
    REMOTE_MAX_BYTES = 4 << 20, /* In a batch of several messages. */
    REMOTE_MAX_OVERHEAD_BYTES =
        64 << 20 /* The size of a request or reply, excluding message bodies. */
};

/** The operation that a session is opened for. */
typedef enum remote_access_mode {
    REMOTE_MODE_PEEK,
    REMOTE_MODE_TAKE,
    REMOTE_MODE_TAKE_IN_ORDER,
    REMOTE_MODE_PROCESS,
    REMOTE_MODE_PUT
} remote_access_mode;

/** Flags for the optional fields that follow the limits in a claim request. */
enum {
    REMOTE_HAS_CONDITIONS = 1,
    REMOTE_HAS_EXCLUDED_IDS = 2
};

/** The errors of the whole HTTP API. */
typedef enum remote_error_code {
    REMOTE_FAILED,
    REMOTE_UNKNOWN,
    REMOTE_BUSY,
    REMOTE_QUEUE_FULL,
    REMOTE_BAD_REQUEST,
    REMOTE_NOT_FOUND,
    REMOTE_KEY_REUSED,
    REMOTE_TOO_LARGE,
    REMOTE_WRONG_KIND,
    REMOTE_FORBIDDEN,
    REMOTE_UNAUTHORIZED,
    REMOTE_UNKNOWN_ROUTE,
    REMOTE_WRONG_METHOD,
    REMOTE_WRONG_NODE,
    REMOTE_LEASE_ENDED,
    REMOTE_ERROR_CODE_COUNT
} remote_error_code;

typedef struct remote_error_info {
    const char *code;
    unsigned http_status;
    qbr_status status;
    qbr_cause cause;
} remote_error_info;

extern const remote_error_info REMOTE_ERRORS[REMOTE_ERROR_CODE_COUNT];

typedef struct remote_checksum {
    char text[sizeof "xxh3=0123456789abcdef"];
} remote_checksum;

/** Returns the value of REMOTE_CHECKSUM_HEADER for @p body. */
remote_checksum remote_format_checksum(qb_span body);

/** Returns the error code that best matches @p error. */
remote_error_code remote_get_error_code(const qbr_error *error);

void remote_add_id(qb_buffer *out, const xa_id *id, xa_scope scope);
xa_id remote_read_id(qb_wire *in, xa_scope scope);

/** Reads the id of the node that replied. */
void remote_read_node(qb_wire *in, char out[XA_NODE_SIZE]);

void remote_add_queue(qb_buffer *out, const qb_queue *queue);
/** Only a dead-letter queue gets its id. */
void remote_read_queue(qb_wire *in, qb_queue *out);

void remote_add_conditions(qb_buffer *out, const qb_conditions *conditions);
/** The strings of @p out point into the request body. The lists are allocated in @p arena. */
void remote_read_conditions(qb_wire *in, qb_conditions *out, qb_arena *arena);

/** Appends the packs of @p messages, which must be the last field in @p out. */
void remote_add_messages(qb_buffer *out, const pack_writer *messages);

/** Iterates over the messages at the end of a request or reply. Set `in`, and zero the other
 * members. */
typedef struct remote_message_reader {
    qb_wire *in;
    qb_span pack;
    size_t count;
    qb_message message;        /* Points into the input. */
    qb_message packed_message; /* Like `message`, with its group still in a header. */
} remote_message_reader;

/** Returns false at the end of the input, or if a message is malformed, which sets `in->failed`. */
bool remote_read_message(remote_message_reader *reader);

#endif

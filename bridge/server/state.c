#include "server/state.h"

#include <stdatomic.h>

enum {
    MAX_RESERVED_BYTES = 1 << 30
};

qbr_status server_reserve_memory(qbr_server *server, size_t bytes, qbr_error *error)
{
    if (atomic_fetch_add(&server->reserved_bytes, bytes) + bytes <= MAX_RESERVED_BYTES)
        return QBR_OK;
    server->reserved_bytes -= bytes;
    return qb_fail(error, QBR_TRANSIENT,
                   "cannot reserve %zu bytes: the server's memory limit is %d bytes", bytes,
                   MAX_RESERVED_BYTES);
}

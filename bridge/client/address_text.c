/* The functions of qbridge/address.h. */
#include "node/address.h"

#include <qbridge/address.h>

const char *qbr_address_find_broker(const char *text)
{
    return address_find_broker(text);
}

qbr_status qbr_address_redact(char **out, const char *address, qbr_error *error)
{
    queue_address parsed;
    *out = nullptr;
    if (address_parse_queue(&parsed, address, error) != QBR_OK)
        return error->status;
    if (parsed.kind == ADDRESS_BROKER)
        address = parsed.broker.name;
    else if (parsed.kind == ADDRESS_INTERNAL)
        address = parsed.name;
    *out = strdup(address);
    return *out ? QBR_OK : qb_fail_memory(error);
}

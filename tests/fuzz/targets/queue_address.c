/* The address of a queue. */
#include "fuzz/fuzz.h"
#include "node/address.h"

#include <strings.h>

/* Requires that the canonical form of @p address parses to the same address. */
static void require_canonical_round_trip(const queue_address *address)
{
    qb_buffer text = {0};
    queue_address reparsed;
    qbr_error error;
    if (address->kind == ADDRESS_PEER)
        qb_buffer_printf(&text, "DIRECT=OS:%s\\", address->host);
    qb_buffer_add_text(&text, address->name);
    require(address_parse_queue(&reparsed, qb_buffer_get_text(&text), &error) == QBR_OK);
    /* A broker is identified by the name of its outgoing queue. */
    require(reparsed.kind == (address->kind == ADDRESS_BROKER ? ADDRESS_INTERNAL : address->kind));
    require(strcmp(reparsed.host, address->host) == 0 && strcmp(reparsed.name, address->name) == 0);
    qb_buffer_free(&text);
}

void fuzz_queue_address(qb_span input)
{
    qb_arena arena = {0};
    const char *text = qb_arena_copy(&arena, input).data;
    queue_address address;
    qbr_error error;
    if (check_result(address_parse_queue(&address, text, &error), &error)) {
        require(address.name[0] && (address.kind == ADDRESS_PEER) == (address.host[0] != '\0'));
        require_canonical_round_trip(&address);
        if (address.kind == ADDRESS_LOCAL || address.kind == ADDRESS_PEER) {
            /* The name was not truncated. */
            require(strcmp(text + strlen(text) - strlen(address.name), address.name) == 0);
            require(address_matches_pattern(qb_span_from_text(address.name), address.name));
        }
    } else {
        /* The input could be a URL with a password before the "@", so the error must not quote the
         * input. One fixed error message contains an "@". */
        require(error.status == QBR_USAGE &&
                (!strchr(error.message, '@') ||
                 strcmp(error.message, "the broker's address has an @ after a / or a ?") == 0));
    }
    qb_arena_free(&arena);
}

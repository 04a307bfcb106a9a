/* A TCP proxy on loopback that loses one reply. */
#ifndef TESTS_PROXY_H
#define TESTS_PROXY_H

#include "harness/harness.h"

typedef enum proxy_fault {
    DROP_REPLY,      /* Forwards the request, and disconnects instead of forwarding the reply. */
    DROP_REQUEST,    /* Disconnects instead of forwarding the request. */
    DROP_AND_REFUSE, /* Like DROP_REPLY, and then refuses new connections until
                      * proxy_clear_fault(). */
    DISCARD_REPLY,   /* Discards the reply, but keeps the connection open. */
    FREEZE /* Forwards the request, and then discards all traffic until proxy_clear_fault().
            * Connections that were open meanwhile never forward again. */
} proxy_fault;

/** Starts the proxy, and returns its port. Injects @p fault at the @p nth request that contains
 * @p pattern. Unless @p pattern ends in a space, @p pattern must end its statement: "COMMIT" does
 * not match "COMMIT PREPARED" or "COMMITTED". */
int proxy_start(int target_port, const char *pattern, int nth, proxy_fault fault);

bool proxy_was_injected(void);
void proxy_clear_fault(void);

/** Stops the proxy, and fails the test if the fault was never injected. */
void proxy_stop(void);

#endif

/* Defers the suspension of this process until it holds no node's write lock. */
#ifndef QB_STORE_ENGINE_SUSPENSION_H
#define QB_STORE_ENGINE_SUSPENSION_H

/** Stops the process, now or when the last suspension_defer() ends. Async-signal-safe. */
void suspension_request(void);

/** Calls to these two functions are paired, and a thread does not nest the pairs. */
void suspension_defer(void);
void suspension_allow(void);

#endif

/* A heap for each simulated process. Allocations can fail, and are freed when the process exits. */
#ifndef SIM_HEAP_H
#define SIM_HEAP_H

#include <stddef.h>

/** Frees the blocks that @p process_id still owns, and returns their count. */
size_t heap_reclaim(int process_id);

#endif

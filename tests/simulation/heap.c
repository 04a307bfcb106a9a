#include "heap.h"

#include "model.h"

void *real_realloc(void *block, size_t size) __asm__("__real_realloc");
void real_free(void *block) __asm__("__real_free");
void *simulated_malloc(size_t size) __asm__("__wrap_malloc");
void *simulated_calloc(size_t count, size_t size) __asm__("__wrap_calloc");
void *simulated_realloc(void *block, size_t size) __asm__("__wrap_realloc");
void simulated_free(void *block) __asm__("__wrap_free");

enum {
    MAX_BLOCKS = 256
};

/* Blocks come directly from the real allocator, with no header, so a sanitizer sees their exact
 * bounds. */
static struct {
    void *blocks[MAX_BLOCKS];
    size_t count;
} heaps[MAX_PROCESSES];

static void untrack_block(const void *block)
{
    void **blocks = heaps[sim.process_id].blocks;
    for (size_t i = block ? heaps[sim.process_id].count : 0; i-- > 0;) {
        if (blocks[i] == block) {
            blocks[i] = blocks[--heaps[sim.process_id].count];
            return;
        }
    }
}

void *simulated_realloc(void *block, size_t size)
{
    if (sim.process_id == HARNESS_PROCESS)
        return real_realloc(block, size);
    if (should_inject_fault(FAULT_EXHAUSTION))
        return nullptr;
    untrack_block(block);
    if (heaps[sim.process_id].count == MAX_BLOCKS) {
        sim_fail("a process holds ever more memory");
        return nullptr;
    }
    return heaps[sim.process_id].blocks[heaps[sim.process_id].count++] = real_realloc(block, size);
}

void *simulated_malloc(size_t size)
{
    return simulated_realloc(nullptr, size);
}

void *simulated_calloc(size_t count, size_t size)
{
    void *block = simulated_realloc(nullptr, count * size);
    return block ? memset(block, 0, count * size) : nullptr;
}

void simulated_free(void *block)
{
    untrack_block(block);
    real_free(block);
}

size_t heap_reclaim(int process_id)
{
    const size_t count = heaps[process_id].count;
    while (heaps[process_id].count > 0)
        real_free(heaps[process_id].blocks[--heaps[process_id].count]);
    return count;
}

#include "node/run_pool.h"

qbr_status node_acquire_run(qbr_node *node, pooled_run *out, qbr_error *error)
{
    *out = (pooled_run){0};
    pthread_mutex_lock(&node->mutex);
    if (node->idle_runs.count > 0) {
        node->idle_runs.count--;
        *out = node->idle_runs.items[node->idle_runs.count];
    }
    pthread_mutex_unlock(&node->mutex);
    return out->run ? QBR_OK : xa_run_open(&out->run, &node->manager, error);
}

void node_release_run(qbr_node *node, const pooled_run *pooled)
{
    xa_run_resume(pooled->run);
    pthread_mutex_lock(&node->mutex);
    pooled_run *slot = QB_VECTOR_PUSH(&node->idle_runs);
    if (slot)
        *slot = *pooled;
    pthread_mutex_unlock(&node->mutex);
    if (!slot)
        xa_run_close(pooled->run, nullptr);
}

void node_close_idle_runs(qbr_node *node)
{
    pthread_mutex_lock(&node->mutex);
    pooled_run_vector idle_runs = node->idle_runs;
    node->idle_runs = (pooled_run_vector){0};
    pthread_mutex_unlock(&node->mutex);
    for (size_t i = idle_runs.count; i-- > 0;)
        xa_run_close(idle_runs.items[i].run, nullptr);
    QB_VECTOR_FREE(&idle_runs);
}

#include "sql/source/state.h"

void sql_position_copy(sql_position *destination, const sql_position *source)
{
    qb_buffer key = destination->key;
    qb_buffer_clear(&key);
    qb_buffer_add_span(&key, qb_buffer_get_span(&source->key));
    *destination = *source;
    destination->key = key;
    destination->started &= !key.failed; /* Restarting from the first row is always safe. */
}

void sql_claim_state_free(sql_claim_state *state)
{
    qb_buffer_free(&state->end.key);
    QB_VECTOR_FREE(&state->locators);
    QB_VECTOR_FREE(&state->selected_locators);
    qb_buffer_free(&state->scratch);
    sql_builder_free(&state->builder);
}

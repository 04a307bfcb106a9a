/* A frame of a logical replication stream. */
#include "wal/pgoutput.h"

#include "fuzz/fuzz.h"

static void require_cells_in_frame(const qb_span_vector *cells, qb_span input)
{
    for (size_t i = 0; i < cells->count; i++)
        require(is_subspan(cells->items[i], input));
}

void fuzz_pgoutput(qb_span input)
{
    pgoutput_frame frame = {0};
    if (pgoutput_parse(&frame, input)) {
        require_cells_in_frame(&frame.old_cells, input);
        require_cells_in_frame(&frame.new_cells, input);
        require(frame.type != PGOUTPUT_RELATION || frame.ids.count == frame.new_cells.count);
        /* A frame with a layout has an exact size. */
        require(frame.type == PGOUTPUT_OTHER ||
                !pgoutput_parse(&frame, (qb_span){input.data, input.size - 1}));
    }
    pgoutput_free(&frame);
}

/* The part with the empty name has the format and the position. Each other part is the state of the
 * table of that name. */
#include "wal/progress.h"

#include "base/wire.h"

enum {
    CHECKPOINT_FORMAT = 1
};

/* A hash can have its top bit set, which a wire number cannot. */
static void add_word(qb_buffer *out, uint64_t word)
{
    qb_wire_add_number(out, word >> 32);
    qb_wire_add_number(out, (uint32_t)word);
}

static uint64_t read_word(qb_wire *in)
{
    const uint64_t high = qb_wire_read_number(in);
    return high << 32 | qb_wire_read_number(in);
}

static void write_position(qb_buffer *out, const wal_progress *progress)
{
    const wal_position *position = &progress->position;
    qb_wire_add_number(out, CHECKPOINT_FORMAT);
    add_word(out, position->lsn);
    add_word(out, position->last.commit_lsn);
    add_word(out, (uint64_t)position->last.time_ms);
    qb_wire_add_number(out, position->last.xid);
    qb_wire_add_number(out, position->change_count);
    qb_wire_add_number(out, position->sequence);
    qb_wire_add_number(out, position->timeline);
    add_word(out, position->publication_version);
    qb_wire_add_number(out, position->is_leaving);
    qb_wire_add_bytes(out, qb_span_from_text(progress->schema));
}

static void read_position(qb_wire *in, wal_progress *progress)
{
    wal_position *position = &progress->position;
    position->lsn = read_word(in);
    position->last.commit_lsn = read_word(in);
    position->last.time_ms = (int64_t)read_word(in);
    position->last.xid = (uint32_t)qb_wire_read_number(in);
    position->change_count = qb_wire_read_number(in);
    position->sequence = qb_wire_read_number(in);
    position->timeline = qb_wire_read_number(in);
    position->publication_version = read_word(in);
    position->is_leaving = qb_wire_read_number(in) != 0;
    const qb_span schema = qb_wire_read_bytes(in);
    snprintf(progress->schema, sizeof progress->schema, "%.*s", (int)schema.size, schema.data);
}

static void write_table(qb_buffer *out, const wal_table_state *state)
{
    qb_wire_add_bytes(out, qb_span_from_text(state->capture));
    qb_wire_add_bytes(out, qb_span_from_text(state->definition));
    qb_wire_add_bytes(out, qb_span_from_text(state->query));
    qb_wire_add_bytes(out, state->input_names);
    qb_wire_add_bytes(out, state->generated_names);
    qb_wire_add_bytes(out, qb_buffer_get_span(&state->last_key));
    qb_wire_add_bytes(out, qb_span_from_text(state->skip_reason));
    qb_wire_add_number(out, state->has_gap);
    for (size_t i = 0; i < state->leaves.count; i++) {
        qb_wire_add_number(out, state->leaves.items[i].id);
        add_word(out, state->leaves.items[i].version);
        qb_wire_add_number(out, state->leaves.items[i].is_copied);
    }
    out->failed |= state->last_key.failed;
}

/* An empty string becomes "no value". */
static qb_span read_optional_bytes(qb_wire *in, qb_arena *arena)
{
    const qb_span bytes = qb_wire_read_bytes(in);
    return bytes.size > 0 ? qb_arena_copy(arena, bytes) : (qb_span){0};
}

static void read_table(qb_wire *in, wal_table_state *state)
{
    qb_arena *arena = &state->arena;
    state->capture = qb_arena_copy(arena, qb_wire_read_bytes(in)).data;
    state->definition = read_optional_bytes(in, arena).data;
    state->query = read_optional_bytes(in, arena).data;
    state->input_names = read_optional_bytes(in, arena);
    state->generated_names = read_optional_bytes(in, arena);
    qb_buffer_add_span(&state->last_key, qb_wire_read_bytes(in));
    state->skip_reason = read_optional_bytes(in, arena).data;
    state->has_gap = qb_wire_read_number(in) != 0;
    while (in->remaining.size > 0 && !in->failed) {
        wal_leaf leaf = {.id = (uint32_t)qb_wire_read_number(in)};
        leaf.version = read_word(in);
        leaf.is_copied = qb_wire_read_number(in) != 0;
        QB_VECTOR_ADD(&state->leaves, leaf);
    }
}

typedef struct progress_loader {
    wal_progress *progress;
    uint64_t format;
    bool is_out_of_memory;
} progress_loader;

static void on_part(void *context, const char *name, qb_span data)
{
    progress_loader *loader = context;
    wal_progress *progress = loader->progress;
    qb_wire in = {data, !data.data};
    if (!name[0]) {
        loader->format = qb_wire_read_number(&in);
        read_position(&in, progress);
    } else if (data.data) {
        wal_table *table = wal_get_or_create_table(progress, name);
        if (table)
            read_table(&in, &table->state);
        loader->is_out_of_memory |= !table || table->state.arena.failed ||
                                    table->state.leaves.failed || table->state.last_key.failed;
    }
    progress->is_damaged |= !qb_wire_is_complete(&in);
}

qbr_status wal_progress_load(wal_progress *progress, const char *publication,
                             const sql_session *session, qbr_error *error)
{
    progress_loader loader = {.progress = progress};
    wal_progress_clear(progress);
    snprintf(progress->stream, sizeof progress->stream, "%.48s/%.64s", publication,
             session->identity);
    progress->position = (wal_position){0};
    progress->schema[0] = '\0';
    progress->is_damaged = false;
    if (store_checkpoint_read(progress->store, progress->stream, &progress->version, on_part,
                              &loader, error) != QBR_OK)
        return error->status;
    if (loader.format > CHECKPOINT_FORMAT)
        return store_checkpoint_fail_format("the sync's position", loader.format, CHECKPOINT_FORMAT,
                                            error);
    if (progress->is_damaged)
        progress->position.lsn = 0;
    progress->checkpoint_lsn = progress->position.lsn;
    return loader.is_out_of_memory ? qb_fail_memory(error) : QBR_OK;
}

bool wal_progress_is_dirty(const wal_progress *progress)
{
    for (size_t i = 0; i < progress->tables.count; i++)
        if (progress->tables.items[i]->is_dirty)
            return true;
    return false;
}

static void set_part(store_checkpoint *checkpoint, const char *name, qb_buffer *data)
{
    store_checkpoint_set_part(checkpoint, name, qb_buffer_get_span(data));
    checkpoint->parts.failed |= data->failed;
    qb_buffer_clear(data);
}

void wal_progress_make_checkpoint(wal_progress *progress, store_checkpoint *out)
{
    qb_buffer data = {0};
    out->stream = progress->stream;
    out->previous_version = progress->version++;
    qb_buffer_clear(&out->parts);
    write_position(&data, progress);
    set_part(out, "", &data);
    for (size_t i = 0; i < progress->tables.count; i++) {
        wal_table *table = progress->tables.items[i];
        if (!table->is_dirty)
            continue;
        if (table->state.definition)
            write_table(&data, &table->state);
        set_part(out, table->source, &data);
        table->is_dirty = false;
    }
    progress->checkpoint_lsn = progress->position.lsn;
    qb_buffer_free(&data);
}

qbr_status wal_progress_save(wal_progress *progress, qbr_error *error)
{
    store_checkpoint checkpoint = {0};
    wal_progress_make_checkpoint(progress, &checkpoint);
    const qbr_status status = store_checkpoint_commit(progress->store, &checkpoint, error);
    qb_buffer_free(&checkpoint.parts);
    return status;
}

void wal_table_state_free(wal_table_state *state)
{
    qb_arena_free(&state->arena);
    QB_VECTOR_FREE(&state->leaves);
    qb_buffer_free(&state->last_key);
    *state = (wal_table_state){0};
}

void wal_free_description(wal_table *table)
{
    if (table->description)
        sql_table_free(&table->description->table);
    free(table->description);
    table->description = nullptr;
}

void wal_progress_clear(wal_progress *progress)
{
    for (size_t i = 0; i < progress->tables.count; i++) {
        wal_table *table = progress->tables.items[i];
        wal_table_state_free(&table->state);
        wal_table_state_free(&table->next);
        wal_free_description(table);
        free(table->source);
        free(table);
    }
    QB_VECTOR_FREE(&progress->tables);
}

wal_table *wal_find_table(const wal_progress *progress, const char *source)
{
    for (size_t i = 0; i < progress->tables.count; i++)
        if (strcmp(progress->tables.items[i]->source, source) == 0)
            return progress->tables.items[i];
    return nullptr;
}

wal_table *wal_get_or_create_table(wal_progress *progress, const char *source)
{
    wal_table *table = wal_find_table(progress, source);
    if (table)
        return table;
    if (!QB_VECTOR_RESERVE(&progress->tables, 1) || !(table = calloc(1, sizeof *table)))
        return nullptr;
    if (!(table->source = strdup(source))) {
        free(table);
        return nullptr;
    }
    progress->tables.items[progress->tables.count++] = table;
    return table;
}

wal_leaf *wal_find_leaf(const wal_table_state *state, uint32_t id)
{
    for (size_t i = 0; i < state->leaves.count; i++)
        if (state->leaves.items[i].id == id)
            return &state->leaves.items[i];
    return nullptr;
}

wal_leaf *wal_find_uncopied_leaf(const wal_table_state *state)
{
    for (size_t i = 0; i < state->leaves.count; i++)
        if (!state->leaves.items[i].is_copied)
            return &state->leaves.items[i];
    return nullptr;
}

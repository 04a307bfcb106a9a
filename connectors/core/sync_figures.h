/* How far a sync is behind its database. */
#ifndef QB_CORE_SYNC_FIGURES_H
#define QB_CORE_SYNC_FIGURES_H

#include <stdint.h>

constexpr int64_t SYNC_UNKNOWN = -1;

/** A number is SYNC_UNKNOWN if it is unknown, or does not apply to the capture mode.
 * qbridge/sync.h defines each. */
typedef struct sync_figures {
    bool is_wal;
    bool is_slot_lost; /* The slot is invalid or missing. */
    int64_t lag_ms;
    int64_t backlog_count;
    int64_t backlog_bytes;
    int64_t retained_bytes;
    int64_t safe_bytes;
    int64_t broken_table_count; /* The tables in QBR_SYNC_STATE_BROKEN. */
} sync_figures;

#endif

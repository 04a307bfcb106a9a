/* The state of one qbr_verify(), shared by the files of this directory. */
#ifndef QB_VERIFY_RUN_H
#define QB_VERIFY_RUN_H

#include <qbridge/verify.h>

#include "sql/capture/sequences.h"
#include "sql/source/spool.h"
#include "sql/verify/stored_selection.h"
#include "verify/delivery.h"

typedef struct verify_table {
    struct verify_run *run;
    verify_pair pair;
    verify_stored_selection selection;
    qbr_verified_table result;
    uint64_t difference_counts[QBR_DIFFERENCE_KIND_COUNT];
    uint64_t reported_row_count;
    qbr_error failure;
    int64_t *source_sequences;        /* For each compared column, from before the scan. */
    int64_t start_offset, end_offset; /* In the run's `differences`. */
    int64_t scanned_at;
    bool is_finished;
} verify_table;

typedef struct verify_run {
    qbr_verify_options options;
    verify_rules rules;
    verify_database databases[VERIFY_SIDE_COUNT];
    const char *queue; /* The canonical form of `options.to`, or nullptr. */
    sync_inventory inventory;
    bool has_hidden_sync; /* The role cannot list every sync. */
    delivery_context delivery;
    /* One for each entry of `inventory`, and a last one for the hidden syncs. */
    delivery_monitor *monitors;

    verify_table *tables;
    size_t table_count;
    sync_sequence_list sequences; /* Of `options.schema`, that no column owns. */
    int64_t sequences_read_at;
    sql_spool differences;
    uint64_t row_count;
    int64_t total_row_count;
    bool is_cancelled;
    qb_arena arena;
} verify_run;

static inline void verify_warn(const verify_run *run, const qbr_error *warning)
{
    if (run->options.on_warning)
        run->options.on_warning(run->options.context, warning->message);
}

/* selection.c */

/** Fills `tables` with their names, and reads the syncs and the `sequences` of the source. */
qbr_status verify_list_tables(verify_run *run, qbr_error *error);

/** Opens `table->pair` with the columns and rows that the options or the table's syncs select. */
qbr_status verify_open_table(verify_table *table, qbr_error *error);

/* report.c */

/** Passes @p difference on, and does not count it. */
void verify_report_difference(verify_table *table, qbr_difference *difference);

/** Counts and reports a difference that is not of a row. */
void verify_report_finding(verify_table *table, qbr_difference_kind kind, const char *message,
                           const char *hint);

void verify_warn_about_table(const verify_table *table, const char *message);

/** Reports the result of @p table, which later passes then skip. */
void verify_finish_table(verify_table *table);

/** A verify_progress_fn whose @p context is the verify_run. */
qbr_status verify_report_progress(void *context, uint64_t row_count, qbr_error *error);

/* confirmation.c */

/** Checks the sequences of @p table, and then calls verify_finish_table(). */
qbr_status verify_conclude_table(verify_table *table, qbr_error *error);

/** Reports the scanned differences of @p table that are real, and concludes @p table. */
qbr_status verify_recheck_table(verify_table *table, qbr_error *error);

/** Reports each of the run's `sequences` whose counterpart in the replica is behind. */
qbr_status verify_check_unowned_sequences(verify_run *run, bool *are_ready, qbr_error *error);

#endif

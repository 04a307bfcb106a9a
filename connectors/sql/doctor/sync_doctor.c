/* Checks each sync's destination and backlog, and sequences the other checks. */
#include "sql/doctor/sync_doctor.h"

#include <inttypes.h>

#include "base/wait.h"
#include "sql/doctor/sync_findings.h"

enum {
    LARGE_BACKLOG_COUNT = 100000,
    OLD_BACKLOG_MS = 3600 * 1000,
    DRAIN_WAIT_MS = 1000 /* A running sync sends a batch within this time. */
};

static bool check_queue(sync_doctor *doctor, const sync_entry *entry)
{
    if (!sync_is_of_this_node(doctor, entry) ||
        !doctor->options.is_queue_missing(doctor->options.context, entry->queue))
        return true;
    const bool is_local = !strpbrk(entry->queue, "/:");
    sync_add_subject(doctor, entry);
    qb_buffer_printf(&doctor->message, " keeps capturing changes, and its %s no longer exists",
                     is_local ? "queue" : "peer");
    if (is_local) {
        qb_buffer_add_text(&doctor->hint, "to keep the sync, use \"");
        sync_add_command(doctor, "queue create");
        sync_add_argument(doctor, entry->queue);
        qb_buffer_add_text(&doctor->hint, "\" and sync with --resnapshot");
    } else {
        qb_buffer_add_text(&doctor->hint, "to keep the sync, use \"qbridge peer add\"");
    }
    qb_buffer_add_text(&doctor->hint, "; otherwise run: ");
    sync_add_removal_command(doctor, entry);
    sync_report_finding(doctor, "sync", SQL_SEVERITY_ERROR);
    return false;
}

/* Returns false if a table of @p entry needs repair. */
static bool check_tables(sync_doctor *doctor, sync_entry *entry)
{
    qbr_error error;
    /* A log that cannot be read has been reported. */
    if (!entry->figures.is_wal && entry->figures.backlog_count == SYNC_UNKNOWN)
        return true;
    if (sync_find_problems(&doctor->inventory, entry, INT64_MAX, &error) != QBR_OK)
        sync_report_failure(doctor, "sync", &error);
    for (size_t i = 0; i < entry->problems.count; i++) {
        const sync_problem *problem = &entry->problems.items[i];
        qb_buffer_printf(&doctor->message, "table %s of ", problem->source);
        sync_add_subject(doctor, entry);
        qb_buffer_printf(&doctor->message, " is broken: %s", problem->error.message);
        qb_buffer_add_text(&doctor->hint, problem->error.hint);
        sync_report_finding(doctor, "sync", SQL_SEVERITY_ERROR);
    }
    return entry->problems.count == 0;
}

static bool has_serious_backlog(const sync_entry *entry)
{
    return entry->figures.backlog_count >= LARGE_BACKLOG_COUNT ||
           (!entry->figures.is_wal && entry->figures.lag_ms >= OLD_BACKLOG_MS);
}

/* Any node may drain the log, so only a second measurement shows whether one does. */
static void check_backlog(sync_doctor *doctor, sync_entry *entry)
{
    const int64_t first_seq = entry->first_seq;
    qbr_error error;
    if (has_serious_backlog(entry) &&
        sync_measure_entry(&doctor->inventory, entry, &error) != QBR_OK) {
        sync_report_failure(doctor, "sync", &error);
        return;
    }
    sync_add_subject(doctor, entry);
    qb_buffer_printf(&doctor->message, " has %s%" PRId64 " waiting changes",
                     entry->is_estimate ? "about " : "", entry->figures.backlog_count);
    if (entry->figures.backlog_count > 0)
        qb_buffer_printf(&doctor->message, ", the oldest from %" PRId64 " s ago",
                         entry->figures.lag_ms / 1000);
    const bool is_stalled = has_serious_backlog(entry) && entry->first_seq == first_seq;
    if (is_stalled) {
        qb_buffer_add_text(&doctor->message, ", and nothing is draining them");
        sync_add_resume_hint(doctor, entry);
    }
    sync_report_finding(doctor, "sync", is_stalled ? SQL_SEVERITY_WARNING : SQL_SEVERITY_OK);
}

static void check_entries(sync_doctor *doctor)
{
    sync_inventory *inventory = &doctor->inventory;
    bool needs_wait = false;
    for (size_t i = 0; i < inventory->entries.count; i++) {
        qbr_error error;
        if (sync_measure_entry(inventory, &inventory->entries.items[i], &error) != QBR_OK)
            sync_report_failure(doctor, "sync", &error);
        needs_wait |= has_serious_backlog(&inventory->entries.items[i]);
    }
    if (needs_wait)
        qb_sleep(DRAIN_WAIT_MS, nullptr);
    for (size_t i = 0; i < inventory->entries.count; i++) {
        sync_entry *entry = &inventory->entries.items[i];
        if (check_queue(doctor, entry) && check_tables(doctor, entry) &&
            entry->figures.backlog_count != SYNC_UNKNOWN)
            check_backlog(doctor, entry);
        if (entry->figures.is_wal)
            continue;
        sync_check_definers(doctor, entry);
        sync_advise_capture_mode(doctor, entry);
    }
}

void sync_run_diagnostics(sql_session *session, const sync_doctor_options *options)
{
    sync_doctor doctor = {.options = *options,
                          .inventory = {.session = session,
                                        .find_skipped_tables = options->find_skipped_tables,
                                        .context = options->context}};
    sync_inventory *inventory = &doctor.inventory;
    qbr_error error;
    if (sync_inventory_load(inventory, nullptr, &error) == QBR_OK) {
        for (size_t i = 0; i < inventory->unreadable_registries.count; i++)
            sync_report_failure(&doctor, "sync", &inventory->unreadable_registries.items[i].error);
        check_entries(&doctor);
        sync_check_slots(&doctor);
        sync_check_orphans(&doctor);
    } else {
        sync_report_failure(&doctor, "sync", &error);
    }
    sync_inventory_free(inventory);
}

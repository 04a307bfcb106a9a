/* Checks PostgreSQL's replication slots, and says when a sync should use one. */
#include "sql/doctor/sync_findings.h"

#include <inttypes.h>

#include "sql/status/query.h"

/* The columns of status/wal_settings.sql. */
enum {
    SETTING_MAX_WAL_BYTES,
    SETTING_IS_UNLIMITED,
    SETTING_STANDBY_SLOTS
};

/* The columns of wal/server.sql. */
enum {
    REFUSAL_TEXT,
    REFUSAL_FIX
};

static const sync_entry *find_slot_entry(const sync_inventory *inventory, const sync_slot *slot)
{
    for (size_t i = 0; i < inventory->entries.count; i++)
        if (inventory->entries.items[i].slot == slot)
            return &inventory->entries.items[i];
    return nullptr;
}

static sql_severity describe_slot(qb_buffer *out, const sync_slot *slot, int64_t max_wal_bytes)
{
    if (slot->is_lost) {
        qb_buffer_add_text(out, " is lost, so the tables must be copied again");
        return SQL_SEVERITY_ERROR;
    }
    qb_buffer_printf(out, " is %s, and retains %" PRId64 " bytes of WAL",
                     slot->is_active ? "active" : "inactive",
                     slot->retained_bytes > 0 ? slot->retained_bytes : 0);
    if (!slot->has_publication) {
        qb_buffer_printf(out, "; publication %s no longer exists", slot->publication);
        return SQL_SEVERITY_ERROR;
    }
    if (slot->is_active || slot->retained_bytes <= max_wal_bytes)
        return SQL_SEVERITY_OK;
    qb_buffer_add_text(out, ", which is more than max_wal_size");
    return SQL_SEVERITY_WARNING;
}

static void check_slot(sync_doctor *doctor, const sync_slot *slot, int64_t max_wal_bytes)
{
    const sync_entry *entry = find_slot_entry(&doctor->inventory, slot);
    qb_buffer_printf(&doctor->message, "slot %s", slot->name);
    if (entry) {
        qb_buffer_add_text(&doctor->message, " of ");
        sync_add_subject(doctor, entry);
    }
    sql_severity severity = describe_slot(&doctor->message, slot, max_wal_bytes);
    if (!entry && !slot->is_active && doctor->inventory.unreadable_registries.count == 0) {
        qb_buffer_add_text(&doctor->message, "; no sync has a row for the slot in " SYNC_REGISTRY);
        severity = SQL_SEVERITY_ERROR;
    }
    if (severity != SQL_SEVERITY_OK && entry)
        sync_add_resume_hint(doctor, entry);
    else if (severity != SQL_SEVERITY_OK)
        qb_buffer_printf(&doctor->hint,
                         "if no sync needs the slot, run: SELECT pg_drop_replication_slot('%s');",
                         slot->name);
    sync_report_finding(doctor, "slot", severity);
}

static void check_missing_slots(sync_doctor *doctor)
{
    for (size_t i = 0; i < doctor->inventory.entries.count; i++) {
        const sync_entry *entry = &doctor->inventory.entries.items[i];
        if (!entry->figures.is_wal || entry->slot)
            continue;
        sync_add_subject(doctor, entry);
        qb_buffer_add_text(&doctor->message, " has no slot, so the tables must be copied again");
        sync_add_resume_hint(doctor, entry);
        sync_report_finding(doctor, "slot", SQL_SEVERITY_ERROR);
    }
}

static void check_settings(sync_doctor *doctor, const sql_rows *settings)
{
    if (status_get_number(settings, 0, SETTING_IS_UNLIMITED) == 1) {
        qb_buffer_add_text(&doctor->message,
                           "max_slot_wal_keep_size is -1, so a stopped sync never loses its slot, "
                           "but can fill the server's disk");
        qb_buffer_add_text(&doctor->hint,
                           "with a size that suits the disk, run: ALTER SYSTEM SET "
                           "max_slot_wal_keep_size = '50GB'; SELECT pg_reload_conf();");
        sync_report_finding(doctor, "slot", SQL_SEVERITY_OK);
    }
    const char *standby_slots = sql_get_cell(settings, 0, SETTING_STANDBY_SLOTS);
    if (!standby_slots)
        return;
    qb_buffer_add_text(&doctor->message,
                       "the server has a standby and synchronized_standby_slots is empty, so after "
                       "a failover a sync may have to copy its tables again");
    qb_buffer_printf(&doctor->hint,
                     "on each standby that may be promoted, set %ssync_replication_slots and "
                     "hot_standby_feedback; then on this server, run: ALTER SYSTEM SET "
                     "synchronized_standby_slots = '%s'; SELECT pg_reload_conf();",
                     standby_slots[0] ? "" : "primary_slot_name to a physical slot SLOT, ",
                     standby_slots[0] ? standby_slots : "SLOT");
    sync_report_finding(doctor, "failover", SQL_SEVERITY_WARNING);
}

static bool has_published_slot(const sync_inventory *inventory)
{
    for (size_t i = 0; i < inventory->slots.count; i++)
        if (inventory->slots.items[i].has_publication)
            return true;
    return false;
}

static void check_guard(sync_doctor *doctor)
{
    sql_rows state = {.arena = &doctor->inventory.arena};
    qbr_error error;
    if (status_fetch_catalog(doctor->inventory.session, "wal/guard_state.sql", nullptr, &state,
                             &error) != QBR_OK) {
        sync_report_failure(doctor, "guard", &error);
    } else if (status_get_number(&state, 0, 0) != 1) {
        qb_buffer_printf(&doctor->message,
                         "event trigger qbridge_wal_guard is %s, so DDL such as a publication with "
                         "a column list can make the updates and deletes of a synced table fail",
                         state.count > 0 ? "disabled" : "missing");
        qb_buffer_add_text(&doctor->hint,
                           state.count > 0
                               ? "as a superuser, run: ALTER EVENT TRIGGER qbridge_wal_guard "
                                 "ENABLE ALWAYS;"
                               : "run the sync once with a superuser in --db, or have a superuser "
                                 "run the DO statement that the sync's --dry-run prints");
        sync_report_finding(doctor, "guard", SQL_SEVERITY_WARNING);
    }
    QB_VECTOR_FREE(&state.cells);
}

void sync_check_slots(sync_doctor *doctor)
{
    sync_inventory *inventory = &doctor->inventory;
    sql_rows settings = {.arena = &inventory->arena};
    qbr_error error;
    check_missing_slots(doctor);
    if (inventory->slots.count == 0)
        return;
    if (has_published_slot(inventory))
        check_guard(doctor);
    if (status_fetch_catalog(inventory->session, "status/wal_settings.sql", nullptr, &settings,
                             &error) == QBR_OK) {
        for (size_t i = 0; i < inventory->slots.count; i++)
            check_slot(doctor, &inventory->slots.items[i],
                       status_get_number(&settings, 0, SETTING_MAX_WAL_BYTES));
        check_settings(doctor, &settings);
    } else {
        sync_report_failure(doctor, "slot", &error);
    }
    QB_VECTOR_FREE(&settings.cells);
}

/* A refusal's fix may end by suggesting triggers, which the sync already uses. */
static void add_requirements(sync_doctor *doctor, const sql_rows *refusals)
{
    for (size_t i = 0; i < refusals->count; i++) {
        const char *fix = sql_get_cell(refusals, i, REFUSAL_FIX);
        const char *alternative = strstr(fix, ", or use --capture triggers");
        qb_buffer_printf(&doctor->message, "; %s", sql_get_cell(refusals, i, REFUSAL_TEXT));
        qb_buffer_add(&doctor->hint, fix, alternative ? (size_t)(alternative - fix) : strlen(fix));
        qb_buffer_add_text(&doctor->hint, "; then ");
    }
}

void sync_advise_capture_mode(sync_doctor *doctor, const sync_entry *entry)
{
    sql_session *session = doctor->inventory.session;
    sql_rows rows = {.arena = &doctor->inventory.arena};
    const sql_var *vars = SQL_VARS({"log_name", entry->name}, {"schema", entry->schema});
    qbr_error error;
    qbr_status status = status_fetch_catalog(session, "status/turnover.sql", vars, &rows, &error);
    const int64_t change_count = status_get_number(&rows, 0, 0);
    if (change_count > 0)
        status = status_fetch_catalog(session, "wal/server.sql", vars, &rows, &error);
    if (status != QBR_OK) {
        sync_report_failure(doctor, "capture", &error);
    } else if (change_count > 0) {
        qb_buffer_add_text(&doctor->message, "the triggers of ");
        sync_add_subject(doctor, entry);
        qb_buffer_printf(&doctor->message,
                         " have logged about %" PRId64 " changes, and --capture wal would slow "
                         "writers less",
                         change_count);
        add_requirements(doctor, &rows);
        qb_buffer_add_text(&doctor->hint, "add --capture wal to the sync's command");
        sync_report_finding(doctor, "capture", SQL_SEVERITY_OK);
    }
    QB_VECTOR_FREE(&rows.cells);
}

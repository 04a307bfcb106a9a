/* The state that the checks of sync_doctor.h share, and the text of their findings. */
#ifndef QB_SQL_DOCTOR_SYNC_FINDINGS_H
#define QB_SQL_DOCTOR_SYNC_FINDINGS_H

#include "sql/doctor/sync_options.h"
#include "sql/status/inventory.h"

typedef struct sync_doctor {
    sync_doctor_options options;
    sync_inventory inventory;
    qb_buffer message; /* `message` and `hint` are the next finding. */
    qb_buffer hint;
} sync_doctor;

/* sync_findings.c */

/** Reports `message` and `hint`, and clears both. */
void sync_report_finding(sync_doctor *doctor, const char *check, sql_severity severity);

/** Reports that a check could not be made. */
void sync_report_failure(sync_doctor *doctor, const char *check, const qbr_error *error);

bool sync_is_of_this_node(const sync_doctor *doctor, const sync_entry *entry);

/** Appends the words that identify @p entry to `message`. */
void sync_add_subject(sync_doctor *doctor, const sync_entry *entry);

/** Appends "qbridge" and @p words, with the doctor's --node, to `hint`. */
void sync_add_command(sync_doctor *doctor, const char *words);

/** Appends a space and @p argument, quoted for a shell, to `hint`. */
void sync_add_argument(sync_doctor *doctor, const char *argument);

/** Appends to `hint` the advice to run the sync @p entry, or else the command that removes it. */
void sync_add_resume_hint(sync_doctor *doctor, const sync_entry *entry);

/** Appends the command that uninstalls @p entry and discards its backlog to `hint`. */
void sync_add_removal_command(sync_doctor *doctor, const sync_entry *entry);

/* sync_objects.c */

/** Reports the triggers, logs and publications that have no row in a registry. */
void sync_check_orphans(sync_doctor *doctor);

/** On MariaDB, reports the triggers of @p entry whose definer no longer exists. */
void sync_check_definers(sync_doctor *doctor, const sync_entry *entry);

/* sync_slots.c */

/** Checks each replication slot, and the server's settings for slots. */
void sync_check_slots(sync_doctor *doctor);

/** Says whether the trigger sync @p entry would be better served by --capture wal. */
void sync_advise_capture_mode(sync_doctor *doctor, const sync_entry *entry);

#endif

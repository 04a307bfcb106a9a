/* Read-only diagnostics of the syncs that are installed in a database. */
#ifndef QB_SQL_DOCTOR_SYNC_DOCTOR_H
#define QB_SQL_DOCTOR_SYNC_DOCTOR_H

#include "sql/doctor/sync_options.h"

/** Reports nothing if the database of @p session has no sync, and no object of one. */
void sync_run_diagnostics(sql_session *session, const sync_doctor_options *options);

#endif

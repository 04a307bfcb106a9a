#include "store/catalog/jobs.h"

#include "store/engine/transaction.h"

static qbr_status write_status_update(store_db *db, void *context, qbr_error *error)
{
    const qb_job *job = context;
    sqlite3_stmt *upsert =
        DB_QUERY(db,
                 "INSERT INTO job VALUES (?4, ?1, ?2, ?3, ?5) ON CONFLICT DO UPDATE SET"
                 " covered_to = iif(?1, ?1, covered_to), succeeded_at = iif(?2, ?2, succeeded_at),"
                 " failed_at = iif(?3, ?3, failed_at), failure = iif(?3, ?5, failure)",
                 job->covered_to, job->succeeded_at, job->failed_at);
    db_fetch_int(db, db_bind_text(db, db_bind_text(db, upsert, 4, job->name), 5, job->failure), 0);
    return db_get_status(db, error);
}

qbr_status qb_job_update(qb_store *store, const qb_job *status_update, qbr_error *error)
{
    qb_job copy = *status_update;
    return store_write(store, status_update->covered_to ? STORE_SYNCED : STORE_LAZY,
                       write_status_update, &copy, error);
}

static qbr_status read_job(store_db *db, void *context, qbr_error *error)
{
    qb_job *job = context;
    sqlite3_stmt *statement = db_query(db, "SELECT * FROM job WHERE name = ?1", nullptr, 0);
    for (db_bind_text(db, statement, 1, job->name); db_step(db, statement);) {
        job->covered_to = sqlite3_column_int64(statement, 1);
        job->succeeded_at = sqlite3_column_int64(statement, 2);
        job->failed_at = sqlite3_column_int64(statement, 3);
        DB_COPY_TEXT(job->failure, statement, 4);
    }
    return db_get_status(db, error);
}

qbr_status qb_job_find(qb_store *store, qb_job *job, qbr_error *error)
{
    job->covered_to = job->succeeded_at = job->failed_at = 0;
    job->failure[0] = '\0';
    return store_read(store, read_job, job, error);
}

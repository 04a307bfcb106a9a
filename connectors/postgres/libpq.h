/* The functions of libpq that the driver calls. */
#ifndef QB_POSTGRES_LIBPQ_H
#define QB_POSTGRES_LIBPQ_H

#include "base/library.h"

#include <libpq-fe.h>

/* clang-format off */
#define LIBPQ_FUNCTIONS(X) \
    X(PQbackendPID) X(PQcancel) X(PQclear) X(PQcmdStatus) X(PQcmdTuples) X(PQconnectdbParams) \
    X(PQconninfo) X(PQconninfoFree) X(PQconninfoParse) X(PQconsumeInput) X(PQdb) \
    X(PQenterPipelineMode) X(PQerrorMessage) X(PQexec) X(PQexitPipelineMode) X(PQfinish) \
    X(PQflush) X(PQfmod) X(PQfname) X(PQfreeCancel) X(PQftype) X(PQgetCancel) X(PQgetResult) \
    X(PQgetisnull) X(PQgetlength) X(PQgetvalue) X(PQhost) X(PQisBusy) X(PQnfields) X(PQntuples) \
    X(PQparameterStatus) X(PQpass) X(PQpipelineStatus) X(PQpipelineSync) X(PQport) \
    X(PQputCopyData) X(PQputCopyEnd) X(PQresultErrorField) X(PQresultErrorMessage) \
    X(PQresultStatus) X(PQsendPrepare) X(PQsendQuery) X(PQsendQueryParams) \
    X(PQsendQueryPrepared) X(PQsetClientEncoding) X(PQsetNoticeProcessor) X(PQsetSingleRowMode) \
    X(PQsetnonblocking) X(PQsetNoticeReceiver) X(PQsocket) X(PQstatus) X(PQtransactionStatus) X(PQuser) \
    X(PQfreemem) X(PQgetCopyData) X(PQserverVersion)
/* clang-format on */

typedef struct libpq_table {
    LIBPQ_FUNCTIONS(QB_LIBRARY_MEMBER)
} libpq_table;

/** Empty until libpq_load() has succeeded. */
extern libpq_table libpq;

qbr_status libpq_load(qbr_error *error);

#endif

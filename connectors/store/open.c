#include "store/open.h"

#include "store/log/log.h"
#include "store/queue/history.h"
#include "store/queue/quarantine.h"
#include "store/upgrade.h"

qbr_status qb_store_open(qb_store **out, const char *directory, bool create, qbr_error *error)
{
    const qbr_status status = store_open_database(out, directory, create, error);
    if (status != QBR_OK)
        return status;
    store_log_init(*out);
    (*out)->quarantine = quarantine_add_entry;
    (*out)->free_space = history_discard_oldest;
    store_finish_upgrade(*out);
    return QBR_OK;
}

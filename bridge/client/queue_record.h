/* A queue's state as a record, which the command and the HTTP API both output. */
#ifndef QB_CLIENT_QUEUE_RECORD_H
#define QB_CLIENT_QUEUE_RECORD_H

#include "base/record.h"

#include <qbridge/queue.h>

void record_add_queue(qb_record *record, const qbr_queue_info *queue);

#endif

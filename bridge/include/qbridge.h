/** @file
 * qbridge moves items between SQL tables and transactional queues, so that each item is in exactly
 * one table or queue after any crash. This header includes all the others; start reading at
 * qbridge/node.h.
 *
 * Conventions:
 * - Results come first and the error last. See qbridge/error.h.
 * - Strings are UTF-8, and are copied unless a function says otherwise.
 * - Functions that free or close accept NULL.
 * - A struct of options begins with its size, so that members can be added. Start from its _INIT
 *   macro; zero and NULL mean the default. A struct that you borrow from the library may gain
 *   members at its end.
 * - Durations are in milliseconds, and timestamps are milliseconds since the Unix epoch.
 * - No handle may be used in the child of a fork().
 */
#ifndef QBRIDGE_H
#define QBRIDGE_H

#include <qbridge/address.h>
#include <qbridge/csv.h>
#include <qbridge/damage.h>
#include <qbridge/doctor.h>
#include <qbridge/error.h>
#include <qbridge/history.h>
#include <qbridge/job_state.h>
#include <qbridge/message.h>
#include <qbridge/move.h>
#include <qbridge/node.h>
#include <qbridge/peer.h>
#include <qbridge/processor.h>
#include <qbridge/queue.h>
#include <qbridge/recovery.h>
#include <qbridge/resource.h>
#include <qbridge/server.h>
#include <qbridge/sync.h>
#include <qbridge/topic.h>
#include <qbridge/tx.h>
#include <qbridge/verify.h>
#include <qbridge/watch.h>
#include <qbridge/xa.h>

#endif

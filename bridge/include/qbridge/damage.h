/** @file
 * A message that does not match its checksum is never delivered. A claim moves it to the node's
 * quarantine, a peek skips it, and both log a warning.
 */
#ifndef QBRIDGE_DAMAGE_H
#define QBRIDGE_DAMAGE_H

#include <qbridge/message.h>
#include <qbridge/node.h>

#ifdef __cplusplus
extern "C" {
#endif

/** Returns how many damaged messages this handle has quarantined or skipped. */
QBR_API int64_t qbr_node_count_damaged(const qbr_node *node);

/** Any part of @p message may have been altered. Must not use the node. */
typedef qbr_status qbr_quarantine_fn(void *context, const qbr_message *message, qbr_error *error);

/** Passes @p visit each quarantined message that can still be parsed, with the headers of a dead
 * letter. */
QBR_API qbr_status qbr_node_list_quarantine(qbr_node *node, qbr_quarantine_fn *visit, void *context,
                                            qbr_error *error);

/** Deletes the quarantined messages, except those that qbr_node_salvage() could recover. */
QBR_API qbr_status qbr_node_purge_quarantine(qbr_node *node, int64_t *purged_count,
                                             qbr_error *error);

typedef struct qbr_salvage_report {
    int64_t queued;        /**< Messages in their queues, or held by their transactions. */
    int64_t dead_lettered; /**< Intact messages whose state was lost. They are in dead-xact. */
    int64_t quarantined;
    int64_t
        missing; /**< Messages that the damaged store's queues counted, and that were not found. */
    /** The latest commits are missing, as after damage to the write-ahead log. The counts above do
     * not include their messages. */
    bool has_lost_commits;
} qbr_salvage_report;

/** Copies all that can be read of the node in @p source to @p directory, which must be new or
 * empty. A NULL @p source is the default of qbr_node_open(). The source need not open, and is not
 * changed. The copy is a consistent node that needs qbr_node_adopt(). */
QBR_API qbr_status qbr_node_salvage(const char *source, const char *directory,
                                    qbr_salvage_report *report, qbr_error *error);

#ifdef __cplusplus
}
#endif

#endif

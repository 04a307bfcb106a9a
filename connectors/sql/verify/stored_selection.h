/* The --columns and --where that the source's syncs have stored for a table. */
#ifndef QB_SQL_VERIFY_STORED_SELECTION_H
#define QB_SQL_VERIFY_STORED_SELECTION_H

#include "sql/status/inventory.h"
#include "sql/verify/pair.h"

typedef struct verify_stored_selection {
    qb_index_vector entries; /* In the inventory, of the syncs that have the table. */
    sync_layout layout;      /* Of the first of those, or zeroed. */
    bool has_conflicting_columns;
    bool has_conflicting_conditions;
    /* An option is ignored, since the role that stored it lacks the rights of the table's owner. */
    bool has_ignored_option;
} verify_stored_selection;

/** Fills a zeroed @p out from the syncs of the source table of @p pair to @p queue, or to any queue
 * if that is nullptr. The caller frees `out->entries`. */
qbr_status verify_find_selection(const sync_inventory *inventory, const char *queue,
                                 verify_pair *pair, verify_stored_selection *out, qbr_error *error);

/** Fails if the stored condition of @p selection could run code that another role has chosen. */
qbr_status verify_check_stored_condition(const sync_inventory *inventory,
                                         const verify_stored_selection *selection,
                                         qbr_error *error);

#endif

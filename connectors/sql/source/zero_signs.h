/* The sign of a zero in the images of a SQLite log.
 *
 * A column without an affinity can store -0.0, which only SQLite's math functions distinguish from
 * 0.0. A writer's library may lack them, so a trigger cannot format that sign. The trigger copies
 * each such zero to a column of the log instead, and the claim appends the indexes of the negative
 * ones to the image: see capture/literal_list.h. */
#ifndef QB_SQL_SOURCE_ZERO_SIGNS_H
#define QB_SQL_SOURCE_ZERO_SIGNS_H

#include "sql/core/table.h"

/* The names of those columns are one of these prefixes and the index of a table's column. */
#define SQL_OLD_ZERO_PREFIX "qbridge_old_"
#define SQL_NEW_ZERO_PREFIX "qbridge_new_"

enum {
    /* A log has at most 2000 columns, and an expression a depth of at most 1000. */
    SQL_ZERO_INDEX_LIMIT = 900
};

/** Removes those columns from the description @p log, and makes its images depend on them. */
qbr_status sql_fold_zero_columns(sql_table *log, qbr_error *error);

#endif

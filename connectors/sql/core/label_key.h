/* Whether the text of a MariaDB ENUM or SET identifies its value, as that of a key must. */
#ifndef QB_SQL_CORE_LABEL_KEY_H
#define QB_SQL_CORE_LABEL_KEY_H

#include "sql/core/table.h"

/** Fails if two rows of @p table can have distinct keys with the same text, such as an ENUM's empty
 * label and its invalid value 0. */
qbr_status sql_check_label_keys(const sql_table *table, qbr_error *error);

/** Clears the `collation` of each ENUM or SET in the key whose labels all differ under that
 * collation. Only exact labels are written, so such a column cannot merge two keys. */
qbr_status sql_clear_label_collations(sql_session *session, sql_table *table, qbr_error *error);

#endif

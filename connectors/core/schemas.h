#ifndef QB_CORE_SCHEMAS_H
#define QB_CORE_SCHEMAS_H

/** Returns the text of a file under schemas/, such as "store/tables.sql", or nullptr. The build
 * embeds them all. */
const char *qb_schema_get(const char *path);

#endif

/* Reading small files. */
#ifndef QB_BASE_FILE_H
#define QB_BASE_FILE_H

#include <stddef.h>

/** Reads up to @p size bytes from the start of the file @p path, and sets @p size to the number
 * read. Returns 0 or an errno value, which is ENOMEM if @p bytes is nullptr. */
int qb_file_read(const char *path, char *bytes, size_t *size);

#endif

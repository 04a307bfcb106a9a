#include "base/file.h"

#include <errno.h>
#include <stdio.h>

int qb_file_read(const char *path, char *bytes, size_t *size)
{
    if (!bytes)
        return ENOMEM;
    FILE *file = fopen(path, "re");
    if (!file)
        return errno;
    *size = fread(bytes, 1, *size, file);
    const int error_code = ferror(file) ? errno : 0;
    (void)fclose(file);
    return error_code;
}

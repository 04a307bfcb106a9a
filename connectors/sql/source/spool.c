#include "sql/source/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static qbr_status fail_file(qbr_error *error)
{
    (void)qb_fail(error, QBR_FAILED, "cannot store the list of rows in a temporary file: %s",
                  strerror(errno));
    qb_error_set_hint(error, "set TMPDIR to a directory with free space");
    return QBR_FAILED;
}

static int open_unlinked_file(void)
{
    char path[4096];
    const char *directory = secure_getenv("TMPDIR");
    snprintf(path, sizeof path, "%s/qbridge-XXXXXX",
             directory && *directory ? directory : P_tmpdir);
    const int fd = mkostemp(path, O_CLOEXEC);
    if (fd >= 0)
        unlink(path);
    return fd;
}

qbr_status sql_spool_start(sql_spool *spool, bool in_memory, qbr_error *error)
{
    sql_spool_free(spool);
    const int fd = in_memory ? memfd_create("qbridge", MFD_CLOEXEC) : open_unlinked_file();
    if (fd < 0)
        return fail_file(error);
    if ((spool->file = fdopen(fd, "w+")) != nullptr)
        return QBR_OK;
    close(fd);
    return qb_fail_memory(error);
}

bool sql_spool_add(void *spool, const qb_span *cells, size_t count)
{
    sql_spool *self = spool;
    for (size_t i = 0; i < count; i++) {
        const uint32_t size = (uint32_t)cells[i].size;
        (void)fwrite(&size, sizeof size, 1, self->file);
        if (size > 0)
            (void)fwrite(cells[i].data, 1, size, self->file);
        self->size += (int64_t)(sizeof size + size);
    }
    self->rows++;
    return true; /* The stream's error flag persists, and sql_spool_read() reports the error. */
}

qbr_status sql_spool_read(sql_spool *spool, int64_t *offset, qb_span *cells, size_t *count,
                          qb_arena *arena, qbr_error *error)
{
    size_t read_count = 0;
    if (fseeko(spool->file, *offset, SEEK_SET) != 0 || ferror(spool->file))
        return fail_file(error);
    for (; read_count < *count && *offset < spool->size; read_count++) {
        uint32_t size = 0;
        if (fread(&size, sizeof size, 1, spool->file) != 1)
            return fail_file(error);
        char *bytes = qb_arena_alloc(arena, size);
        if (!bytes)
            return qb_fail_memory(error);
        if (fread(bytes, 1, size, spool->file) != size)
            return fail_file(error);
        cells[read_count] = (qb_span){bytes, size};
        *offset += (int64_t)(sizeof size + size);
    }
    *count = read_count;
    return QBR_OK;
}

void sql_spool_unread(int64_t *offset, const qb_span *cells, size_t count)
{
    for (size_t i = 0; i < count; i++)
        *offset -= (int64_t)(sizeof(uint32_t) + cells[i].size);
}

void sql_spool_free(sql_spool *spool)
{
    if (spool->file)
        (void)fclose(spool->file);
    *spool = (sql_spool){0};
}

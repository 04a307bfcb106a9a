#include "base/library.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

static qbr_status load_symbols(qb_library *library, qbr_error *error)
{
    void *handle = dlopen(library->file, RTLD_LAZY);
    void *function = handle;
    for (size_t i = 0; function && library->names[i]; i++) {
        function = dlsym(handle, library->names[i]);
        memcpy((char *)library->table + i * sizeof function, &function, sizeof function);
    }
    if (!function)
        return qb_fail(error, QBR_FAILED, "library %s is missing or too old: %s", library->file,
                       dlerror());
    if (library->init)
        library->init();
    library->loaded = true;
    return QBR_OK;
}

qbr_status qb_library_load(qb_library *library, qbr_error *error)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    if (library->loaded)
        return QBR_OK;
    pthread_mutex_lock(&mutex);
    const qbr_status status = library->loaded ? QBR_OK : load_symbols(library, error);
    pthread_mutex_unlock(&mutex);
    return status;
}

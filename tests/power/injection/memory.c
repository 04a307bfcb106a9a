/* Injects allocation failures: "memory" fails one allocation by qbridge, "famine" fails that
 * allocation and all later ones, and "sqlite" fails one allocation by SQLite. */
#include "power/injection/fault_injection.h"

#include <errno.h>
#include <sqlite3.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typeof(malloc) WRAPPER(malloc), ORIGINAL(malloc);
typeof(calloc) WRAPPER(calloc), ORIGINAL(calloc);
typeof(realloc) WRAPPER(realloc), ORIGINAL(realloc);
typeof(strdup) WRAPPER(strdup), ORIGINAL(strdup);
typeof(strndup) WRAPPER(strndup), ORIGINAL(strndup);
typeof(vasprintf) WRAPPER(vasprintf), ORIGINAL(vasprintf);
typeof(asprintf) WRAPPER(asprintf);

static bool exiting;

/* The coverage runtime allocates after this destructor, and does not check the result. */
[[gnu::destructor]] static void disable_allocation_faults(void)
{
    exiting = true;
}

static bool should_fail_allocation(void)
{
    if (exiting || (!fault_should_inject("memory") && !fault_should_inject_persistent("famine")))
        return false;
    errno = ENOMEM;
    return true;
}

void *WRAPPER(malloc)(size_t size)
{
    return should_fail_allocation() ? nullptr : ORIGINAL(malloc)(size);
}

void *WRAPPER(calloc)(size_t count, size_t size)
{
    return should_fail_allocation() ? nullptr : ORIGINAL(calloc)(count, size);
}

void *WRAPPER(realloc)(void *old, size_t size)
{
    return should_fail_allocation() ? nullptr : ORIGINAL(realloc)(old, size);
}

char *WRAPPER(strdup)(const char *text)
{
    return should_fail_allocation() ? nullptr : ORIGINAL(strdup)(text);
}

char *WRAPPER(strndup)(const char *text, size_t size)
{
    return should_fail_allocation() ? nullptr : ORIGINAL(strndup)(text, size);
}

int WRAPPER(vasprintf)(char **out, const char *format, va_list arguments)
{
    return should_fail_allocation() ? -1 : ORIGINAL(vasprintf)(out, format, arguments);
}

int WRAPPER(asprintf)(char **out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const int size = WRAPPER(vasprintf)(out, format, arguments);
    va_end(arguments);
    return size;
}

static sqlite3_mem_methods default_methods;

static void *allocate_for_sqlite(int size)
{
    return fault_should_inject("sqlite") ? nullptr : default_methods.xMalloc(size);
}

static void *reallocate_for_sqlite(void *old, int size)
{
    return fault_should_inject("sqlite") ? nullptr : default_methods.xRealloc(old, size);
}

[[gnu::constructor]] static void replace_sqlite_allocator(void)
{
    sqlite3_config(SQLITE_CONFIG_GETMALLOC, &default_methods);
    sqlite3_mem_methods methods = default_methods;
    methods.xMalloc = allocate_for_sqlite;
    methods.xRealloc = reallocate_for_sqlite;
    if (sqlite3_config(SQLITE_CONFIG_MALLOC, &methods) != SQLITE_OK)
        abort();
}

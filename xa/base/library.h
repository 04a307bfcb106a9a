/* A shared library that is loaded on first use. Network client libraries have dozens of
 * dependencies, and loading those takes longer than a durable send. */
#ifndef QB_BASE_LIBRARY_H
#define QB_BASE_LIBRARY_H

#include "base/error.h"

/** X macros for a function list, "X(first) X(second)". They expand to the members of the function
 * table, and to the function names. */
#define QB_LIBRARY_MEMBER(function)                                                                \
    typeof(function) *function; /* NOLINT(bugprone-macro-parentheses) */
#define QB_LIBRARY_NAME(function) #function,

typedef struct qb_library {
    const char *file;
    const char *const *names; /* Terminated by nullptr. */
    void *table;              /* One function pointer for each of `names`. */
    void (*init)(void);       /* Optional: runs once, after the library is loaded. */
    _Atomic bool loaded;
} qb_library;

/** Loads @p library and fills its `table`, unless already loaded. Thread-safe. */
qbr_status qb_library_load(qb_library *library, qbr_error *error);

#endif

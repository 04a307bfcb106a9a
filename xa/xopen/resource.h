/* Adapts a resource manager with an X/Open switch to an XA_PREPARES participant. */
#ifndef QB_XOPEN_RESOURCE_H
#define QB_XOPEN_RESOURCE_H

#include "tm/resource.h"

/** A resource manager's address and identity are this prefix followed by its name. */
#define XOPEN_PREFIX "xopen:"

enum {
    XOPEN_INFO_SIZE = 256
};

typedef struct xopen_manager {
    const struct xa_switch_t *xa_switch;
    int rmid;
    void (*warn)(void *context, const char *line);
    void *context;
    char address[XOPEN_INFO_SIZE];
    char open_info[XOPEN_INFO_SIZE]; /* May hold a password. */
    char close_info[XOPEN_INFO_SIZE];
} xopen_manager;

/** Creates a resource for the calling thread. Set @p is_open if the thread has already opened
 * @p manager: the resource then calls neither xa_open() nor xa_close(). */
qbr_status xopen_connect(xa_resource **out, const xopen_manager *manager, bool is_open,
                         qbr_error *error);

#endif

/* The names of runs, transactions and branches (invariant 3). */
#ifndef QB_TM_ID_H
#define QB_TM_ID_H

#include "base/span.h"
#include "base/vector.h"

enum {
    XA_NODE_SIZE = 33, /* 32 hex digits and a NUL */
    XA_NAME_SIZE = 80
};

typedef struct xa_id {
    char node[XA_NODE_SIZE];
    uint64_t run;    /* Random, below 2^61. */
    uint64_t number; /* From 1, within the run. */
    unsigned branch; /* From 0, within the transaction. */
} xa_id;

typedef QB_VECTOR(xa_id) xa_id_vector;

/** How much of an id to format. A transaction's name fits the 64 bytes of an XA gtrid. */
typedef enum xa_scope {
    XA_RUN,
    XA_TRANSACTION,
    XA_BRANCH
} xa_scope;

/** Only lower-case letters, digits and dots, and so safe inside an SQL literal. */
typedef struct xa_name {
    char text[XA_NAME_SIZE];
} xa_name;

xa_name xa_id_format(const xa_id *id, xa_scope scope);

bool xa_is_node_id(qb_span text);

/** Parses exactly the text that xa_id_format() writes for @p scope. Returns false for any other
 * text, which is not a qbridge id. */
bool xa_id_parse(xa_id *out, qb_span text, xa_scope scope);

#endif

/* The names of branches, which a database lists along with those of other software. */
#include "fuzz/fuzz.h"
#include "tm/id.h"

static bool are_ids_equal(const xa_id *a, const xa_id *b)
{
    return strcmp(a->node, b->node) == 0 && a->run == b->run && a->number == b->number &&
           a->branch == b->branch;
}

void fuzz_branch_id(qb_span input)
{
    int scope_count = 0;
    for (xa_scope scope = XA_RUN; scope <= XA_BRANCH; scope++) {
        xa_id id;
        xa_id reparsed;
        if (!xa_id_parse(&id, input, scope))
            continue;
        scope_count++;
        const xa_name name = xa_id_format(&id, scope);
        require(qb_span_equal_text(input, name.text));
        require(strspn(name.text, "q0123456789abcdef.") == input.size);
        require(xa_is_node_id(qb_span_from_text(id.node)) && id.run >> 61 == 0);
        require(strlen(xa_id_format(&id, XA_TRANSACTION).text) <= 64);
        const xa_name branch_name = xa_id_format(&id, XA_BRANCH);
        require(xa_id_parse(&reparsed, qb_span_from_text(branch_name.text), XA_BRANCH) &&
                are_ids_equal(&id, &reparsed));
    }
    require(scope_count <= 1);
}

/* The public view of the registry. */
#include "node/registry.h"

#include <qbridge/address.h>

void qbr_broker_list(qbr_broker_fn *visit, void *context)
{
    const qb_connector *connector = nullptr;
    for (size_t index = 0; (connector = registry_get_connector(index)) != nullptr; index++)
        visit(context, &(qbr_broker_info){.product = connector->product,
                                          .schemes = connector->schemes,
                                          .address_example = connector->address_example,
                                          .password_variable = connector->password_variable});
}

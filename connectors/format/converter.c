#include "format/converter.h"

void qb_converter_free(qb_converter *converter)
{
    qb_buffer_free(&converter->decoded);
    qb_buffer_free(&converter->adjusted);
}

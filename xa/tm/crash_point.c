#include "tm/crash_point.h"

void xa_mark_crash_point(const char *name)
{
    (void)name;
}

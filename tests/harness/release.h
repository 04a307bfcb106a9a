/* The nodes in tests/fixtures. */
#ifndef TESTS_RELEASE_H
#define TESTS_RELEASE_H

#include "harness/harness.h"

/** Makes the extracted node in @p directory look as if the release had created the node there. */
void relocate_node(const char *directory);

#endif

/* Selects and lists the cmocka cases of a test program.
 *
 * usage: PROGRAM [PATTERN]    runs the cases that match PATTERN, or else $TEST_FILTER, or else all
 *        PROGRAM --list       prints the names of the cases that match $TEST_FILTER, for CTest
 *        PROGRAM --list-variants    likewise, or the third that $TEST_SAMPLE_VARIANTS chooses
 *
 * A pattern may contain * and ?. The program fails if PATTERN matches no case. */
#ifndef TESTS_CASES_H
#define TESTS_CASES_H

#include <stddef.h>

/** Replaces the program's first argument as the PATTERN or "--list". @p argument may be NULL. */
void select_cases(const char *argument);

/** The index of the only selected case within its group, or 0 if several are selected. */
size_t get_selected_case_index(void);

/** Whether a case of this program has failed. */
bool has_failed_case(void);

#endif

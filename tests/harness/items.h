/* Numbered items, and the check that each exists exactly once.
 *
 * They start in table "src", and are meant to go through queue "q" to table "dst", which has no key
 * that could hide a duplicate. */
#ifndef TESTS_ITEMS_H
#define TESTS_ITEMS_H

#include "harness/database.h"

#define OFFER "offer --db \"$DB\" --table src --all --to q"
#define TAKE "take --from q --db \"$DB\" --table dst"

void create_tables(void);

/** Empties both tables, and puts items 1 to @p count in "src". */
void fill_source(int count);

/** Asserts that each of items 1 to @p count occurs exactly once across the tables, "q" and
 * "dead-xact", and that the items in "q" are in ascending order unless @p any_order. */
void expect_each_once(int count, bool any_order);

#endif

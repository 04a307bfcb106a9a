/* Headless Chromium, driven through the pipes of its DevTools protocol. */
#ifndef QB_CONSOLE_BROWSER_H
#define QB_CONSOLE_BROWSER_H

#include "harness/harness.h"

void browser_start(void);
void browser_stop(void);

/** Calls a method on the page, with a JSON object of parameters. Returns its result as JSON. */
const char *browser_call(const char *method, const char *parameters);

/** The value of a JavaScript expression, as text. */
const char *browser_evaluate(const char *expression);

/** Waits until a JavaScript expression is true, and fails the test after 30 seconds. */
void browser_wait_until(const char *expression);

/** Presses Tab or Enter. */
void browser_press_key(const char *key);
void browser_type_text(const char *input);

/** Presses Tab until the focus is on an element that matches a CSS @p selector. */
void browser_tab_to(const char *selector);

void browser_resize(int width, int height);

/** Saves a PNG in the directory $SCREENSHOTS, if that is set. */
void browser_save_screenshot(const char *name);

#endif

#include "console/browser.h"

#include "base/wait.h"
#include "format/binary.h"
#include "format/json.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static pid_t browser_pid;
static int request_fd = -1;
static int reply_fd = -1;
static const char *session_id;
static qb_buffer reply_buffer;

/* Returns member @p name of the JSON @p object: the decoded text of a string, or else the value's
 * JSON. Returns nullptr if there is no such member. */
static const char *get_json_member(const char *object, const char *name)
{
    qb_field_vector fields = {0};
    qb_arena arena = {0};
    qbr_error error;
    const char *found = nullptr;
    assert_int_equal(
        qb_json_read(qb_span_from_text(object), QB_JSON_OBJECT, &fields, &arena, &error), QBR_OK);
    for (size_t i = 0; i < fields.count; i++) {
        const qb_field *field = &fields.items[i];
        if (qb_span_equal_text(field->name, name))
            found = format_string("%.*s", (int)field->text.size, field->text.data);
    }
    QB_VECTOR_FREE(&fields);
    qb_arena_free(&arena);
    return found;
}

static const char *quote_json(const char *input)
{
    qb_buffer json = {0};
    qb_json_add_text(&json, qb_span_from_text(input));
    const char *quoted_input = format_string("%s", qb_buffer_get_text(&json));
    qb_buffer_free(&json);
    return quoted_input;
}

static const char *read_reply(void)
{
    while (!qb_span_contains(qb_buffer_get_span(&reply_buffer), '\0')) {
        if (poll(&(struct pollfd){.fd = reply_fd, .events = POLLIN}, 1, 60000) != 1)
            fail_msg("the browser does not answer: %s", capture_output("cat browser.log"));
        const ssize_t size = read(reply_fd, qb_buffer_reserve(&reply_buffer, 1 << 16), 1 << 16);
        assert_true(size > 0);
        reply_buffer.size += (size_t)size;
    }
    const char *reply = format_string("%s", reply_buffer.data);
    memmove(reply_buffer.data, reply_buffer.data + strlen(reply) + 1,
            reply_buffer.size -= strlen(reply) + 1);
    return reply;
}

const char *browser_call(const char *method, const char *parameters)
{
    static int request_count;
    const char *id = format_string("%d", ++request_count);
    dprintf(request_fd, "{\"id\":%s,%s\"method\":\"%s\",\"params\":%s}%c", id,
            session_id ? format_string("\"sessionId\":\"%s\",", session_id) : "", method,
            parameters, 0);
    for (;;) {
        const char *reply = read_reply();
        if (!qb_span_equal_text(qb_span_from_text(get_json_member(reply, "id")), id))
            continue;
        if (!get_json_member(reply, "result"))
            fail_msg("%s: %s", method, reply);
        return get_json_member(reply, "result");
    }
}

void browser_start(void)
{
    expect_ok("command -v chromium-headless-shell && mkfifo requests replies");
    request_fd = open("requests", O_RDWR | O_CLOEXEC);
    reply_fd = open("replies", O_RDWR | O_CLOEXEC);
    /* Chromium's sandbox needs privileges that a container may lack. The browser can reach only
     * loopback. */
    browser_pid =
        start_shell("HOME=$PWD exec chromium-headless-shell --no-sandbox --disable-gpu "
                    "--disable-dev-shm-usage --hide-scrollbars --user-data-dir=profile "
                    "--disable-background-networking --no-proxy-server '--host-resolver-rules=MAP "
                    "* ~NOTFOUND, EXCLUDE 127.0.0.1' "
                    "--remote-debugging-pipe 3<requests 4>replies &>browser.log");
    session_id = nullptr;
    const char *target = get_json_member(
        browser_call("Target.createTarget", "{\"url\":\"about:blank\"}"), "targetId");
    session_id = get_json_member(
        browser_call("Target.attachToTarget",
                     format_string("{\"targetId\":\"%s\",\"flatten\":true}", target)),
        "sessionId");
    browser_call("Emulation.setFocusEmulationEnabled", "{\"enabled\":true}");
}

void browser_stop(void)
{
    kill(-browser_pid, SIGKILL);
    wait_for_exit(browser_pid);
    close(request_fd);
    close(reply_fd);
    qb_buffer_free(&reply_buffer);
}

const char *browser_evaluate(const char *expression)
{
    const char *result = browser_call(
        "Runtime.evaluate",
        format_string("{\"expression\":%s}", quote_json(format_string("String(%s)", expression))));
    return get_json_member(result, "exceptionDetails")
               ? result
               : get_json_member(get_json_member(result, "result"), "value");
}

void browser_wait_until(const char *expression)
{
    const char *condition = format_string("Boolean(%s)", expression);
    for (const int64_t deadline = qb_monotonic_ms() + scale_timeout(30000);
         strcmp(browser_evaluate(condition), "true") != 0; qb_sleep(50, nullptr))
        if (qb_monotonic_ms() > deadline)
            fail_msg("never true: %s\n%s", expression, browser_evaluate("document.body.innerText"));
}

void browser_press_key(const char *key)
{
    const bool enter = strcmp(key, "Enter") == 0;
    for (int up = 0; up < 2; up++)
        browser_call(
            "Input.dispatchKeyEvent",
            format_string(
                "{\"type\":\"%s\",\"key\":\"%s\",\"windowsVirtualKeyCode\":%d,\"text\":\"%s\"}",
                up ? "keyUp" : "keyDown", key, enter ? 13 : 9, enter && !up ? "\\r" : ""));
}

void browser_type_text(const char *input)
{
    browser_call("Input.insertText", format_string("{\"text\":%s}", quote_json(input)));
}

void browser_tab_to(const char *selector)
{
    for (int press_count = 0;
         strcmp(browser_evaluate(
                    format_string("document.activeElement.matches(%s)", quote_json(selector))),
                "true") != 0;
         press_count++) {
        if (press_count == 50)
            fail_msg("the keyboard cannot reach %s", selector);
        browser_press_key("Tab");
    }
}

void browser_resize(int width, int height)
{
    browser_call(
        "Emulation.setDeviceMetricsOverride",
        format_string("{\"width\":%d,\"height\":%d,\"deviceScaleFactor\":1,\"mobile\":false}",
                      width, height));
}

void browser_save_screenshot(const char *name)
{
    qb_buffer image = {0};
    if (!getenv("SCREENSHOTS"))
        return;
    assert_true(qb_base64_decode(
        &image,
        qb_span_from_text(get_json_member(browser_call("Page.captureScreenshot", "{}"), "data"))));
    FILE *file = fopen(format_string("%s/%s.png", getenv("SCREENSHOTS"), name), "we");
    assert_true(file && fwrite(image.data, 1, image.size, file) == image.size && fclose(file) == 0);
    qb_buffer_free(&image);
}

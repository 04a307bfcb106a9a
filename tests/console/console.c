/* Tests the console in a browser, using only the keyboard. If $SCREENSHOTS is set, first generates
 * a minute of traffic. */
#include "console/browser.h"
#include "harness/peers.h"

#include <stdlib.h>

#define MARKUP "<img src=x onerror=window.hacked=1><b>bold</b>"
#define PAGE_CONTAINS(substring) "document.body.innerText.includes('" substring "')"
#define DEPTH(queue)                                                                               \
    "[...document.querySelectorAll('#queues tr')].find(row => row.cells[0].innerText === '" queue  \
    "').cells[1].innerText"

/* Sets up a node with a healthy job, a failing job, an offline peer, and dead letters. */
static void populate_peer_node(void)
{
    expect_ok(RELEASE_ON_PEER "queue create offered");
    expect_ok(RELEASE_ON_PEER "queue create orders");
    expect_ok(RELEASE_ON_PEER "node init --name london");
    expect_ok(RELEASE_ON_PEER "token create operator --allow admin >admin.token");
    expect_ok(RELEASE_ON_PEER "peer add tokyo http://127.0.0.1:%d --token-file east.token",
              find_free_port());
    expect_ok("seq 40 | " RELEASE_ON_PEER "send tokyo/offered --lines");
    expect_ok("sqlite3 east/shop.db 'CREATE TABLE orders (id integer)' && printf '%%s\\n' '[take "
              "orders]' 'from = orders' 'db = sqlite:shop.db' 'table = orders' "
              "'[offer nightly]' 'db = sqlite:shop.db' 'table = orders' 'where = wanted' 'to = "
              "offered' 'every = 24h' >east/qbridge.ini");
    expect_exit(5, RELEASE_ON_PEER "send q '" MARKUP "' --subject '<i>toys</i>' && " RELEASE_ON_PEER
                                   "send q '{\"description\": \"Tin robot\"}' && " RELEASE_ON_PEER
                                   "process q -- sh -c 'exit 65'");
    start_peer_server();
    if (getenv("SCREENSHOTS"))
        expect_exit(KILLED, "generate-console-traffic; FAULT_AT=prepared:1 qbridge-faulty move "
                            "--from east/offered --to q --limit 5");
}

static void sign_in(const char *token)
{
    browser_wait_until("document.activeElement.id === 'token'");
    browser_type_text(token);
    browser_press_key("Enter");
}

static void follow_link(const char *link)
{
    browser_tab_to(format_string("a[href='%s']", link));
    browser_press_key("Enter");
}

static void expect_fits_narrow_viewport(const char *name)
{
    browser_save_screenshot(name);
    browser_resize(360, 1500);
    assert_string_equal(browser_evaluate("document.documentElement.scrollWidth"), "360");
    browser_save_screenshot(format_string("%s-narrow", name));
    browser_resize(1200, 1020);
}

TEST(an_operator_monitors_the_queues_and_requeues_a_dead_letter)
{
    populate_peer_node();
    browser_start();
    browser_resize(1200, 1020);
    browser_call("Page.navigate",
                 format_string("{\"url\":\"http://127.0.0.1:%d/\"}", get_peer_port()));
    sign_in("qbt_wrong");
    browser_wait_until(PAGE_CONTAINS("has been revoked"));
    expect_fits_narrow_viewport("sign-in");
    sign_in(capture_output("cat east.token"));
    browser_wait_until(PAGE_CONTAINS("may not monitor"));
    sign_in(capture_output("cat admin.token"));

    browser_wait_until(DEPTH("q") " === '0' && " PAGE_CONTAINS(
        "job nightly is stalled") " && " PAGE_CONTAINS("cannot reach peer"));
    expect_ok("seq 1234 | " RELEASE_ON_PEER "send q --lines --priority 0");
    browser_wait_until(DEPTH("q") " === '1,234' && document.querySelector('#queues polyline.in')");
    browser_wait_until("document.querySelector('#peers td.number').innerText === '40'");
    if (getenv("SCREENSHOTS"))
        browser_wait_until(PAGE_CONTAINS("tx resolve"));
    expect_fits_narrow_viewport("overview");

    follow_link("#dead");
    browser_wait_until(PAGE_CONTAINS("exited with status 65") " && " PAGE_CONTAINS(MARKUP));
    expect_fits_narrow_viewport("dead-letters");
    browser_tab_to("article button");
    browser_press_key("Enter");
    browser_wait_until(PAGE_CONTAINS(
        "Requeued 1.") " && document.querySelectorAll('#letters article').length === 1");
    assert_int_equal(get_peer_queue_depth("dead-xact"), 1);

    follow_link("#overview");
    browser_wait_until(DEPTH("q") " === '1,235' && !document.getElementById('overview').hidden");
    follow_link("#messages/q");
    browser_wait_until("document.querySelector('#found pre').innerText === '" MARKUP
                       "' && " PAGE_CONTAINS("<i>toys</i>"));
    expect_fits_narrow_viewport("messages");
    assert_string_equal(browser_evaluate("window.hacked || document.querySelector('img, b, i')"),
                        "null");
    assert_string_equal(
        browser_evaluate("performance.getEntries().filter(entry => entry.name.includes('//') && "
                         "!entry.name.startsWith(origin)).length"),
        "0");

    stop_peer_server();
    follow_link("#overview");
    browser_wait_until(PAGE_CONTAINS("does not respond"));
    browser_tab_to("#sign-out");
    browser_press_key("Enter");
    browser_wait_until("sessionStorage.length === 0 && !" PAGE_CONTAINS("offered"));
    browser_stop();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(an_operator_monitors_the_queues_and_requeues_a_dead_letter,
                               setup_offline_peer),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

#include <stdio.h>

#include "cli/output.h"

static void print_check(void *context, const qbr_check *check)
{
    static const char *const severity_names[] = {
        [QBR_CHECK_OK] = "ok", [QBR_CHECK_WARNING] = "warning", [QBR_CHECK_PROBLEM] = "problem"};
    if (!cli_has_option(context, OPT_JSON)) {
        printf("%-9s%-12s%s\n", severity_names[check->verdict], check->name, check->message);
        if (*check->hint)
            printf("%21shint: %s\n", "", check->hint);
        return;
    }
    qb_record record = record_start(context);
    record_add_text(&record, "check", check->name);
    record_add_text(&record, "verdict", severity_names[check->verdict]);
    record_add_text(&record, "message", check->message);
    record_add_text(&record, "hint", *check->hint ? check->hint : nullptr);
    record_print(&record);
}

qbr_status cli_handle_doctor(cli_context *cli, qbr_error *error)
{
    const qbr_doctor_options options = {sizeof options,
                                        cli_get_text(cli, OPT_NODE),
                                        cli_get_text(cli, OPT_DB),
                                        cli_get_text(cli, OPT_TABLE),
                                        print_check,
                                        cli};
    return qbr_doctor(&options, error);
}

#!/bin/bash
# Sourced by the scripts of the database servers.

# create_data_directory DIR COMMAND: runs COMMAND, which initializes DIR. If $SERVER_TEMPLATE is set,
# the first call saves a copy of DIR at that path, and later calls restore that copy instead.
create_data_directory() {
    if [[ -z ${SERVER_TEMPLATE-} ]]; then
        "$2"
        return
    fi
    {
        flock 9
        if [[ -d $SERVER_TEMPLATE ]]; then
            cp -a --sparse=always "$SERVER_TEMPLATE" "$1"
        else
            "$2"
            cp -aT --sparse=always "$1" "$SERVER_TEMPLATE.partial"
            mv "$SERVER_TEMPLATE.partial" "$SERVER_TEMPLATE"
        fi
    } 9>"$SERVER_TEMPLATE.lock"
}

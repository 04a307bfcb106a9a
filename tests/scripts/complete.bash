#!/bin/bash
# Prints the completions of the last word of each qbridge command line.
# usage: complete.bash COMPLETION_SCRIPT LINE...
# shellcheck source=/dev/null
source "$1"
for line in "${@:2}"; do
    read -ra COMP_WORDS <<<"qbridge $line"
    COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
    _qbridge
    echo "${COMPREPLY[*]}"
done

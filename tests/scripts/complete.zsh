#!/bin/zsh -f
# Types the start of each qbridge command line into an interactive zsh, presses Tab, and prints the line.
# usage: complete.zsh DIRECTORY_OF_COMPLETIONS LINE...
zmodload zsh/zpty
zpty shell TERM=dumb zsh -fi
zpty -w shell "fpath=(${1:A} \$fpath); autoload compinit; compinit -uD"
zpty -w shell 'show() { print -r -- "<""<${BUFFER% }>>"; BUFFER= }; zle -N show; bindkey "^X" show'
zpty -w shell 'print RE""ADY'
zpty -r -m shell output '*READY*'
for line in "${@:2}"; do
    zpty -w -n shell "qbridge $line"$'\t\C-x'
    zpty -r -m shell output '*<<*>>*'
    print -r -- "${${output##*<<}%%>>*}"
done
zpty -d shell

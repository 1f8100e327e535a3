# Completion for bash. tutti itself says what may come next, from its table of options.

_tutti() {
    local current words=() word
    # bash splits words at '=' and ':', which tutti does not.
    read -ra words <<<"${COMP_LINE:0:COMP_POINT}"
    [[ ${COMP_LINE:COMP_POINT-1:1} != [[:blank:]] ]] || words+=('')
    current=${words[-1]##*[=:]}
    COMPREPLY=()
    while IFS= read -r word; do
        case $word in
        '<files>') compopt -o default ;;
        '<directories>') compopt -o dirnames ;;
        '<hosts>') mapfile -t COMPREPLY < <(compgen -A hostname -- "$current") ;;
        '<commands>')
            compopt -o default
            [[ $current == */* ]] || mapfile -t COMPREPLY < <(compgen -c -- "$current")
            ;;
        *) [[ ${words[-1]} == *: ]] || COMPREPLY+=("$word") ;;
        esac
    done < <("${words[0]/#\~/$HOME}" --complete "${words[@]}" 2>/dev/null)
}

complete -F _tutti tutti

# What the pages and the sources refer to must exist.

load harness

# anchors FILE: of its headings, as GitHub makes them.
anchors() { sed -n 's/^#\+ //p' "$1" | tr '[:upper:] ' '[:lower:]-' | tr -cd 'a-z0-9_\n-'; }

@test "every link and anchor in the docs resolves" {
    local page link file count=0
    while read -r page; do
        while read -r link; do
            file=${link%%#*}
            file=${page%/*}/${file:-${page##*/}}
            [[ -e $file ]] || fail "$page: no file for $link"
            [[ $link != *#* ]] || grep -qxF -- "${link#*#}" <(anchors "$file") || fail "$page: no heading for $link"
            count=$((count + 1))
        done < <(grep -oP '\]\(\K(?!https?:)[^)]+' "$page")
    done < <(find "$ROOT"/*.md "$ROOT"/{docs,tests} -name '*.md')
    ((count > 0))
}

@test "every page that the sources name exists" {
    local page
    cd "$ROOT"
    while read -r page; do
        [[ -e $page ]] || fail "no $page, which these name:" "$(grep -rlF "$page" src bench scripts packaging tests)"
    done < <(grep -rIohE '\bdocs/[a-z/-]+\.md' Makefile src bench scripts packaging tests | sort -u)
}

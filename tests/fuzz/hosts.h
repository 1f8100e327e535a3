/* What must hold for every list of hosts that a parser accepts. */
#pragma once

#include <assert.h>

#include "lib/placement/hostlist.h"

/* Names go to ssh, and through it to a shell. */
static inline void check_word(const char *word)
{
    assert(*word != '-' && !strpbrk(word, " \t\r\n;&|<>$`'\"\\(){}*?!,"));
}

static inline void check_hosts(const struct hostlist *list)
{
    VEC_EACH (host, &list->hosts) {
        assert(*(*host)->name && hostlist_find(list, (*host)->name) == *host);
        check_word((*host)->name);
        check_word((*host)->user);
    }
    VEC_EACH (entry, &list->entries)
        assert(entry->host < list->hosts.count);
}

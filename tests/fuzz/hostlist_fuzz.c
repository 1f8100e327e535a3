/* The argument of -H. */
#include "fuzz.h"
#include "hosts.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = xstrndup((const char *)data, size);
    struct hostlist base = {0}, list = {.base = &base};
    struct error err = {0};

    hostlist_parse(&base, "a:2,b,c", &err);
    if (hostlist_parse(&list, text, &err)) {
        hostlist_drop_excluded(&list);
        check_hosts(&list);
    } else {
        assert(*err.text);
    }
    hostlist_clear(&list);
    hostlist_clear(&base);
    free(text);
    return 0;
}

/* A file, read as a host file and as a rank file. */
#include <sys/mman.h>
#include <unistd.h>

#include "fuzz.h"
#include "hosts.h"
#include "lib/placement/hostfile.h"
#include "lib/placement/rankfile.h"

static void check_and_clear(struct hostlist *list, bool accepted, const struct error *err)
{
    if (accepted)
        check_hosts(list);
    else
        assert(*err->text);
    hostlist_clear(list);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int fd = memfd_create("hosts", 0);

    if (write(fd, data, size) != (ssize_t)size)
        abort();

    char *path = xasprintf("/proc/self/fd/%d", fd), *binding = NULL;
    Placement *placement = wire_new(&placement__descriptor);
    struct hostlist base = {0}, hosts = {0}, ranks = {.base = &base};
    struct error err = {0};

    hostlist_parse(&base, "a:2,b,c", &err);
    check_and_clear(&hosts, hostfile_read(path, &hosts, &binding, &err), &err);
    err = (struct error){0};
    check_and_clear(&ranks, rankfile_read(path, &ranks, placement, &err), &err);
    hostlist_clear(&base);
    wire_free(placement);
    free(binding);
    free(path);
    close(fd);
    return 0;
}

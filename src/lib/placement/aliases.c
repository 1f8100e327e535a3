#include "lib/placement/aliases.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/strv.h"
#include "lib/base/words.h"
#include "lib/os/file_lines.h"
#include "lib/os/loop.h"
#include "lib/placement/names.h"

enum {
    LOOKUP_BUDGET_MS = 2000,
    GUESS_TIMEOUT_MS = 500,
    MAX_GUESSES = 4, /* on a host named "mpi", a thousand may be named "mpi-worker-N" */
};

/* What is known of this machine is the same for every list, so it is found out once. */
static struct {
    pthread_mutex_t lock;
    struct ifaddrs *interfaces;
    struct map here, elsewhere; /* sets of names, in lower case */
    bool read_file;
    unsigned guesses;
    msec_t spent;
} known = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void remember(const char *name, bool here)
{
    map_put_name(here ? &known.here : &known.elsewhere, names_key(name, "").text, &known);
}

static bool same_address(const struct sockaddr *a, const struct sockaddr *b)
{
    if (!a || a->sa_family != b->sa_family)
        return false;
    if (a->sa_family == AF_INET)
        return ((const struct sockaddr_in *)a)->sin_addr.s_addr ==
               ((const struct sockaddr_in *)b)->sin_addr.s_addr;
    return IN6_ARE_ADDR_EQUAL(&((const struct sockaddr_in6 *)a)->sin6_addr,
                              &((const struct sockaddr_in6 *)b)->sin6_addr);
}

static bool is_own(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET &&
        ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET)
        return true;
    if (!known.interfaces && getifaddrs(&known.interfaces) < 0)
        return false;
    for (const struct ifaddrs *each = known.interfaces; each; each = each->ifa_next)
        if (same_address(each->ifa_addr, address))
            return true;
    return false;
}

static bool resolves_here(const char *name, int flags)
{
    struct addrinfo *found;
    bool here = false;

    if (getaddrinfo(name, NULL, &(struct addrinfo){.ai_flags = flags, .ai_socktype = SOCK_STREAM}, &found))
        return false;
    for (const struct addrinfo *each = found; each && !here; each = each->ai_next)
        here = is_own(each->ai_addr);
    freeaddrinfo(found);
    return here;
}

static void read_hosts_file(void)
{
    struct file_lines hosts = file_lines_open('\n', "/etc/hosts");

    known.read_file = true;
    while (file_lines_next(&hosts)) {
        struct strv words = {0};

        hosts.line[strcspn(hosts.line, "#\r")] = '\0';
        strv_split(&words, hosts.line, " \t");
        bool here = words.count > 1 && resolves_here(words.items[0], AI_NUMERICHOST);

        for (size_t i = 1; here && i < words.count; i++)
            remember(words.items[i], true);
        strv_clear(&words);
    }
    file_lines_close(&hosts);
}

/* In a child, since a lookup cannot be interrupted, and this process may not have threads before it forks. */
static size_t look_up(char *const *names, size_t count, msec_t timeout)
{
    msec_t began = clock_now();
    size_t index = 0;
    int ends[2];

    timeout = msec_min(timeout, LOOKUP_BUDGET_MS - known.spent);
    if (timeout <= 0 || pipe2(ends, O_CLOEXEC) < 0)
        return count;
    pid_t pid = fork();

    if (pid == 0) {
        while (index < count && !resolves_here(names[index], 0))
            index++;
        _exit(write(ends[1], &index, sizeof index) < 0);
    }
    close(ends[1]);
    bool late = pid > 0 && poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, (int)timeout) <= 0;

    if (late)
        kill(pid, SIGKILL);
    if (late || read(ends[0], &index, sizeof index) != sizeof index)
        index = count;
    if (pid > 0)
        waitpid(pid, NULL, 0);
    close(ends[0]);
    known.spent += clock_now() - began;
    return index;
}

/* As "n1-ib", "ib-n1" and "n1.example.org" resemble "n1", and "n12" does not. */
static bool resembles(const char *name, const char *own)
{
    size_t length = strcspn(own, ".");

    for (const char *at = name; at < name + strcspn(name, "."); at++)
        if ((at == name || !isalnum((unsigned char)at[-1])) && strncasecmp(at, own, length) == 0 &&
            !isdigit((unsigned char)at[length]))
            return true;
    return false;
}

static bool find_out(const char *name, const char *own)
{
    if (strchr(name, ':') || !name[strspn(name, "0123456789.")])
        return strpbrk(name, ":.") && resolves_here(name, AI_NUMERICHOST);
    if (!known.read_file)
        read_hosts_file();
    struct host_name key = names_key(name, "");

    if (map_get_name(&known.here, key.text))
        return true;
    if (!resembles(name, own) || map_get_name(&known.elsewhere, key.text) || known.guesses++ >= MAX_GUESSES)
        return false;
    bool here = look_up((char *[]){(char *)name}, 1, GUESS_TIMEOUT_MS) == 0;

    remember(name, here);
    return here;
}

static bool is_other_name(const char *name, const char *own)
{
    pthread_mutex_lock(&known.lock);
    bool here = find_out(name, own);
    pthread_mutex_unlock(&known.lock);
    return here;
}

bool alias_is_second_name(const char *name)
{
    struct host_name own = this_host_name();

    return !names_loopback(name) && !same_host_name(name, own.text) && is_other_name(name, own.text);
}

bool alias_leads_here(const char *name)
{
    struct host_name own = this_host_name();

    /* With a domain added, this host's own name may be another's. */
    return names_loopback(name) || (same_host_name(name, own.text) && strlen(name) <= strlen(own.text)) ||
           is_other_name(name, own.text);
}

size_t alias_look_up(char *const *names, size_t count)
{
    pthread_mutex_lock(&known.lock);
    size_t index = look_up(names, count, LOOKUP_BUDGET_MS);

    if (index < count)
        remember(names[index], true);
    pthread_mutex_unlock(&known.lock);
    return index;
}

bool alias_resolves_here(const char *name)
{
    pthread_mutex_lock(&known.lock);
    bool here = resolves_here(name, 0);
    pthread_mutex_unlock(&known.lock);
    return here;
}

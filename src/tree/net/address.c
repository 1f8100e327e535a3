#include "tree/net/address.h"

#include <arpa/inet.h>
#include <fnmatch.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <string.h>

/* NULL for what is neither IPv4 nor IPv6, and for a link-local address, whose scope means nothing elsewhere.
 */
static const uint8_t *bytes_of(const struct sockaddr *address)
{
    if (address && address->sa_family == AF_INET)
        return (const uint8_t *)&((const struct sockaddr_in *)address)->sin_addr;
    if (!address || address->sa_family != AF_INET6)
        return NULL;
    const struct in6_addr *six = &((const struct sockaddr_in6 *)address)->sin6_addr;
    return IN6_IS_ADDR_LINKLOCAL(six) ? NULL : six->s6_addr;
}

static bool is_in_subnet(const struct sockaddr *address, const char *subnet)
{
    size_t length = strcspn(subnet, "/"), width = address->sa_family == AF_INET ? 32 : 128;
    size_t bits = subnet[length] ? strtoul(subnet + length + 1, NULL, 10) : width;
    const uint8_t *own = bytes_of(address);
    char *text = xstrndup(subnet, length);
    uint8_t base[sizeof(struct in6_addr)];
    bool inside = bits <= width && inet_pton(address->sa_family, text, base) == 1;

    for (size_t bit = 0; inside && bit < bits; bit++)
        inside = !((own[bit / 8] ^ base[bit / 8]) & 0x80 >> bit % 8);
    free(text);
    return inside;
}

static bool passes(const struct ifaddrs *interface, char *const *filters, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (fnmatch(filters[i], interface->ifa_name, 0) == 0 || is_in_subnet(interface->ifa_addr, filters[i]))
            return true;
    return count == 0;
}

static void add(struct strv *addresses, const struct sockaddr *address)
{
    char text[INET6_ADDRSTRLEN];

    strv_add(addresses, inet_ntop(address->sa_family, bytes_of(address), text, sizeof text));
}

void address_list(struct strv *addresses, char *const *filters, size_t count)
{
    struct ifaddrs *interfaces;

    if (getifaddrs(&interfaces) < 0)
        return;
    for (int loopback = 0; loopback < 2 && !addresses->count; loopback++)
        for (const struct ifaddrs *each = interfaces; each; each = each->ifa_next)
            if (bytes_of(each->ifa_addr) && each->ifa_flags & IFF_UP &&
                !(each->ifa_flags & IFF_LOOPBACK) == !loopback && passes(each, filters, count))
                add(addresses, each->ifa_addr);
    freeifaddrs(interfaces);
}

bool address_is_among(const struct strv *addresses, const char *address)
{
    for (size_t i = 0; i < addresses->count; i++)
        if (strcmp(addresses->items[i], address) == 0)
            return true;
    return false;
}

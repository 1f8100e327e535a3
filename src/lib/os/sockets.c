#include "lib/os/sockets.h"

#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/base/idset.h"

enum {
    WANTED_STATES = 1 << TCP_ESTABLISHED | 1 << TCP_LISTEN
};

struct listing {
    struct map *table;
    struct map connections; /* of TCP: both ports -> inode */
    struct idset listening_ports;
};

typedef void take_fn(struct listing *listing, const struct nlmsghdr *reply);

/* See sock_diag(7). */
static void dump(const void *request, size_t size, take_fn *take, struct listing *listing)
{
    _Alignas(struct nlmsghdr) char replies[16384];
    struct nlmsghdr header = {NLMSG_LENGTH(size), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST | NLM_F_DUMP, 0, 0};
    struct iovec parts[] = {{&header, sizeof header}, {(void *)request, size}};
    int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    bool more = fd >= 0 && sendmsg(fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, 0) > 0;

    for (ssize_t left; more && (left = recv(fd, replies, sizeof replies, 0)) > 0;)
        for (struct nlmsghdr *reply = (void *)replies; more && NLMSG_OK(reply, left);
             reply = NLMSG_NEXT(reply, left))
            if ((more = reply->nlmsg_type == SOCK_DIAG_BY_FAMILY))
                take(listing, reply);
    if (fd >= 0)
        close(fd);
}

static void add(struct listing *listing, uint64_t inode, struct socket_info info)
{
    free(map_put(listing->table, inode, xmemdup(&info, sizeof info)));
}

static void take_unix(struct listing *listing, const struct nlmsghdr *reply)
{
    const struct unix_diag_msg *socket = NLMSG_DATA(reply);
    struct socket_info info = {.listens = socket->udiag_state == TCP_LISTEN};
    int left = (int)(reply->nlmsg_len - NLMSG_LENGTH(sizeof *socket));

    for (struct rtattr *attribute = (void *)(socket + 1); RTA_OK(attribute, left);
         attribute = RTA_NEXT(attribute, left)) {
        info.accepted |= attribute->rta_type == UNIX_DIAG_NAME && !info.listens;
        if (attribute->rta_type == UNIX_DIAG_NAME && RTA_PAYLOAD(attribute) < sizeof info.path)
            memcpy(info.path, RTA_DATA(attribute), RTA_PAYLOAD(attribute));
        if (attribute->rta_type == UNIX_DIAG_PEER)
            info.peer = *(const uint32_t *)RTA_DATA(attribute);
    }
    if (socket->udiag_type != SOCK_DGRAM)
        add(listing, socket->udiag_ino, info);
}

static uint64_t traffic_of(const struct nlmsghdr *reply)
{
    const struct inet_diag_msg *socket = NLMSG_DATA(reply);
    int left = (int)(reply->nlmsg_len - NLMSG_LENGTH(sizeof *socket));
    /* The C library's struct ends before these fields of the kernel's. */
    struct {
        char earlier[120];
        uint64_t bytes_acked, bytes_received;
    } info = {0};

    for (struct rtattr *attribute = (void *)(socket + 1); RTA_OK(attribute, left);
         attribute = RTA_NEXT(attribute, left))
        if (attribute->rta_type == INET_DIAG_INFO && RTA_PAYLOAD(attribute) >= sizeof info)
            memcpy(&info, RTA_DATA(attribute), sizeof info);
    return info.bytes_acked + info.bytes_received;
}

static void take_tcp(struct listing *listing, const struct nlmsghdr *reply)
{
    const struct inet_diag_msg *socket = NLMSG_DATA(reply);
    bool listens = socket->idiag_state == TCP_LISTEN;
    uint64_t inode = socket->idiag_inode;

    add(listing, inode, (struct socket_info){.tcp = true, .listens = listens, .traffic = traffic_of(reply)});
    if (listens)
        idset_add(&listing->listening_ports, socket->id.idiag_sport);
    else
        free(map_put(&listing->connections, (uint32_t)socket->id.idiag_sport << 16 | socket->id.idiag_dport,
                     xmemdup(&inode, sizeof inode)));
}

/* The two ends of a connection within this host have each other's ports. */
static void pair_tcp(struct listing *listing)
{
    MAP_EACH (entry, &listing->connections) {
        struct socket_info *info = map_get(listing->table, *(uint64_t *)entry->value);
        uint32_t port = entry->id >> 16, peer_port = entry->id & UINT16_MAX;
        const uint64_t *peer =
            port == peer_port ? NULL : map_get(&listing->connections, peer_port << 16 | port);

        info->peer = peer ? *peer : 0;
        info->accepted = idset_has(&listing->listening_ports, port);
    }
}

void sockets_list(struct map *table)
{
    struct listing listing = {.table = table};
    struct unix_diag_req local = {.sdiag_family = AF_UNIX,
                                  .udiag_states = WANTED_STATES,
                                  .udiag_show = UDIAG_SHOW_NAME | UDIAG_SHOW_PEER};
    struct inet_diag_req_v2 tcp = {.sdiag_family = AF_INET,
                                   .sdiag_protocol = IPPROTO_TCP,
                                   .idiag_ext = 1 << (INET_DIAG_INFO - 1),
                                   .idiag_states = WANTED_STATES};

    dump(&local, sizeof local, take_unix, &listing);
    dump(&tcp, sizeof tcp, take_tcp, &listing);
    tcp.sdiag_family = AF_INET6;
    dump(&tcp, sizeof tcp, take_tcp, &listing);
    pair_tcp(&listing);
    map_clear(&listing.connections, free);
    idset_clear(&listing.listening_ports);
}

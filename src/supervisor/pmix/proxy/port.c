#include "supervisor/pmix/proxy/port.h"

#include <errno.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <unistd.h>

static struct sockaddr_in loopback(in_port_t port)
{
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

static void send_promptly(int fd)
{
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

int port_listen(in_port_t *port)
{
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    struct sockaddr_in address = loopback(0);
    socklen_t size = sizeof address;

    if (fd < 0)
        return -1;
    if (bind(fd, (struct sockaddr *)&address, size) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, (struct sockaddr *)&address, &size) < 0) {
        close(fd);
        return -1;
    }
    *port = ntohs(address.sin_port);
    return fd;
}

/* Where the kernel cannot tell whose a connection is, the worlds' secret names still protect them. */
static bool refuses_unknown_users;

void port_refuse_unknown_users(void)
{
    refuses_unknown_users = true;
}

/* Asks the kernel who owns the other end. Of one that is closed already it says root, and gives no inode. */
static bool is_other_user(int fd, bool if_unknown)
{
    struct sockaddr_in near = {0}, far = {0};
    struct {
        struct nlmsghdr header;
        union {
            struct inet_diag_req_v2 question;
            struct inet_diag_msg answer;
        };
    } message = {.header = {.nlmsg_len = NLMSG_LENGTH(sizeof message.question),
                            .nlmsg_type = SOCK_DIAG_BY_FAMILY,
                            .nlmsg_flags = NLM_F_REQUEST}};

    if (getsockname(fd, (struct sockaddr *)&near, &(socklen_t){sizeof near}) < 0 ||
        near.sin_family != AF_INET)
        return false;
    if (getpeername(fd, (struct sockaddr *)&far, &(socklen_t){sizeof far}) < 0)
        return true;
    message.question =
        (struct inet_diag_req_v2){.sdiag_family = AF_INET,
                                  .sdiag_protocol = IPPROTO_TCP,
                                  .id = {.idiag_sport = far.sin_port,
                                         .idiag_dport = near.sin_port,
                                         .idiag_src = {far.sin_addr.s_addr},
                                         .idiag_dst = {near.sin_addr.s_addr},
                                         .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}};

    int kernel = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (kernel < 0)
        return if_unknown;
    bool told = send(kernel, &message, message.header.nlmsg_len, 0) > 0 &&
                recv(kernel, &message, sizeof message, MSG_DONTWAIT) == sizeof message &&
                message.header.nlmsg_type == SOCK_DIAG_BY_FAMILY;
    close(kernel);
    return told ? message.answer.idiag_uid != geteuid() || !message.answer.idiag_inode : if_unknown;
}

static int accept_own(int listener, __SOCKADDR_ARG address, socklen_t *size, int flags, bool needs_proof)
{
    int fd = accept4(listener, address, size, flags | SOCK_CLOEXEC);

    if (fd >= 0 && !is_other_user(fd, needs_proof || refuses_unknown_users)) {
        send_promptly(fd);
        return fd;
    }
    if (fd >= 0)
        close(fd);
    if (fd >= 0 || errno == ECONNABORTED)
        errno = EAGAIN;
    return -1;
}

int port_accept(int listener)
{
    return accept_own(listener, (struct sockaddr *)NULL, NULL, SOCK_NONBLOCK, false);
}

int port_accept_proven(int listener)
{
    return accept_own(listener, (struct sockaddr *)NULL, NULL, SOCK_NONBLOCK, true);
}

/* Replaces the C library's for libpmix, and is therefore in exported.list. libpmix 4.2 to 6.1 believes
 * whatever user id a client claims, lets a client that sends nothing block its only thread, and leaks its
 * sockets into ranks. tutti itself uses accept4(). */
int accept(int fd, __SOCKADDR_ARG addr, socklen_t *restrict addr_len)
{
    return accept_own(fd, addr, addr_len, 0, false);
}

int port_connect(in_port_t port)
{
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    struct sockaddr_in address = loopback(port);

    if (fd < 0)
        return -1;
    if (connect(fd, (struct sockaddr *)&address, sizeof address) < 0 && errno != EINPROGRESS) {
        close(fd);
        return -1;
    }
    send_promptly(fd);
    return fd;
}

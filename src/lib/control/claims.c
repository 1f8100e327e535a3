/* The file holds a size and then a packed Claims. Byte 0 is locked by whoever reads or writes, and the byte
 * at a claim's ticket by its owner. */
#include "lib/control/claims.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/mem.h"
#include "lib/control/state_dir.h"
#include "lib/os/loop.h"
#include "lib/os/random.h"

enum {
    LOCK_TIMEOUT_MS = 2000, /* in case its holder has been stopped */
    LOCK_POLL_US = 200,
    MAX_SIZE = 64 << 20,
};

struct claims {
    char *file, *allocation;
    int fd; /* -1 while it is not open */
    uint64_t ticket;
    bool locked;
    Claims *stored;      /* as read */
    Claims live, others; /* borrow from `stored`; neither has this launch's */
};

struct claims *claims_new(const char *name, const char *allocation)
{
    struct claims *claims = xmalloc(sizeof *claims);

    *claims = (struct claims){.file = xasprintf("%s.claims", name),
                              .allocation = xstrdup(allocation),
                              .fd = -1,
                              .ticket = ((uint64_t)random_u32() << 24 ^ random_u32()) + 1};
    return claims;
}

void claims_free(struct claims *claims)
{
    if (!claims)
        return;
    if (claims->fd >= 0)
        close(claims->fd);
    free(claims->file);
    free(claims->allocation);
    free(claims);
}

static bool set_lock(const struct claims *claims, uint64_t byte, short type)
{
    return fcntl(claims->fd, F_OFD_SETLK,
                 &(struct flock){.l_type = type, .l_start = (off_t)byte, .l_len = 1}) == 0;
}

static bool is_live(const struct claims *claims, const Claim *claim)
{
    struct flock lock = {.l_type = F_WRLCK, .l_start = (off_t)claim->ticket, .l_len = 1};

    return fcntl(claims->fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

/* Opens it anew if a cleaner has removed it. */
static bool open_file(struct claims *claims)
{
    struct error ignored;
    struct stat about;

    if (claims->fd >= 0 && fstat(claims->fd, &about) == 0 && about.st_nlink > 0)
        return true;
    if (claims->fd >= 0)
        close(claims->fd);
    struct state_dir *dir = state_dir_make(&ignored);
    claims->fd = dir ? openat(dir->fd, claims->file, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600) : -1;
    state_dir_free(dir);
    return claims->fd >= 0 && set_lock(claims, claims->ticket, F_WRLCK);
}

static bool wait_for_lock(const struct claims *claims)
{
    for (msec_t until = clock_now() + LOCK_TIMEOUT_MS; !set_lock(claims, 0, F_WRLCK); usleep(LOCK_POLL_US))
        if ((errno != EAGAIN && errno != EACCES) || clock_now() >= until)
            return false;
    return true;
}

/* NULL if there are none. */
static Claims *read_file(int fd)
{
    uint32_t size;

    if (pread(fd, &size, sizeof size, 0) != sizeof size || size == 0 || size > MAX_SIZE)
        return NULL;
    uint8_t *bytes = xmalloc(size);
    Claims *stored = pread(fd, bytes, size, sizeof size) == size ? claims__unpack(NULL, size, bytes) : NULL;

    free(bytes);
    return stored;
}

/* In one write, since the process may be killed at any time. */
static bool write_file(int fd, const Claims *all)
{
    uint32_t size = claims__get_packed_size(all);
    uint8_t *bytes = xmalloc(sizeof size + size);

    memcpy(bytes, &size, sizeof size);
    claims__pack(all, bytes + sizeof size);
    bool written = pwrite(fd, bytes, sizeof size + size, 0) == (ssize_t)(sizeof size + size);

    free(bytes);
    return written;
}

const Claims *claims_lock(struct claims *claims)
{
    claims->locked = open_file(claims) && wait_for_lock(claims);
    claims->stored = claims->fd >= 0 ? read_file(claims->fd) : NULL;
    claims->live = claims->others = (Claims){WIRE(claims)};
    for (size_t i = 0; claims->stored && i < claims->stored->n_claims; i++) {
        Claim *claim = claims->stored->claims[i];

        if (!is_live(claims, claim)) /* nor is one's own lock in one's way */
            continue;
        WIRE_APPEND(&claims->live, claims, claim);
        if (strcmp(claim->allocation, claims->allocation) == 0)
            WIRE_APPEND(&claims->others, claims, claim);
    }
    return &claims->others;
}

void claims_unlock(struct claims *claims, const Claim *own)
{
    if (claims->locked && own) {
        Claim signed_claim = *own;

        signed_claim.ticket = claims->ticket;
        signed_claim.allocation = claims->allocation;
        WIRE_APPEND(&claims->live, claims, &signed_claim);
        write_file(claims->fd, &claims->live);
    }
    if (claims->locked)
        set_lock(claims, 0, F_UNLCK);
    free(claims->live.claims);
    free(claims->others.claims);
    wire_free(claims->stored);
}

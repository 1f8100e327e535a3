#include "client/typeahead.h"

#include <errno.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

enum {
    QUEUE_SIZE = 4095 /* of a terminal's input; the kernel drops what does not fit */
};

static bool push(int fd, const char *text, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (ioctl(fd, TIOCSTI, &text[i]) != 0)
            return false;
    return true;
}

/* A kernel that forbids TIOCSTI says so before it looks at the argument. */
static bool may_push(int fd)
{
    return ioctl(fd, TIOCSTI, NULL) != 0 && errno == EFAULT;
}

bool typeahead_restore(int fd, const char *text, size_t size)
{
    struct termios modes;
    char all[QUEUE_SIZE + 1];

    if (size > QUEUE_SIZE || !may_push(fd) || tcgetattr(fd, &modes) != 0)
        return false;

    /* What has been typed since, such as half a line, must come after the text, so it is taken out too. */
    struct termios quiet = modes;
    quiet.c_lflag &= ~(ICANON | ECHO | ECHONL | ISIG);
    quiet.c_cc[VMIN] = quiet.c_cc[VTIME] = 0;
    tcsetattr(fd, TCSANOW, &quiet);
    memcpy(all, text, size);
    ssize_t later = read(fd, all + size, sizeof all - size);
    size += later > 0 ? later : 0;

    /* It has been echoed once already. Nothing goes back rather than a command that is cut short. */
    quiet = modes;
    quiet.c_lflag &= ~(ECHO | ECHONL | ISIG);
    tcsetattr(fd, TCSANOW, &quiet);
    bool restored = size <= QUEUE_SIZE && push(fd, all, size);
    if (!restored)
        tcflush(fd, TCIFLUSH);
    tcsetattr(fd, TCSANOW, &modes);
    return restored;
}

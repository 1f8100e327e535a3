#include "lib/os/taken_ports.h"

#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>

/* After a heading, lines are "0: ADDRESS:PORT ADDRESS:PORT STATE ...", in hex. Listeners come first. */
static void read_table(const char *path, struct idset *ports)
{
    FILE *table = fopen(path, "re");
    char line[512], port[5], state[3];

    if (!table)
        return;
    while (fgets(line, sizeof line, table)) {
        if (sscanf(line, " %*[0-9]: %*[^:]:%4s %*s %2s", port, state) != 2)
            continue;
        if (strtoul(state, NULL, 16) != TCP_LISTEN)
            break;
        idset_add(ports, strtoul(port, NULL, 16));
    }
    fclose(table);
}

void taken_ports_find(struct idset *ports)
{
    read_table("/proc/net/tcp", ports);
    read_table("/proc/net/tcp6", ports);
}

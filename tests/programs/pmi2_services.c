/* Uses what PMI-2 offers beside keys: attributes of the job and the node, names and a spawn.
 * Usage: pmi2_services MAPPING, on one host */
#include <slurm/pmi2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(int holds, const char *what)
{
    if (!holds)
        PMI2_Abort(1, what);
}

static void use_attributes(int rank, int size, const char *mapping)
{
    char value[PMI2_MAX_VALLEN];
    int found;

    check(!PMI2_Info_GetJobAttr("PMI_process_mapping", value, sizeof value, &found) && found &&
              strcmp(value, mapping) == 0,
          "mapping");
    check(!PMI2_Info_GetNodeAttr("absent", value, sizeof value, &found, 0) && !found, "absent attribute");
    if (rank == size - 1)
        check(!PMI2_Info_PutNodeAttr("segment", "a b=c"), "put attribute");
    check(!PMI2_Info_GetNodeAttr("segment", value, sizeof value, &found, 1) && found &&
              strcmp(value, "a b=c") == 0,
          "awaited attribute");
}

static void use_names(int rank)
{
    char port[PMI2_MAX_VALLEN];

    if (rank == 0)
        check(!PMI2_Nameserv_publish("my service", NULL, "my port"), "publish");
    check(!PMI2_KVS_Fence(), "fence");
    check(!PMI2_Nameserv_lookup("my service", NULL, port, sizeof port) && strcmp(port, "my port") == 0,
          "lookup");
    check(!PMI2_KVS_Fence(), "fence");
    if (rank == 0)
        check(!PMI2_Nameserv_unpublish("my service", NULL) &&
                  PMI2_Nameserv_lookup("my service", NULL, port, sizeof port),
              "unpublish");
}

static void spawn_reporter(void)
{
    char job[PMI2_MAX_VALLEN] = "";
    int error = 0;

    check(!PMI2_Job_Spawn(1, (const char *[]){"echo"}, (int[]){2},
                          (const char **[]){(const char *[]){"PASS", "pmi2_services"}}, (int[]){1}, NULL,
                          NULL, 0, NULL, job, sizeof job, &error) &&
              *job,
          "spawn");
}

int main(int argc, char **argv)
{
    int spawned, size, rank, appnum;

    if (argc < 2 || PMI2_Init(&spawned, &size, &rank, &appnum) != PMI2_SUCCESS)
        return 2;
    use_attributes(rank, size, argv[1]);
    use_names(rank);
    if (rank == 0)
        spawn_reporter();
    return PMI2_Finalize();
}

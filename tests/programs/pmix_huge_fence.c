/* Ranks 0 and 1 bring more to a fence than it can collect, and the others enter only after it has failed.
 * Usage: pmix_huge_fence SIZE */
#include "pmix_probe.h"

enum {
    PIECES = 17,
    PIECE_SIZE = 16 << 20,
};

/* Random, since libpmix compresses what it can. */
static void put_much(void)
{
    uint64_t *words = malloc(PIECE_SIZE), state = 1 + self.rank;
    char key[32];

    for (int piece = 0; piece < PIECES; piece++) {
        for (size_t i = 0; i < PIECE_SIZE / sizeof *words; i++)
            words[i] = state = state * 6364136223846793005U + 1442695040888963407U;
        snprintf(key, sizeof key, "piece.%d", piece);
        OK(PMIx_Put(PMIX_REMOTE, key,
                    &(pmix_value_t){.type = PMIX_BYTE_OBJECT, .data.bo = {(char *)words, PIECE_SIZE}}));
    }
    OK(PMIx_Commit());
    free(words);
}

int main(int argc, char **argv)
{
    begin();
    REQUIRE(argc == 2 && job_size == strtoul(argv[1], NULL, 10));

    pmix_info_t collect = flag(PMIX_COLLECT_DATA), wait = flag(PMIX_WAIT);
    pmix_info_t failed = info_of("failed", "yes", PMIX_STRING);
    if (self.rank < 2)
        put_much();
    else
        OK(PMIx_Lookup(&(pmix_pdata_t){.key = "failed"}, 1, &wait, 1));
    EXPECT(PMIx_Fence(&job, 1, &collect, 1), PMIX_ERR_OUT_OF_RESOURCE);
    if (self.rank == 0)
        OK(PMIx_Publish(&failed, 1));
    OK(PMIx_Fence(&job, 1, NULL, 0));
    return end(self.rank == 0);
}

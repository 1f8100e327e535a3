/* Prints the topology that the launcher has handed to the rank, as hwloc's XML. */
#include <pmix.h>
#include <stdio.h>

int main(void)
{
    pmix_proc_t proc;
    pmix_value_t *xml;

    if (PMIx_Init(&proc, NULL, 0) != PMIX_SUCCESS)
        return 1;
    proc.rank = PMIX_RANK_WILDCARD;
    if (PMIx_Get(&proc, PMIX_HWLOC_XML_V2, NULL, 0, &xml) != PMIX_SUCCESS)
        return 1;
    fputs(xml->data.string, stdout);
    PMIX_VALUE_RELEASE(xml);
    return PMIx_Finalize(NULL, 0) != PMIX_SUCCESS;
}

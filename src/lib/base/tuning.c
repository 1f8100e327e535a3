#include "lib/base/tuning.h"

#include <stdio.h>

struct words tuning_hardware_words(unsigned hardware)
{
    static const char *const names[] = {"RDMA", "Omni-Path", "Slingshot", "fabric",
                                        "GPU",  "XPMEM",     "KNEM",      "unknown"};
    struct words words = {"none"};
    int used = 0;

    for (size_t bit = 0; bit < COUNT_OF(names); bit++)
        if (hardware & 1U << bit)
            used +=
                snprintf(words.text + used, sizeof words.text - used, "%s%s", used ? "," : "", names[bit]);
    return words;
}

void tuning_put_env(unsigned hardware, bool crowded, bool verbose, struct strv *env)
{
    struct buf names = {0};

    TUNING_RULES_EACH (rule)
        if (!(rule->concerns & hardware) && (crowded || rule->kind != TUNING_MPICH))
            buf_printf(&names, "%s%s", names.size ? "," : "", rule->name);
    if (names.size)
        env_putf(env, TUNING_VARIABLE "=%s%s", buf_text(&names), verbose ? "," TUNING_VERBOSE : "");
    buf_clear(&names);
}

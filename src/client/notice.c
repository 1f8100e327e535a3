#include "client/notice.h"

#include <string.h>
#include <time.h>

#include "lib/base/words.h"

char *notice_text(const Notice *notice)
{
    time_t seconds = notice->failed_ms / 1000;
    int clause = (int)strcspn(notice->text, ";\n");
    struct tm local;

    if (!notice->failed_ms || !localtime_r(&seconds, &local))
        return xstrdup(notice->text);
    return xasprintf("%.*s (at %02d:%02d:%02d, after %s)%s", clause, notice->text, local.tm_hour,
                     local.tm_min, local.tm_sec, words_time((msec_t)notice->ran_ms).text,
                     notice->text + clause);
}

#include "supervisor/traceback.h"

#include <string.h>

#include "lib/base/mem.h"
#include "lib/wire/last_words.h"

char *traceback_exception(const char *errors)
{
    LastWords *words = strstr(errors, "Traceback") ? last_words_read(errors, strlen(errors)) : NULL;
    char *exception = words && *words->traceback ? xstrdup(words->exception) : NULL;

    wire_free(words);
    return exception;
}

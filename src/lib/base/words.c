#include "lib/base/words.h"

#include <ctype.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "lib/base/buf.h"

#define DIGITS "0123456789"

const char *signal_name(int signo)
{
#define NAMED(name) [SIG##name] = #name
    static const char *const names[NSIG] = {
        NAMED(HUP),  NAMED(INT),    NAMED(QUIT), NAMED(ILL),  NAMED(TRAP),   NAMED(ABRT), NAMED(BUS),
        NAMED(FPE),  NAMED(KILL),   NAMED(USR1), NAMED(SEGV), NAMED(USR2),   NAMED(PIPE), NAMED(ALRM),
        NAMED(TERM), NAMED(STKFLT), NAMED(CHLD), NAMED(CONT), NAMED(STOP),   NAMED(TSTP), NAMED(TTIN),
        NAMED(TTOU), NAMED(URG),    NAMED(XCPU), NAMED(XFSZ), NAMED(VTALRM), NAMED(PROF), NAMED(WINCH),
        NAMED(POLL), NAMED(PWR),    NAMED(SYS),
    };

    return signo > 0 && signo < NSIG ? names[signo] : NULL;
}

struct words words_signal(int signo)
{
    const char *name = signal_name(signo), *meaning = name ? strsignal(signo) : NULL;
    struct words words;

    if (meaning)
        snprintf(words.text, sizeof words.text, "SIG%s (%c%s)", name,
                 isupper(meaning[1]) ? meaning[0] : tolower(meaning[0]), meaning + 1);
    else
        snprintf(words.text, sizeof words.text, "signal %d", signo);
    return words;
}

struct words words_size(uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    double amount = (double)bytes;
    size_t unit = 0;
    struct words words;

    for (; amount >= 1024 && unit + 1 < COUNT_OF(units); unit++)
        amount /= 1024;
    snprintf(words.text, sizeof words.text, "%.*f %s", unit > 0, amount, units[unit]);
    return words;
}

struct words words_time(msec_t time)
{
    long long seconds = time / 1000;
    struct words words;

    if (time < 1000)
        snprintf(words.text, sizeof words.text, "%d ms", (int)time);
    else if (time < 10000 && time % 1000 >= 100)
        snprintf(words.text, sizeof words.text, "%lld.%d s", seconds, (int)(time % 1000 / 100));
    else if (seconds <= 120)
        snprintf(words.text, sizeof words.text, "%lld s", seconds);
    else if (seconds < 3600 && seconds % 60 == 0)
        snprintf(words.text, sizeof words.text, "%lld min", seconds / 60);
    else if (seconds < 3600)
        snprintf(words.text, sizeof words.text, "%lld min %lld s", seconds / 60, seconds % 60);
    else
        snprintf(words.text, sizeof words.text, "%lld h %lld min", seconds / 3600, seconds / 60 % 60);
    return words;
}

const char *plural(size_t count)
{
    return count == 1 ? "" : "s";
}

/* The length of `name` without the number that ends it. */
static size_t stem_length(const char *name)
{
    size_t length = strlen(name);

    while (length > 0 && isdigit((unsigned char)name[length - 1]))
        length--;
    return length;
}

static bool shares_stem(const char *a, const char *b)
{
    size_t stem = stem_length(a);

    return a[stem] && stem == stem_length(b) && b[stem] && strncmp(a, b, stem) == 0 && !strchr(a, ':');
}

static bool follows(const char *number, const char *next)
{
    char expected[32];

    snprintf(expected, sizeof expected, "%0*llu", (int)strnlen(number, 20), strtoull(number, NULL, 10) + 1);
    return strcmp(expected, next) == 0;
}

static void add_run(struct buf *text, const char *const *names, size_t count)
{
    size_t stem = stem_length(names[0]);

    buf_printf(text, "%.*s[", (int)stem, names[0]);
    for (size_t first = 0, end; first < count; first = end) {
        for (end = first + 1; end < count && follows(names[end - 1] + stem, names[end] + stem);)
            end++;
        buf_printf(text, "%s%s", first ? "," : "", names[first] + stem);
        if (end - first > 1)
            buf_printf(text, "-%s", names[end - 1] + stem);
    }
    buf_puts(text, "]");
}

char *words_hosts(const char *const *names, size_t count)
{
    enum {
        SPELLED_OUT = 4
    }; /* so few are easier to read, and to search for, in full */
    struct buf text = {0};

    for (size_t first = 0, end; first < count; first = end) {
        for (end = first + 1; count > SPELLED_OUT && end < count && shares_stem(names[first], names[end]);)
            end++;
        buf_puts(&text, first ? ", " : "");
        if (end - first == 1)
            buf_puts(&text, names[first]);
        else
            add_run(&text, names + first, end - first);
    }
    return buf_take(&text);
}

bool same_host_name(const char *a, const char *b)
{
    size_t a_label = strcspn(a, "."), b_label = strcspn(b, ".");

    if (strcasecmp(a, b) == 0)
        return true;
    if ((a[a_label] && b[b_label]) || strspn(a, DIGITS) == a_label)
        return false;
    return a_label == b_label && strncasecmp(a, b, a_label) == 0;
}

void words_message(struct buf *out, const char *text)
{
    while (*text) {
        buf_puts(out, "tutti: ");
        for (; *text && *text != '\n'; text++) {
            unsigned char byte = *text;

            if ((byte < ' ' && byte != '\t') || byte == 0x7f)
                buf_printf(out, "\\x%02x", byte);
            else
                buf_add(out, text, 1);
        }
        buf_puts(out, "\n");
        text += *text == '\n';
    }
}

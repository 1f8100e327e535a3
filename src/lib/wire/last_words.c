#include "lib/wire/last_words.h"

#include <ctype.h>

#include "lib/base/buf.h"
#include "lib/base/strv.h"

enum {
    GLANCE_BYTES = 1024,
    LAST_LINES = 3, /* where a program that knows no exceptions says why it ends */
    MAX_EXCEPTION = 1000,
};

#define TRACEBACK "Traceback (most recent call last):"
#define FRAME "  File \""
#define UNCAUGHT "terminate called after throwing an instance of '"
#define WHAT "what():"

/* In lower case. The first that matches counts. `with` must be in the text too. */
static const struct {
    const char *phrase, *with;
    Symptom symptom;
} phrases[] = {
    {"timed out waiting", "gloo", SYMPTOM__PEER_TIMED_OUT},
    {"collective operation timeout", "", SYMPTOM__PEER_TIMED_OUT},
    {"clients joined", "timed out", SYMPTOM__PEER_TIMED_OUT},
    {"wait timeout after", "keys", SYMPTOM__PEER_TIMED_OUT},
    {"barrier timeout after", "key", SYMPTOM__PEER_TIMED_OUT},
    {"timeout waiting for key", "", SYMPTOM__PEER_TIMED_OUT},
    {"the client socket has timed out", "", SYMPTOM__PEER_TIMED_OUT},
    {"closed by peer", "gloo", SYMPTOM__PEER_LOST},
    {"reset by peer", "gloo", SYMPTOM__PEER_LOST},
    {"broken pipe", "gloo", SYMPTOM__PEER_LOST},
    {"socket closed", "gloo", SYMPTOM__PEER_LOST},
    {"connection refused", "gloo", SYMPTOM__PEER_LOST},
    {"ncclremoteerror", "", SYMPTOM__PEER_LOST},
    {"remote process exited", "", SYMPTOM__PEER_LOST},
    {"did the remote server shutdown", "", SYMPTOM__PEER_LOST},
    {"reset by peer", "distnetworkerror", SYMPTOM__PEER_LOST},
    {"broken pipe", "distnetworkerror", SYMPTOM__PEER_LOST},
    {"mpi_err_proc_failed", "", SYMPTOM__PEER_LOST},
    {"failed to pass monitoredbarrier", "",
     SYMPTOM__PEER_TIMED_OUT}, /* it may go on to name one of the above */
    {"timed out in monitoredbarrier", "", SYMPTOM__PEER_TIMED_OUT},
    {"timeout", "gloo/transport", SYMPTOM__PEER_TIMED_OUT},
    {"dump signal", "",
     SYMPTOM__NO_SYMPTOM}, /* NCCL tells of another rank's time-out in the one that hangs */
    {"timed out", "", SYMPTOM__TIMED_OUT},
    {"timeout", "", SYMPTOM__TIMED_OUT},
    {"time-out", "", SYMPTOM__TIMED_OUT},
    {"deadline", "exceeded", SYMPTOM__TIMED_OUT},
    {"connection", "reset", SYMPTOM__DISCONNECTED},
    {"connection", "closed", SYMPTOM__DISCONNECTED},
    {"connection", "refused", SYMPTOM__DISCONNECTED},
    {"connection", "aborted", SYMPTOM__DISCONNECTED},
    {"connection", "lost", SYMPTOM__DISCONNECTED},
    {"connection", "broken", SYMPTOM__DISCONNECTED},
    {"connectionerror", "", SYMPTOM__DISCONNECTED},
    {"peer", "closed", SYMPTOM__DISCONNECTED},
    {"peer", "lost", SYMPTOM__DISCONNECTED},
    {"peer", "gone", SYMPTOM__DISCONNECTED},
    {"socket", "closed", SYMPTOM__DISCONNECTED},
    {"broken", "pipe", SYMPTOM__DISCONNECTED},
    {"disconnected", "", SYMPTOM__DISCONNECTED},
    {"no route to host", "", SYMPTOM__DISCONNECTED},
    {"eoferror", "", SYMPTOM__DISCONNECTED},
};

/* Ends `copy` with a NUL, and has none before it. */
static void copy_in_lower_case(char *copy, const char *text, size_t size)
{
    for (size_t i = 0; i < size; i++)
        copy[i] = (char)(text[i] ? tolower((unsigned char)text[i]) : ' ');
    copy[size] = '\0';
}

/* Whether the word before `rest` only names a value, as in "timeout=30" or "error: 1.5e-3". */
static bool names_a_value(const char *rest)
{
    const char *value = rest + strspn(rest, " :-+");
    size_t digits = strspn(value, "0123456789");

    return *rest == '_' || *rest == '\'' || *value == '=' ||
           (digits && (value[digits] == '.' || value[digits] == 'e') && value[digits + 1] > ' ');
}

static bool says(const char *text, const char *phrase)
{
    while ((text = strstr(text, phrase)))
        if (!names_a_value(text += strlen(phrase)))
            return true;
    return false;
}

static Symptom find_phrase(const char *lower_case)
{
    for (size_t i = 0; i < COUNT_OF(phrases); i++)
        if (says(lower_case, phrases[i].phrase) && strstr(lower_case, phrases[i].with))
            return phrases[i].symptom;
    return SYMPTOM__NO_SYMPTOM;
}

static Symptom symptom_of(const char *text)
{
    char *copy = xstrdup(text);

    copy_in_lower_case(copy, text, strlen(text));
    Symptom symptom = find_phrase(copy);
    free(copy);
    return symptom;
}

bool last_words_show_error(const void *data, size_t size, Symptom *symptom)
{
    static const char *const signs[] = {"error", "fatal", "exception", "panic", "traceback", "what():"};
    size_t seen = size < GLANCE_BYTES ? size : GLANCE_BYTES;
    char end[GLANCE_BYTES + 1];

    copy_in_lower_case(end, (const char *)data + size - seen, seen);
    *symptom = find_phrase(end);
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (says(end, signs[i]))
            return true;
    return *symptom != SYMPTOM__NO_SYMPTOM;
}

/* Whether the traceback that begins at line `at` belongs to the one before it. */
static bool is_chained(const struct strv *lines, size_t at)
{
    return strstr(lines->items[at], "Original " TRACEBACK) || /* of a worker of PyTorch's DataLoader */
           (at && (strstr(lines->items[at - 1], "During handling of the above exception") ||
                   strstr(lines->items[at - 1], "The above exception was the direct cause")));
}

/* Python goes on after these. */
static bool is_harmless(const struct strv *lines, size_t at)
{
    const char *before = at ? lines->items[at - 1] : "";

    return strstr(before, "Exception ignored") || strstr(before, "Exception in thread") ||
           strstr(before, "Error in atexit");
}

/* Adds the traceback that begins at line `at` to `text`, and its message to `messages`. PyTorch puts a prefix
 * before each line. Only that shows where a message of several lines ends. */
static void read_traceback(const struct strv *lines, size_t at, struct buf *text, struct strv *messages)
{
    const char *first = at + 1 < lines->count ? lines->items[at + 1] : "", *frame = strstr(first, FRAME);
    size_t prefix = frame ? (size_t)(frame - first) : 0;
    struct buf message = {0};

    buf_puts(text, TRACEBACK "\n");
    while (frame && ++at < lines->count && !strstr(lines->items[at], TRACEBACK)) {
        bool prefixed = strncmp(lines->items[at], first, prefix) == 0;

        if (message.size && (!prefix || !prefixed || (at + 1 < lines->count && is_chained(lines, at + 1))))
            break;
        if (!prefixed)
            continue;
        const char *line = lines->items[at] + prefix;
        buf_printf(text, "%s\n", line);
        if (message.size || *line != ' ')
            buf_printf(&message, "%s\n", line);
    }
    if (message.size)
        strv_take(messages, buf_take(&message));
}

static char *first_line(const char *text)
{
    size_t length = strcspn(text, "\n");

    return xasprintf("%.*s", (int)(length < MAX_EXCEPTION ? length : MAX_EXCEPTION), text);
}

/* Of a chain of exceptions the first tells where the trouble began, and the last is usually worded best. */
static bool read_python(const struct strv *lines, LastWords *words)
{
    struct strv messages = {0};
    struct buf text = {0};
    bool harmless = false;

    for (size_t at = 0; at < lines->count; at++) {
        if (!strstr(lines->items[at], TRACEBACK))
            continue;
        bool chained = is_chained(lines, at);
        harmless = chained ? harmless : is_harmless(lines, at);
        if (harmless)
            continue;
        if (!chained) {
            strv_clear(&messages);
            buf_clear(&text);
        } else if (text.size) {
            buf_puts(&text, "which led to:\n");
        }
        read_traceback(lines, at, &text, &messages);
    }
    bool found = messages.count > 0;
    if (found) {
        const char *first = messages.items[0], *last = messages.items[messages.count - 1];

        words->symptom = symptom_of(first);
        words->exception = first_line(symptom_of(last) == words->symptom ? last : first);
        words->traceback = buf_take(&text);
    }
    strv_clear(&messages);
    buf_clear(&text);
    return found;
}

static bool read_cpp(const struct strv *lines, LastWords *words)
{
    for (size_t at = lines->count; at--;) {
        const char *type = strstr(lines->items[at], UNCAUGHT);

        if (!type)
            continue;
        const char *what = at + 1 < lines->count ? strstr(lines->items[at + 1], WHAT) : NULL;
        type += strlen(UNCAUGHT);
        what = what ? what + strlen(WHAT) + strspn(what + strlen(WHAT), " ") : "";
        words->exception =
            xasprintf("%.*s%s%.*s", (int)strcspn(type, "'"), type, *what ? ": " : "", MAX_EXCEPTION, what);
        words->symptom = symptom_of(words->exception);
        return true;
    }
    return false;
}

/* A communication library may print a long backtrace after its message, but its phrases cannot be mistaken.
 */
static void read_plain(const struct strv *lines, LastWords *words)
{
    for (size_t at = lines->count; at-- && !words->symptom;) {
        Symptom symptom = symptom_of(lines->items[at]);

        if (lines->count - at <= LAST_LINES || symptom == SYMPTOM__PEER_TIMED_OUT ||
            symptom == SYMPTOM__PEER_LOST)
            words->symptom = symptom;
    }
}

/* Leaves out colours, which Python 3.13 and later give their tracebacks on a terminal. */
static void add_plain(struct buf *plain, const char *text, size_t size)
{
    bool in_colour = false;

    for (size_t i = 0; i < size; i++) {
        if (in_colour || text[i] == '\033')
            in_colour = text[i] && strchr("\033[0123456789;", text[i]);
        else
            buf_add(plain, text[i] ? &text[i] : " ", 1);
    }
}

/* A traceback may be of an exception that was logged and survived, long before a library gave up on another
 * rank and aborted. PyTorch puts the rank before each line of one that nobody has caught. */
static bool is_traceback_survived(const struct strv *lines)
{
    bool gave_up = false;

    for (size_t at = lines->count; at--;) {
        const char *line = lines->items[at];

        if (strstr(line, TRACEBACK))
            return gave_up && !strstr(line, "]: " TRACEBACK);
        gave_up |= at && strstr(lines->items[at - 1], UNCAUGHT) && symptom_of(line);
    }
    return false;
}

LastWords *last_words_read(const char *text, size_t size)
{
    LastWords *words = wire_new(&last_words__descriptor);
    struct strv lines = {0};
    struct buf copy = {0};

    add_plain(&copy, text, size);
    strv_split(&lines, buf_text(&copy), "\r\n");
    if ((is_traceback_survived(&lines) || !read_python(&lines, words)) && !read_cpp(&lines, words))
        read_plain(&lines, words);
    strv_clear(&lines);
    buf_clear(&copy);
    if (*words->exception || words->symptom)
        return words;
    wire_free(words);
    return NULL;
}

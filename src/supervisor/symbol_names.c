#include "supervisor/symbol_names.h"

#include <ctype.h>
#include <dlfcn.h>
#include <strings.h>

#include "lib/base/buf.h"
#include "lib/base/strv.h"

#define ANONYMOUS "(anonymous namespace)::"

/* The length of "operator<<" and the like, whose brackets open nothing; 0 if `at` is no such name. */
static size_t operator_length(const char *at)
{
    size_t length = strlen("operator");

    if (!starts_with(at, "operator") || isalnum((unsigned char)at[length]) || at[length] == '_')
        return 0;
    if (starts_with(at + length, "()"))
        return length + 2;
    length += strspn(at + length, "<>=-");
    return length + (at[length] == ' ');
}

/* Leaves out the return type, the parameters and the templates' arguments, which can fill a screen. */
static char *shorten_cxx(const char *name)
{
    struct buf text = {0};
    int depth = 0;

    for (const char *at = name; *at; at++) {
        size_t length = operator_length(at);

        if (starts_with(at, ANONYMOUS)) {
            at += strlen(ANONYMOUS) - 1;
        } else if (length) {
            buf_add(&text, at, depth ? 0 : length);
            at += length - 1;
        } else if (strchr("<([", *at) && !starts_with(at, "[]")) {
            buf_puts(&text, depth++ == 0 && *at == '<' ? "<>" : "");
        } else if (strchr(">)]", *at) && at > name && !starts_with(at - 1, "[]")) {
            depth--;
        } else if (depth == 0 && *at == ' ' && (starts_with(at, " const") || at[1] == '&') && at[-1] == ')') {
            at += strcspn(at, ":") - 1;
        } else if (depth == 0 && *at == ' ') {
            buf_drop(&text, text.size);
        } else if (depth == 0) {
            buf_add(&text, at, 1);
        }
    }
    return buf_take(&text);
}

static char *from_cxx(const char *symbol)
{
    void *library = dlopen("libstdc++.so.6", RTLD_NOW);
    char *(*demangle)(const char *, char *, size_t *, int *) =
        library ? dlsym(library, "__cxa_demangle") : NULL;
    char *whole = demangle ? demangle(symbol, NULL, NULL, NULL) : NULL;
    char *name = whole ? shorten_cxx(whole) : xstrdup(symbol);

    free(whole);
    return name;
}

/* Flang puts a capital before each scope's name: "_QMmeshPrefine". */
static char *from_flang(const char *symbol)
{
    struct buf text = {0};

    for (const char *at = symbol + strlen("_Q"); *at; at++)
        if (!isupper((unsigned char)*at))
            buf_add(&text, at, 1);
        else if (text.size)
            buf_puts(&text, "::");
    return buf_take(&text);
}

static bool may_be_fortran(const char *source)
{
    const char *extension = source ? strrchr(source, '.') : NULL;

    return !source || (extension && tolower((unsigned char)extension[1]) == 'f');
}

static char *from_plain(const char *name, const char *source)
{
    const char *gnu = starts_with(name, "__") ? strstr(name + 2, "_MOD_") : NULL;
    const char *intel = strstr(name, "_mp_");
    int length = (int)strlen(name);

    if (gnu)
        return xasprintf("%.*s::%s", (int)(gnu - name) - 2, name + 2, gnu + strlen("_MOD_"));
    if (strcmp(name, "MAIN__") == 0 || strcmp(name, "_QQmain") == 0)
        return xstrdup("MAIN");
    if (starts_with(name, "_QM") || starts_with(name, "_QP") || starts_with(name, "_QF"))
        return from_flang(name);
    if (!islower((unsigned char)*name) || !ends_with(name, "_") || !may_be_fortran(source))
        return xstrdup(name);
    if (intel && intel[strlen("_mp_")])
        return xasprintf("%.*s::%.*s", (int)(intel - name), name, (int)strlen(intel + 4) - 1, intel + 4);
    return xstrndup(name, length - 1);
}

char *symbol_readable(const char *symbol, const char *source)
{
    /* What follows is a version, or marks a copy that the compiler has made, such as ".constprop.0". */
    char *bare = xstrndup(symbol, *symbol ? 1 + strcspn(symbol + 1, "@.") : 0);
    char *name = starts_with(bare, "_Z") ? from_cxx(bare) : from_plain(bare, source);

    free(bare);
    return name;
}

char *symbol_mpi_name(const char *function)
{
    static const char *const endings[] = {"_f08ts", "_f08", "_cdesc", "_f"};
    bool of_open_mpi = starts_with(function, "ompi_") && ends_with(function, "_f");
    const char *start = function + (of_open_mpi || tolower((unsigned char)*function) == 'p');

    if (strncasecmp(start, "MPI_", 4) != 0 && strncasecmp(start, "MPIX_", 5) != 0)
        return NULL;
    char *name = xstrdup(start);
    size_t first_letter = strcspn(name, "_") + 1;
    for (size_t i = 0; name[i]; i++)
        name[i] = (char)(i <= first_letter ? toupper : tolower)((unsigned char)name[i]);
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (ends_with(name, endings[i]))
            name[strlen(name) - strlen(endings[i])] = '\0';
    return name;
}

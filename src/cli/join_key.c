#include "cli/join_key.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <stdio.h>
#include <unistd.h>

#include "client/diagnostics.h"
#include "lib/base/buf.h"
#include "lib/os/files.h"
#include "lib/os/random.h"
#include "lib/placement/text.h"

#define HOW_TO_MAKE_ONE "make one with: openssl rand -hex 32"

enum {
    MIN_LENGTH = 20,
    MIN_SURPRISES = 16,
    MAX_FILE_SIZE = 4096,
    NEW_KEY_BYTES = 32,
};

/* Counts the characters that neither continue a run, such as 000 or abc, nor repeat an earlier group of
 * three. */
static size_t count_surprises(const char *text)
{
    size_t count = 0;

    for (size_t i = 0; text[i]; i++) {
        int step = i >= 2 ? text[i] - text[i - 1] : 0;
        bool in_run = i >= 2 && step == text[i - 1] - text[i - 2] && abs(step) <= 1;

        count += !in_run && !(i >= 2 && memmem(text, i, text + i - 2, 3));
    }
    return count;
}

/* A recorded handshake lets anybody try keys at leisure, so a password is not enough. */
static bool derive(char *text, struct join_key *key, struct error *err)
{
    text = text_trim((char *)text_skip_bom(text));
    if (strlen(text) >= MIN_LENGTH && count_surprises(text) >= MIN_SURPRISES)
        return tls_derive_key(text, key->bytes, err);
    error_set(err, "the key in %s is %s", key->source,
              *text ? "too short or too regular, and could be guessed" : "empty");
    return error_hint(err, "it needs %d or more random characters; " HOW_TO_MAKE_ONE, MIN_LENGTH);
}

/* The text, in which a NUL byte of a binary key becomes 0xff. NULL on failure. The caller frees it. */
static char *read_key_file(const char *path, struct stat *about, struct error *err)
{
    FILE *file = fopen(path, "re");
    char *text = xcalloc(1, MAX_FILE_SIZE + 1);
    size_t size = file ? fread(text, 1, MAX_FILE_SIZE + 1, file) : 0;
    bool ok = file && !ferror(file) && fstat(fileno(file), about) == 0;

    if (!ok)
        error_set(err, "cannot read the key in %s: %s", path, strerror(errno));
    else if (size > MAX_FILE_SIZE)
        ok = error_set(err, "%s is no key: it has more than %d bytes", path, MAX_FILE_SIZE);
    for (size_t i = 0; ok && i < size; i++)
        if (!text[i])
            text[i] = (char)0xff;
    if (file)
        fclose(file);
    if (!ok)
        free(text);
    return ok ? text : NULL;
}

/* The key is written under another name and then linked, which is atomic on NFS too: of hosts that start
 * together one wins, and none sees half a key. */
static bool make_key_file(const char *path)
{
    char *draft = xasprintf("%s.XXXXXX", path);
    uint8_t random[NEW_KEY_BYTES];
    struct buf text = {0};
    int fd = file_make_parents(path) ? mkstemp(draft) : -1;

    random_fill(random, sizeof random);
    for (size_t i = 0; i < sizeof random; i++)
        buf_printf(&text, "%02x%s", random[i], i + 1 == sizeof random ? "\n" : "");
    bool ok = fd >= 0 && write_all(fd, text.data, text.size) && fsync(fd) == 0 &&
              (link(draft, path) == 0 || errno == EEXIST);
    int errnum = errno;

    if (fd >= 0) {
        close(fd);
        unlink(draft);
    }
    buf_clear(&text);
    free(draft);
    errno = errnum;
    return ok;
}

static char *read_home_key(const char *path, struct error *err)
{
    struct stat about;

    if (access(path, F_OK) < 0 && !make_key_file(path)) {
        error_set(err, "--join needs a key, and %s cannot be made: %s", path, strerror(errno));
        error_hint(err, "give all hosts the same TUTTI_KEY; " HOW_TO_MAKE_ONE);
        return NULL;
    }
    char *text = read_key_file(path, &about, err);
    if (!text || (about.st_uid == geteuid() && !(about.st_mode & (S_IRWXG | S_IRWXO))))
        return text;
    error_set(err, "the key in %s is not private: others own it, or may read or change it", path);
    error_hint(err, "remove it, and tutti makes a new one");
    free(text);
    return NULL;
}

static const char *home_dir(void)
{
    const char *home = getenv("HOME");
    const struct passwd *user = home && *home ? NULL : getpwuid(geteuid());

    return home && *home ? home : user ? user->pw_dir : "/nonexistent";
}

bool join_key_find(const char *file, struct join_key *key, struct error *err)
{
    const char *variable = getenv("TUTTI_KEY");
    struct stat about;
    char *text;

    if (*file) {
        key->source = xstrdup(file);
        text = read_key_file(file, &about, err);
        if (text && S_ISREG(about.st_mode) && about.st_mode & S_IROTH) /* as Kubernetes mounts a secret */
            say("other users of this host may read the key in %s; chmod 600 keeps them out", file);
    } else if (variable) {
        key->source = xstrdup("TUTTI_KEY");
        text = xstrdup(variable);
    } else {
        key->source = xasprintf("%s/.tutti/join-key", home_dir());
        text = read_home_key(key->source, err);
    }
    unsetenv("TUTTI_KEY");
    bool ok = text && derive(text, key, err);
    free(text);
    return ok;
}

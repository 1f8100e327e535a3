#include "lib/link/tls.h"

#include <dlfcn.h>
#include <errno.h>
#include <openssl/err.h>
#include <openssl/sha.h>
#include <openssl/ssl.h>
#include <stdio.h>
#include <string.h>

#if OPENSSL_VERSION_NUMBER >= 0x30000000
#define LIBSSL "libssl.so." OPENSSL_MSTR(OPENSSL_SHLIB_VERSION)
#else
#define LIBSSL "libssl.so." SHLIB_VERSION_NUMBER
#define SSL_OP_IGNORE_UNEXPECTED_EOF 0 /* it shows as a failed system call without an errno */
#endif

enum {
    BUFFER_SIZE = 128 << 10 /* eight records to a system call */
};

/* clang-format off */
#define OPENSSL_FUNCTIONS(F) \
    F(BIO_ctrl) F(BIO_f_buffer) F(BIO_new) F(BIO_new_socket) F(BIO_push) F(ERR_clear_error) \
    F(ERR_peek_last_error) F(SHA256) \
    F(OPENSSL_init_ssl) F(SSL_CTX_ctrl) F(SSL_CTX_free) F(SSL_CTX_new) F(SSL_CTX_set_ciphersuites) \
    F(SSL_CTX_set_num_tickets) F(SSL_CTX_set_options) \
    F(SSL_CTX_set_psk_client_callback) F(SSL_CTX_set_psk_server_callback) \
    F(SSL_do_handshake) F(SSL_free) F(SSL_get_error) F(SSL_get_ex_data) F(SSL_get_wbio) F(SSL_has_pending) \
    F(SSL_new) F(SSL_read) F(SSL_set_bio) F(SSL_set_accept_state) F(SSL_set_connect_state) \
    F(SSL_set_ex_data) F(SSL_set_fd) F(SSL_set_verify) F(SSL_write) F(TLS_method)
/* clang-format on */

/* Global because OpenSSL's callbacks give no other way to it. */
static struct {
#define DECLARE(name) __typeof__(name) *name;
    OPENSSL_FUNCTIONS(DECLARE)
#undef DECLARE
} openssl;

struct tls_context {
    uint8_t key[TLS_KEY_SIZE];
    SSL_CTX *ssl;
};

struct tls {
    const struct tls_context *context;
    SSL *ssl;
    int fd;
    char identity[32];
};

static bool load_openssl(struct error *err)
{
    static const char *const names[] = {
#define NAME(name) #name,
        OPENSSL_FUNCTIONS(NAME)
#undef NAME
    };
    void *functions[COUNT_OF(names)];
    void *library = dlopen(LIBSSL, RTLD_LAZY | RTLD_LOCAL);

    _Static_assert(sizeof functions == sizeof openssl, "the table is an array of pointers");
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (!library || !(functions[i] = dlsym(library, names[i])))
            return error_set(err, "cannot load OpenSSL: %s", dlerror());
    memcpy(&openssl, functions, sizeof openssl);
    openssl.OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT | OPENSSL_INIT_NO_LOAD_SSL_STRINGS |
                                 OPENSSL_INIT_NO_LOAD_CRYPTO_STRINGS,
                             NULL);
    return true;
}

static unsigned offer_key(SSL *ssl, const char *hint, char *identity, unsigned identity_size,
                          unsigned char *key, unsigned key_size)
{
    const struct tls *tls = openssl.SSL_get_ex_data(ssl, 0);

    snprintf(identity, identity_size, "%s", tls->identity);
    memcpy(key, tls->context->key, TLS_KEY_SIZE);
    return TLS_KEY_SIZE;
}

static unsigned find_key(SSL *ssl, const char *identity, unsigned char *key, unsigned key_size)
{
    const struct tls *tls = openssl.SSL_get_ex_data(ssl, 0);

    if (!identity || strcmp(identity, tls->identity) != 0)
        return 0;
    memcpy(key, tls->context->key, TLS_KEY_SIZE);
    return TLS_KEY_SIZE;
}

static bool prepare(struct tls_context *context, struct error *err)
{
    if (!load_openssl(err))
        return false;
    SSL_CTX *ssl = openssl.SSL_CTX_new(openssl.TLS_method());
    if (!ssl || !openssl.SSL_CTX_ctrl(ssl, SSL_CTRL_SET_MIN_PROTO_VERSION, TLS1_3_VERSION, NULL) ||
        !openssl.SSL_CTX_set_ciphersuites(ssl, "TLS_AES_128_GCM_SHA256")) {
        openssl.SSL_CTX_free(ssl);
        return error_set(err, "OpenSSL here does not offer TLS 1.3 with AES-GCM");
    }
    openssl.SSL_CTX_set_psk_client_callback(ssl, offer_key);
    openssl.SSL_CTX_set_psk_server_callback(ssl, find_key);
    openssl.SSL_CTX_set_num_tickets(ssl, 0);
    /* Frames carry their own size, so a truncation is noticed without close_notify. */
    openssl.SSL_CTX_set_options(ssl, SSL_OP_IGNORE_UNEXPECTED_EOF);
    openssl.SSL_CTX_ctrl(ssl, SSL_CTRL_MODE,
                         SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER, NULL);
    context->ssl = ssl;
    return true;
}

bool tls_derive_key(const char *text, uint8_t key[TLS_KEY_SIZE], struct error *err)
{
    return load_openssl(err) && openssl.SHA256((const unsigned char *)text, strlen(text), key);
}

struct tls_context *tls_context_new(const uint8_t key[TLS_KEY_SIZE])
{
    struct tls_context *context = xcalloc(1, sizeof *context);

    memcpy(context->key, key, TLS_KEY_SIZE);
    return context;
}

void tls_context_set_key(struct tls_context *context, const uint8_t key[TLS_KEY_SIZE])
{
    memcpy(context->key, key, TLS_KEY_SIZE);
}

void tls_context_free(struct tls_context *context)
{
    if (context && context->ssl)
        openssl.SSL_CTX_free(context->ssl);
    free(context);
}

struct tls *tls_new(struct tls_context *context, int fd, uint32_t listener, bool accepting, struct error *err)
{
    if (!context->ssl && !prepare(context, err))
        return NULL;
    struct tls *tls = xmalloc(sizeof *tls);

    *tls = (struct tls){.context = context, .ssl = openssl.SSL_new(context->ssl), .fd = fd};
    if (!tls->ssl || !openssl.SSL_set_fd(tls->ssl, fd) || !openssl.SSL_set_ex_data(tls->ssl, 0, tls))
        abort();
    snprintf(tls->identity, sizeof tls->identity, "node %u", listener);
    /* A listener has no certificate and a dialer trusts none, so only the key can complete a handshake. */
    openssl.SSL_set_verify(tls->ssl, accepting ? SSL_VERIFY_NONE : SSL_VERIFY_PEER, NULL);
    (accepting ? openssl.SSL_set_accept_state : openssl.SSL_set_connect_state)(tls->ssl);
    return tls;
}

void tls_free(struct tls *tls)
{
    if (tls)
        openssl.SSL_free(tls->ssl);
    free(tls);
}

/* Buffers both directions. This comes after the handshake, so that a failed one costs no buffers. */
static void add_buffers(struct tls *tls)
{
    BIO *buffer = openssl.BIO_new(openssl.BIO_f_buffer());
    BIO *socket = openssl.BIO_new_socket(tls->fd, BIO_NOCLOSE);

    if (!buffer || !socket || openssl.BIO_ctrl(buffer, BIO_C_SET_BUFF_SIZE, BUFFER_SIZE, NULL) <= 0)
        abort();
    openssl.BIO_push(buffer, socket);
    openssl.SSL_set_bio(tls->ssl, buffer, buffer);
}

enum tls_progress tls_handshake(struct tls *tls)
{
    switch (openssl.SSL_get_error(tls->ssl, openssl.SSL_do_handshake(tls->ssl))) {
    case SSL_ERROR_NONE:
        add_buffers(tls);
        return TLS_DONE;
    case SSL_ERROR_WANT_READ:
        return TLS_WANTS_READ;
    case SSL_ERROR_WANT_WRITE:
        return TLS_WANTS_WRITE;
    default: {
        bool alert = ERR_GET_REASON(openssl.ERR_peek_last_error()) >= SSL_AD_REASON_OFFSET;

        openssl.ERR_clear_error();
        return alert ? TLS_REFUSED : TLS_FAILED;
    }
    }
}

static ssize_t as_system_call(const struct tls *tls, int result)
{
    if (result > 0)
        return result;
    int errnum = errno, kind = openssl.SSL_get_error(tls->ssl, result);
    if (kind == SSL_ERROR_WANT_READ || kind == SSL_ERROR_WANT_WRITE) {
        errno = EAGAIN;
        return -1;
    }
    openssl.ERR_clear_error();
    errno = kind == SSL_ERROR_SYSCALL && errnum && errnum != EAGAIN ? errnum : EPROTO;
    return kind == SSL_ERROR_ZERO_RETURN || (kind == SSL_ERROR_SYSCALL && !errnum) ? 0 : -1;
}

static int clamp(size_t size)
{
    return size < INT_MAX ? (int)size : INT_MAX;
}

ssize_t tls_read(struct tls *tls, void *data, size_t size)
{
    return as_system_call(tls, openssl.SSL_read(tls->ssl, data, clamp(size)));
}

ssize_t tls_write(struct tls *tls, const void *data, size_t size)
{
    return as_system_call(tls, openssl.SSL_write(tls->ssl, data, clamp(size)));
}

int tls_flush(struct tls *tls)
{
    return openssl.BIO_ctrl(openssl.SSL_get_wbio(tls->ssl), BIO_CTRL_FLUSH, 0, NULL) > 0 ? 0 : -1;
}

bool tls_has_pending(const struct tls *tls)
{
    return openssl.SSL_has_pending(tls->ssl) ||
           openssl.BIO_ctrl(openssl.SSL_get_wbio(tls->ssl), BIO_CTRL_PENDING, 0, NULL) > 0;
}

/* OpenSSL contexts, and the job's untrusted ClientHello. */
#include "runner/gateway/tls.h"

#include <dirent.h>
#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/mem.h"

enum {
    MAX_CA_FILE_BYTES = 16 << 20,
    MAX_HELLO_BYTES = 32 * 1024,
    MAX_HELLO_RECORDS = 512,
};

struct tls {
    SSL_CTX *to_job, *to_server;
    bool system_trusted;
};

/* What a look at a ClientHello found. */
struct peek {
    struct hello *hello;
    bool valid;
};

DEFINE_DROP(ssl_drop, SSL *, SSL_free)

static struct span hello_extension(SSL *ssl, unsigned type)
{
    const unsigned char *data;
    size_t len;

    return SSL_client_hello_get0_ext(ssl, type, &data, &len) ? span_from(data, len) : span_of(NULL);
}

/* Takes bytes that follow their big-endian length. */
static bool take_vector(struct span *rest, size_t length_bytes, struct span *out)
{
    size_t len = 0;
    unsigned char byte;

    for (size_t i = 0; i < length_bytes; i++) {
        if (!span_read(rest, &byte, 1))
            return false;
        len = len << 8 | byte;
    }
    return span_take(rest, len, out);
}

/* Exactly one name, or a server could read another than the gateway did. */
static bool parse_name(struct span extension, struct hello *hello)
{
    struct span list, name;
    unsigned char type;

    if (!extension.data)
        return true;
    return take_vector(&extension, 2, &list) && extension.len == 0 && span_read(&list, &type, 1) &&
           type == TLSEXT_NAMETYPE_host_name && take_vector(&list, 2, &name) && list.len == 0 &&
           host_normalise(name, hello->name);
}

static bool parse_protocols(struct span extension, struct hello *hello)
{
    struct span list, name;
    bool http2 = false;

    if (!extension.data)
        return true;
    if (!take_vector(&extension, 2, &list))
        return false;
    while (list.len) {
        if (!take_vector(&list, 1, &name) || name.len == 0)
            return false;
        if (span_is(name, "h2") || span_is(name, "grpc-exp")) {
            http2 = true;
        } else if (name.len < sizeof(hello->protocols) - hello->protocols_len) {
            memcpy(hello->protocols + hello->protocols_len, name.data - 1, name.len + 1);
            hello->protocols_len += name.len + 1;
        }
    }
    hello->needs_http2 = http2 && hello->protocols_len == 0;
    return true;
}

/* A handshake without a certificate is only a look, and stops here. */
static int on_hello(SSL *ssl, int *alert, void *unused)
{
    struct peek *peek = SSL_get_app_data(ssl);

    (void)alert;
    (void)unused;
    if (SSL_get_certificate(ssl))
        return SSL_CLIENT_HELLO_SUCCESS;
    peek->valid =
        parse_name(hello_extension(ssl, TLSEXT_TYPE_server_name), peek->hello) &&
        parse_protocols(hello_extension(ssl, TLSEXT_TYPE_application_layer_protocol_negotiation),
                        peek->hello);
    return SSL_CLIENT_HELLO_RETRY;
}

/* Whether the input ends where a record does, so that another look can be worth its cost. */
static int check_records(struct span input)
{
    struct span header, body;
    int count = 0;

    while (span_take(&input, 3, &header)) {
        if (header.data[0] != SSL3_RT_HANDSHAKE)
            return count ? 0 : -EBADMSG;
        if (!take_vector(&input, 2, &body))
            break;
        if (++count > MAX_HELLO_RECORDS)
            return -EBADMSG;
        if (input.len == 0)
            return 0;
    }
    return -EAGAIN;
}

int tls_read_hello(struct tls *t, struct span input, struct hello *out)
{
    struct peek peek = { .hello = out };
    int rc = check_records(input);

    *out = (struct hello){ 0 };
    if (rc == 0) {
        AUTO(ssl_drop) SSL *ssl = SSL_new(t->to_job);
        BIO *source = BIO_new_mem_buf(input.data, (int)input.len);

        if (!ssl || !source)
            abort(); /* out of memory */
        BIO_set_mem_eof_return(source, -1);
        SSL_set_bio(ssl, source, BIO_new(BIO_s_null()));
        SSL_set_app_data(ssl, &peek);
        ERR_clear_error();
        bool more = SSL_get_error(ssl, SSL_accept(ssl)) == SSL_ERROR_WANT_READ;

        rc = peek.valid ? 0 : more ? -EAGAIN : -EBADMSG;
    }
    return rc == -EAGAIN && input.len >= MAX_HELLO_BYTES ? -EBADMSG : rc;
}

static int select_protocol(SSL *ssl, const unsigned char **out, unsigned char *out_len,
                           const unsigned char *offered, unsigned offered_len, void *unused)
{
    const struct hello *hello = SSL_get_app_data(ssl);

    (void)offered;
    (void)offered_len;
    (void)unused;
    if (hello->protocols_len == 0)
        return SSL_TLSEXT_ERR_NOACK;
    *out = hello->protocols + 1;
    *out_len = hello->protocols[0];
    return SSL_TLSEXT_ERR_OK;
}

/* Only certificates are passed on: such a file may hold a private key as well. */
static int trust_file(struct tls *t, const char *path, struct buf *pem, struct error *err)
{
    AUTO(buf_free) struct buf text = { 0 };
    int rc = io_read_file(AT_FDCWD, path, MAX_CA_FILE_BYTES, &text);
    size_t before = pem->len;
    X509 *certificate;

    if (rc < 0)
        return error_set(err, rc, "read the certificate authority %s", path);
    BIO *source = BIO_new_mem_buf(buf_text(&text), (int)text.len);

    while (source && (certificate = PEM_read_bio_X509(source, NULL, NULL, ""))) {
        if (X509_STORE_add_cert(SSL_CTX_get_cert_store(t->to_server), certificate))
            certificate_add_pem(certificate, pem);
        X509_free(certificate);
    }
    BIO_free(source);
    ERR_clear_error();
    if (pem->len > before)
        return 0;
    rc = error_fail(err, EINVAL, "%s holds no PEM certificate", path);
    error_remedy(err, "convert a DER file with: openssl x509 -inform der -in FILE -out FILE.pem");
    return rc;
}

int tls_new(const struct strlist *ca_files, struct buf *pem, struct tls **out, struct error *err)
{
    struct tls *t = mem_alloc(sizeof(*t));
    int rc = 0;

    t->to_job = SSL_CTX_new(TLS_server_method());
    t->to_server = SSL_CTX_new(TLS_client_method());
    if (!t->to_job || !t->to_server)
        rc = error_fail(err, EIO, "OpenSSL could not set up TLS");
    for (size_t i = 0; rc == 0 && i < ca_files->count; i++)
        rc = trust_file(t, ca_files->items[i], pem, err);
    if (rc < 0) {
        tls_free(t);
        return rc;
    }
    SSL_CTX_set_client_hello_cb(t->to_job, on_hello, NULL);
    SSL_CTX_set_alpn_select_cb(t->to_job, select_protocol, NULL);
    SSL_CTX_set_session_cache_mode(t->to_job, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_options(t->to_job, SSL_OP_NO_TICKET);
    SSL_CTX_set_num_tickets(t->to_job, 0);
    SSL_CTX_set_min_proto_version(t->to_server, TLS1_2_VERSION);
    SSL_CTX_set_verify(t->to_server, SSL_VERIFY_PEER, NULL);
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(t->to_server), X509_V_FLAG_PARTIAL_CHAIN);
    *out = t;
    return 0;
}

void tls_free(struct tls *t)
{
    if (!t)
        return;
    SSL_CTX_free(t->to_job);
    SSL_CTX_free(t->to_server);
    free(t);
}

static bool has_hashed_certificates(const char *path)
{
    DIR *folder = opendir(path);
    struct dirent *entry = NULL;

    if (!folder)
        return false;
    while ((entry = readdir(folder)) && !span_ends(span_of(entry->d_name), ".0"))
        continue;
    bool found = entry != NULL;

    closedir(folder);
    return found;
}

/* Parsing the system's bundle takes tens of milliseconds; its hashed folder is read on demand. */
static void trust_system(struct tls *t)
{
    if (t->system_trusted)
        return;
    t->system_trusted = true;
    SSL_CTX_set_default_verify_dir(t->to_server);
    if (getenv(X509_get_default_cert_file_env()) || getenv(X509_get_default_cert_dir_env()) ||
        !has_hashed_certificates(X509_get_default_cert_dir()))
        SSL_CTX_set_default_verify_file(t->to_server);
}

SSL *tls_to_server(struct tls *t, const char *host, const struct hello *hello)
{
    struct ip ip;

    trust_system(t);
    AUTO(ssl_drop) SSL *ssl = SSL_new(t->to_server);

    if (!ssl)
        return NULL;
    SSL_set_connect_state(ssl);
    SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    if (ip_parse(host, &ip) ? !X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), host)
                            : !SSL_set_tlsext_host_name(ssl, host) || !SSL_set1_host(ssl, host))
        return NULL;
    if (SSL_set_alpn_protos(ssl, hello->protocols, (unsigned)hello->protocols_len) != 0)
        return NULL;
    return TAKE(ssl);
}

void tls_adopt_protocol(const SSL *server, struct hello *hello)
{
    const unsigned char *chosen;
    unsigned len;

    SSL_get0_alpn_selected(server, &chosen, &len);
    hello->protocols_len = 0;
    if (len == 0 || len >= sizeof(hello->protocols))
        return;
    hello->protocols[0] = (unsigned char)len;
    memcpy(hello->protocols + 1, chosen, len);
    hello->protocols_len = len + 1;
}

SSL *tls_to_job(struct tls *t, struct authority *a, const char *host, struct hello *hello)
{
    AUTO(ssl_drop) SSL *ssl = SSL_new(t->to_job);

    if (!ssl || !authority_certify(a, host, ssl))
        return NULL;
    SSL_set_accept_state(ssl);
    SSL_set_app_data(ssl, hello);
    return TAKE(ssl);
}

/* Makes certificates that strict clients accept: with key usages and key identifiers. */
#include "runner/gateway/authority.h"

#include <openssl/rand.h>
#include <openssl/x509v3.h>

#include "base/cleanup.h"
#include "base/map.h"
#include "base/mem.h"
#include "runner/policy/host.h"

enum {
    MAX_CACHED = 1024
};

struct authority {
    EVP_PKEY *key, *server_key;
    X509 *certificate;
    struct map issued; /* host -> X509 */
};

struct extension {
    int nid;
    const char *value;
};

DEFINE_DROP(certificate_drop, X509 *, X509_free)

static bool add_extensions(X509 *certificate, X509 *issuer, const struct extension *list)
{
    X509V3_CTX context;

    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    for (; list->value; list++) {
        X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, &context, list->nid, list->value);
        bool added = extension && X509_add_ext(certificate, extension, -1);

        X509_EXTENSION_free(extension);
        if (!added)
            return false;
    }
    return true;
}

/* Valid at any likely time, because a replayed job reads the clock of its recording. */
static X509 *issue(const struct authority *a, const char *name, EVP_PKEY *key,
                   const struct extension *extensions)
{
    AUTO(certificate_drop) X509 *made = X509_new();
    X509 *issuer = a->certificate ? a->certificate : made;
    uint64_t serial;

    if (made && RAND_bytes((unsigned char *)&serial, sizeof(serial)) == 1 &&
        X509_set_version(made, X509_VERSION_3) &&
        ASN1_INTEGER_set_uint64(X509_get_serialNumber(made), serial | 1) &&
        ASN1_TIME_set_string_X509(X509_getm_notBefore(made), "20000101000000Z") &&
        ASN1_TIME_set_string_X509(X509_getm_notAfter(made), "20991231000000Z") &&
        X509_NAME_add_entry_by_txt(X509_get_subject_name(made), "CN", MBSTRING_ASC,
                                   (const unsigned char *)name, -1, -1, 0) &&
        X509_set_issuer_name(made, X509_get_subject_name(issuer)) && X509_set_pubkey(made, key) &&
        add_extensions(made, issuer, extensions) && X509_sign(made, a->key, EVP_sha256()))
        return TAKE(made);
    return NULL;
}

int authority_new(struct authority **out, struct error *err)
{
    static const struct extension extensions[] = {
        { NID_basic_constraints, "critical,CA:TRUE,pathlen:0" },
        { NID_key_usage, "critical,keyCertSign,cRLSign" },
        { NID_subject_key_identifier, "hash" },
        { 0 },
    };
    struct authority *a = mem_alloc(sizeof(*a));

    a->key = EVP_EC_gen("P-256");
    a->server_key = EVP_EC_gen("P-256");
    if (a->key && a->server_key)
        a->certificate = issue(a, "sandtape authority for one run", a->key, extensions);
    if (!a->certificate) {
        authority_free(a);
        return error_fail(err, EIO, "OpenSSL could not make the run's certificate authority");
    }
    *out = a;
    return 0;
}

static void release_certificate(void *certificate)
{
    X509_free(certificate);
}

void authority_free(struct authority *a)
{
    if (!a)
        return;
    map_clear(&a->issued, release_certificate);
    X509_free(a->certificate);
    EVP_PKEY_free(a->key);
    EVP_PKEY_free(a->server_key);
    free(a);
}

static X509 *issue_for_host(const struct authority *a, const char *host)
{
    struct ip ip;
    AUTO(mem_drop) char *name = mem_printf("%s:%s", ip_parse(host, &ip) ? "IP" : "DNS", host);
    const struct extension extensions[] = {
        { NID_basic_constraints, "critical,CA:FALSE" },
        { NID_key_usage, "critical,digitalSignature" },
        { NID_ext_key_usage, "serverAuth" },
        { NID_subject_key_identifier, "hash" },
        { NID_authority_key_identifier, "keyid" },
        { NID_subject_alt_name, name },
        { 0 },
    };

    return issue(a, strlen(host) <= ub_common_name ? host : "sandtape", a->server_key, extensions);
}

bool authority_certify(struct authority *a, const char *host, SSL *tls)
{
    X509 *certificate = map_get(&a->issued, span_of(host));

    if (!certificate) {
        certificate = issue_for_host(a, host);
        if (!certificate)
            return false;
        if (map_count(&a->issued) >= MAX_CACHED)
            map_clear(&a->issued, release_certificate);
        map_put(&a->issued, span_of(host), certificate);
    }
    return SSL_use_certificate(tls, certificate) == 1 &&
           SSL_use_PrivateKey(tls, a->server_key) == 1;
}

void certificate_add_pem(const X509 *certificate, struct buf *out)
{
    BIO *memory = BIO_new(BIO_s_mem());
    char *text;

    if (memory && PEM_write_bio_X509(memory, certificate)) {
        long len = BIO_get_mem_data(memory, &text);

        buf_add(out, text, (size_t)len);
    }
    BIO_free(memory);
}

void authority_add_pem(const struct authority *a, struct buf *out)
{
    certificate_add_pem(a->certificate, out);
}

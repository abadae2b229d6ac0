/* resolv.conf, hosts, the certificate bundles, and the variables that point to those. */
#include "runner/gateway/supplies.h"

#include <fcntl.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/mem.h"
#include "runner/gateway/routes.h"

#define BUNDLE_PATH "/etc/ssl/certs/ca-certificates.crt"
#define EXTRA_PATH "/etc/ssl/certs/sandtape-ca.pem"

enum {
    MAX_BUNDLE_BYTES = 16 << 20
};

static void add_file(struct supplies *s, const char *path, struct buf content)
{
    s->contents[s->file_count] = content;
    s->files[s->file_count++] = (struct sandbox_file){ path, buf_span(&content) };
}

void supplies_add_resolver(struct supplies *s, const char *hostname)
{
    struct ip resolver = ip_from_v4(RESOLVER_ADDRESS);
    struct buf conf = { 0 }, hosts = { 0 };
    char address[IP_TEXT_SIZE];

    buf_printf(&conf, "nameserver %s\n", ip_format(&resolver, address));
    add_file(s, "/etc/resolv.conf", conf);
    buf_add_text(&hosts, "127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n");
    if (hostname)
        buf_printf(&hosts, "127.0.1.1 %s\n", hostname);
    add_file(s, "/etc/hosts", hosts);
}

/* Passed-through TLS and STARTTLS show the job a server's real certificate. */
static void add_system_authorities(struct buf *bundle)
{
    static const char *const paths[] = { BUNDLE_PATH, "/etc/pki/tls/certs/ca-bundle.crt",
                                         "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem" };

    for (size_t i = 0; i < COUNT_OF(paths); i++)
        if (io_read_file(AT_FDCWD, paths[i], MAX_BUNDLE_BYTES, bundle) >= 0)
            return;
}

void supplies_add_trust(struct supplies *s, struct span authorities)
{
    static const char *const bundle_variables[] = {
        "SSL_CERT_FILE",     "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "PIP_CERT",  "GIT_SSL_CAINFO",
        "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE",  "CONDA_SSL_VERIFY",   "DENO_CERT",
    };
    struct buf bundle = { 0 }, extra = { 0 };

    buf_add_span(&extra, authorities);
    add_file(s, EXTRA_PATH, extra);
    buf_add_span(&bundle, authorities);
    add_system_authorities(&bundle);
    add_file(s, BUNDLE_PATH, bundle);
    for (size_t i = 0; i < COUNT_OF(bundle_variables); i++) {
        AUTO(mem_drop) char *variable = mem_printf("%s=" BUNDLE_PATH, bundle_variables[i]);

        strlist_add(&s->variables, variable);
    }
    strlist_add(&s->variables, "NODE_EXTRA_CA_CERTS=" EXTRA_PATH);
}

bool supplies_is_bundle(struct span path)
{
    /* Some systems reach the folder through a link. */
    return span_starts(path, "/etc/") && (span_ends(path, strrchr(BUNDLE_PATH, '/')) ||
                                          span_ends(path, strrchr(EXTRA_PATH, '/')));
}

void supplies_free(struct supplies *s)
{
    for (size_t i = 0; i < s->file_count; i++)
        buf_free(&s->contents[i]);
    strlist_free(&s->variables);
}

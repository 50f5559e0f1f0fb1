//! Web servers that other people wrote, serving files over HTTPS at `localhost`.

use std::path::Path;

use anyhow::Result;
use tokio::process::Command;

use crate::{Outside, Site};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WebServer {
    Caddy,
    Nginx,
    /// `openssl s_server`, which speaks HTTP/1.0 and ends each body by closing the connection.
    OpenSsl,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Strictness {
    /// The server is told nothing but its address, its files and its certificate, which is RSA.
    Default,
    /// TLS 1.3 with P-384 and nothing else, a rarer certificate, and whatever compression the server has.
    Strictest,
}

impl WebServer {
    /// Serves `files`, each a path and its bytes, with a certificate under the root of `site`.
    pub async fn start(self, strictness: Strictness, site: &Site, files: &[(&str, &[u8])]) -> Result<Outside> {
        let certificate = site.certificate_pem(match (self, strictness) {
            (_, Strictness::Default) => "chain.key-rsa",
            (Self::Caddy | Self::Nginx, Strictness::Strictest) => "chain.key-p384",
            (Self::OpenSsl, Strictness::Strictest) => "chain.key-ed25519",
        })?;
        let mut server = Outside::start("https", |port, folder| {
            let folder = folder.path();
            std::fs::write(folder.join("chain.pem"), certificate.chain)?;
            std::fs::write(folder.join("key.pem"), certificate.key)?;
            for (path, bytes) in files {
                let file = folder.join(path);
                std::fs::create_dir_all(file.parent().unwrap_or(folder))?;
                std::fs::write(file, bytes)?;
            }
            match self {
                Self::Caddy => caddy(strictness, port, folder),
                Self::Nginx => nginx(strictness, port, folder),
                Self::OpenSsl => Ok(openssl(strictness, port)),
            }
        })
        .await?;
        server.url.set_host(Some("localhost"))?;
        Ok(server)
    }
}

fn caddy(strictness: Strictness, port: u16, folder: &Path) -> Result<Command> {
    let (server_settings, site_settings) = match strictness {
        Strictness::Default => ("", "tls chain.pem key.pem"),
        Strictness::Strictest => (
            "strict_sni_host on",
            "tls chain.pem key.pem {
                protocols tls1.3
                curves secp384r1
            }
            encode zstd gzip",
        ),
    };
    let settings = format!(
        "{{
            admin off
            default_bind 127.0.0.1
            auto_https disable_redirects
            servers {{
                {server_settings}
            }}
        }}
        localhost:{port} {{
            {site_settings}
            file_server
        }}"
    );
    std::fs::write(folder.join("Caddyfile"), settings)?;
    let mut caddy = Command::new("caddy");
    caddy.arg("run").env("XDG_DATA_HOME", folder).env("XDG_CONFIG_HOME", folder);
    Ok(caddy)
}

fn nginx(strictness: Strictness, port: u16, folder: &Path) -> Result<Command> {
    let strict_settings = match strictness {
        Strictness::Default => String::new(),
        Strictness::Strictest => format!(
            "ssl_protocols TLSv1.3;
            ssl_ecdh_curve secp384r1;
            ssl_conf_command Ciphersuites TLS_AES_256_GCM_SHA384;
            ssl_session_tickets off;
            gzip on;
            brotli on;
            server {{
                listen 127.0.0.1:{port} ssl http2 default_server;
                ssl_reject_handshake on;
            }}"
        ),
    };
    let brotli = Outside::tool("nginx/usr/lib/nginx/modules/ngx_http_brotli_filter_module.so")?;
    // One process in the foreground ends with the test. Every path is its own, since Debian's lie under /var.
    let settings = format!(
        "load_module {brotli:?};
        daemon off;
        master_process off;
        pid nginx.pid;
        events {{}}
        http {{
            access_log off;
            client_body_temp_path spool;
            proxy_temp_path spool;
            fastcgi_temp_path spool;
            uwsgi_temp_path spool;
            scgi_temp_path spool;
            {strict_settings}
            server {{
                listen 127.0.0.1:{port} ssl;
                server_name localhost;
                ssl_certificate chain.pem;
                ssl_certificate_key key.pem;
                root .;
            }}
        }}"
    );
    std::fs::write(folder.join("nginx.conf"), settings)?;
    let mut nginx = Command::new(Outside::tool("nginx/usr/sbin/nginx")?);
    nginx.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder);
    Ok(nginx)
}

fn openssl(strictness: Strictness, port: u16) -> Command {
    let mut openssl = Command::new("openssl");
    openssl.args(["s_server", "-WWW", "-accept", &format!("127.0.0.1:{port}")]);
    // It sends its own certificate twice this way, as many careless servers do.
    openssl.args(["-cert", "chain.pem", "-cert_chain", "chain.pem", "-key", "key.pem"]);
    if strictness == Strictness::Strictest {
        openssl.args(["-tls1_3", "-groups", "P-384", "-ciphersuites", "TLS_CHACHA20_POLY1305_SHA256"]);
        openssl.args(["-num_tickets", "0", "-no_middlebox", "-strict"]);
    }
    openssl
}

//! A bare HTTPS client, for tests that look at a handshake or hold a request half sent.

use std::io::{BufRead, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::sync::Arc;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use serde_json::Value;

use crate::json::text;
use crate::wait::PATIENCE;

pub struct Connection(StreamOwned<ClientConnection, TcpStream>);

impl Connection {
    /// Shakes hands with a loopback port, offering HTTP/2. Fails unless these CAs vouch for it as `host`.
    pub fn open(port: u16, host: &str, authorities_pem: &str) -> Result<Self> {
        Self::over(TcpStream::connect((Ipv4Addr::LOCALHOST, port))?, host, authorities_pem)
    }

    pub fn over(mut socket: TcpStream, host: &str, authorities_pem: &str) -> Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(authorities_pem.as_bytes()).flatten());
        #[allow(deprecated, reason = "ring is the only provider that is built")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        let mut config = builder.with_root_certificates(roots).with_no_client_auth();
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        let mut session = ClientConnection::new(Arc::new(config), host.to_owned().try_into()?)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        session.complete_io(&mut socket)?;
        Ok(Self(StreamOwned::new(session, socket)))
    }

    pub fn presented(&self, certificate_pem: &str) -> bool {
        let expected = CertificateDer::from_pem_slice(certificate_pem.as_bytes());
        expected.is_ok_and(|expected| self.0.conn.peer_certificates().and_then(<[_]>::first) == Some(&expected))
    }

    pub fn chose_http2(&self) -> bool {
        self.0.conn.alpn_protocol() == Some(b"h2")
    }

    pub fn send(&mut self, bytes: &str) -> Result<()> {
        self.0.write_all(bytes.as_bytes())?;
        Ok(self.0.flush()?)
    }

    pub fn line(&mut self) -> Result<String> {
        let mut line = String::new();
        anyhow::ensure!(self.0.read_line(&mut line)? > 0, "the connection is closed");
        Ok(line)
    }

    /// The status code and body of the next response, which may be an interim one.
    pub fn response(&mut self) -> Result<(u16, String)> {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            let mut byte = [0];
            self.0.read_exact(&mut byte)?;
            head.push(byte[0].into());
        }
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap_or("0");
        let mut body = vec![0; length.parse()?];
        self.0.read_exact(&mut body)?;
        Ok((head.split(' ').nth(1).context("the answer has no status")?.parse()?, String::from_utf8(body)?))
    }

    pub fn get(mut self, path: &str, token: Option<&str>) -> Result<(u16, String)> {
        let authorization = token.map(|token| format!("Authorization: Bearer {token}\r\n")).unwrap_or_default();
        self.send(&format!("GET {path} HTTP/1.1\r\nHost: localhost\r\n{authorization}\r\n"))?;
        self.response()
    }
}

/// The text in a Secret's entry or a `caBundle`, empty if there is none.
pub fn decode(encoded: &Value) -> String {
    String::from_utf8_lossy(&BASE64_STANDARD.decode(text(encoded)).unwrap_or_default()).into_owned()
}

pub fn encode(pem: &str) -> String {
    BASE64_STANDARD.encode(pem)
}

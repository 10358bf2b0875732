//! Listening addresses, written as Go programs take them.

use std::fmt;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::str::FromStr;

use anyhow::{Context, Result};
use serde::Serialize;
use tokio::net::TcpListener;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(into = "String")]
pub(crate) enum BindAddress {
    Off,
    /// An empty host means every interface.
    On {
        host: String,
        port: u16,
    },
}

impl BindAddress {
    pub(crate) fn everywhere(port: u16) -> Self {
        Self::On { host: String::new(), port }
    }

    /// Opens the port, unless it is turned off.
    pub async fn listen(&self) -> Result<Option<TcpListener>> {
        let Self::On { host, port } = self else { return Ok(None) };
        let listener = if host.is_empty() {
            // The first takes IPv4 too; the second is for a kernel without IPv6.
            let wildcards: [SocketAddr; 2] =
                [(Ipv6Addr::UNSPECIFIED, *port).into(), (Ipv4Addr::UNSPECIFIED, *port).into()];
            TcpListener::bind(wildcards.as_slice()).await
        } else {
            TcpListener::bind(self.to_string()).await
        };
        listener.map(Some).with_context(|| format!("cannot listen on {self}"))
    }
}

impl FromStr for BindAddress {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if matches!(text, "" | "0") {
            return Ok(Self::Off);
        }
        text.rsplit_once(':')
            .and_then(|(host, port)| Some(Self::On { host: host.into(), port: port.parse().ok()? }))
            .ok_or_else(|| format!(r#"{text:?} is not an address: write ":8443", "127.0.0.1:8443", or "0" for off"#))
    }
}

impl fmt::Display for BindAddress {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Off => formatter.write_str("0"),
            Self::On { host, port } => write!(formatter, "{host}:{port}"),
        }
    }
}

impl From<BindAddress> for String {
    fn from(address: BindAddress) -> Self {
        address.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_print_as_they_were_written() {
        for text in [":8443", "localhost:0", "127.0.0.1:8080", "[::1]:8080", "0"] {
            assert_eq!(text.parse::<BindAddress>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn an_address_needs_a_valid_port() {
        for text in ["8443", "localhost", ":https", ":70000"] {
            assert!(text.parse::<BindAddress>().is_err(), "{text}");
        }
    }
}

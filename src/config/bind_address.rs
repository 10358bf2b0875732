//! Listening addresses, written as Go programs take them.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;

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

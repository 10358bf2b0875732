//! The self-signed certificate that the sandbox's own servers share.

use anyhow::Result;

use super::network::{GATEWAY, KUBERNETES_SERVICE};

pub struct Certificate {
    pub der: Vec<u8>,
    pub pem: String,
    pub key_pem: String,
}

impl Certificate {
    pub fn for_own_addresses() -> Result<Self> {
        let made = rcgen::generate_simple_self_signed(
            ["127.0.0.1", "localhost", GATEWAY, KUBERNETES_SERVICE].map(String::from),
        )?;
        Ok(Self { der: made.cert.der().to_vec(), pem: made.cert.pem(), key_pem: made.signing_key.serialize_pem() })
    }
}

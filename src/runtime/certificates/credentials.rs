//! What the Secret holds, and how to issue and check it.

use anyhow::{Context, Result};
use chrono::{DateTime, Datelike, TimeDelta, Utc};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
};
use rustls::RootCertStore;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, UnixTime};

use super::serving::{certified_key, expiry};
use crate::config::file::CertManagement;
use crate::util::crypto;

const LIFETIME: TimeDelta = TimeDelta::days(365);
/// Certificates start this early, for an API server whose clock is behind.
const BACKDATING: TimeDelta = TimeDelta::days(1);

pub(super) struct Names {
    authority: String,
    organization: String,
    host: String,
}

impl Names {
    pub fn new(config: &CertManagement, namespace: &str) -> Self {
        Self {
            authority: config.certificate_name.clone(),
            organization: config.certificate_org.clone(),
            host: format!("{}.{namespace}.svc", config.webhook_service_name),
        }
    }
}

/// All in PEM, and any of it may be missing or garbled.
#[derive(Clone, Default)]
pub(super) struct Credentials {
    /// The CAs that the API server should trust, newest first.
    pub authorities: String,
    /// The key of the newest CA.
    pub authority_key: String,
    pub certificate: String,
    pub key: String,
}

impl Credentials {
    pub fn read(secret: &Secret) -> Self {
        let entry = |key| {
            let bytes = secret.data.as_ref().and_then(|data| data.get(key));
            bytes.map(|bytes| String::from_utf8_lossy(&bytes.0).into_owned()).unwrap_or_default()
        };
        Self {
            authorities: entry("ca.crt"),
            authority_key: entry("ca.key"),
            certificate: entry("tls.crt"),
            key: entry("tls.key"),
        }
    }

    pub fn write(&self, secret: &mut Secret) {
        let entries = [
            ("ca.crt", &self.authorities),
            ("ca.key", &self.authority_key),
            ("tls.crt", &self.certificate),
            ("tls.key", &self.key),
        ];
        secret
            .data
            .get_or_insert_default()
            .extend(entries.map(|(key, pem)| (key.into(), ByteString(pem.clone().into()))));
    }

    /// Checks the certificate as the API server would at that time.
    pub fn verify(&self, names: &Names, time: DateTime<Utc>) -> Result<()> {
        let mut roots = RootCertStore::empty();
        for authority in self.unexpired_authorities(time) {
            roots.add_parsable_certificates(CertificateDer::from_pem_slice(authority.as_bytes()));
        }
        let served = certified_key(&self.certificate, &self.key)?;
        let (leaf, intermediates) = served.cert.split_first().context("there is no certificate")?;
        let time = UnixTime::since_unix_epoch((time - DateTime::UNIX_EPOCH).to_std()?);
        let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), crypto()).build()?;
        verifier.verify_server_cert(leaf, intermediates, &names.host.as_str().try_into()?, &[], time)?;
        Ok(())
    }

    /// Puts a new CA before the unexpired ones. It has no DNS name, which makes the Go operator,
    /// unable to use its key, replace it after a rollback.
    pub fn with_new_authority(&self, names: &Names, now: DateTime<Utc>) -> Result<Self> {
        let mut params = parameters(&names.authority, Vec::new(), now)?;
        params.distinguished_name.push(DnType::OrganizationName, &names.organization);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let key = KeyPair::generate()?;
        let mut authorities = params.self_signed(&key)?.pem();
        authorities.extend(self.unexpired_authorities(now).flat_map(|pem| [pem, "\n"]));
        Ok(Self { authorities, authority_key: key.serialize_pem(), ..self.clone() })
    }

    /// Has the newest CA sign a new certificate.
    pub fn with_new_certificate(&self, names: &Names, now: DateTime<Utc>) -> Result<Self> {
        let issuer = Issuer::from_ca_cert_pem(&self.authorities, KeyPair::from_pem(&self.authority_key)?)?;
        let mut params = parameters("appwrapper-operator", vec![names.host.clone()], now)?;
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        Ok(Self { certificate: params.signed_by(&key, &issuer)?.pem(), key: key.serialize_pem(), ..self.clone() })
    }

    fn unexpired_authorities(&self, time: DateTime<Utc>) -> impl Iterator<Item = &str> {
        self.authorities.split_inclusive("-----END CERTIFICATE-----").map(str::trim).filter(move |pem| {
            CertificateDer::from_pem_slice(pem.as_bytes()).is_ok_and(|der| expiry(&der).is_ok_and(|end| time < end))
        })
    }
}

fn parameters(common_name: &str, hosts: Vec<String>, now: DateTime<Utc>) -> Result<CertificateParams> {
    let midnight = |time: DateTime<Utc>| rcgen::date_time_ymd(time.year(), time.month() as u8, time.day() as u8);
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name.push(DnType::CommonName, common_name);
    params.not_before = midnight(now - BACKDATING);
    params.not_after = midnight(now + LIFETIME);
    Ok(params)
}

//! The webhooks' certificate: adopted, renewed, repaired, or left to another program.

use std::fs;
use std::path::Path;
use std::process::Command;

use chrono::{Datelike, TimeDelta, Utc};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair};
use sandbox::json::text;
use sandbox::prelude::*;
use sandbox::tls::{Connection, decode, encode};
use sandbox::tools;

use crate::clusters::options;

const HOME: &str = "appwrapper-system";
const HOST: &str = "appwrapper-webhook-service.appwrapper-system.svc";
const SECRET: &str = "appwrapper-webhook-server-cert";
const WEBHOOKS: [(&str, &str); 2] = [
    ("MutatingWebhookConfiguration", "appwrapper-mutating-webhook-configuration"),
    ("ValidatingWebhookConfiguration", "appwrapper-validating-webhook-configuration"),
];

/// A new connection to a replica, verified as the API server would verify it now.
pub fn connect(cluster: &Cluster, port: u16) -> anyhow::Result<Connection> {
    let [mutating, _] = bundles(cluster);
    Connection::open(port, HOST, &mutating)
}

fn bundles(cluster: &Cluster) -> [String; 2] {
    let stored = WEBHOOKS.map(|(kind, name)| cluster.api().get(kind, "", name).unwrap().unwrap());
    stored.map(|configuration| decode(&configuration["webhooks"][0]["clientConfig"]["caBundle"]))
}

fn set_bundles(cluster: &Cluster, authorities: &str) {
    let patch = json!([{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": encode(authorities)}]);
    for (kind, name) in WEBHOOKS {
        cluster.api().patch(kind, "", name, &patch).unwrap();
    }
}

fn secret(cluster: &Cluster, entry: &str) -> String {
    decode(&cluster.api().get("Secret", HOME, SECRET).unwrap().unwrap_or_default()["data"][entry])
}

fn all_present(cluster: &Cluster, certificate: &str) -> bool {
    let presents = |port| connect(cluster, port).is_ok_and(|connection| connection.presented(certificate));
    cluster.operator().replicas().iter().all(|replica| presents(replica.ports.webhook))
}

fn admit(s: &Scenario) -> sandbox::api::Answer {
    s.cluster().api().dry_run(&appwrapper("a", [pod("a", runs_forever())]).with("/metadata/namespace", s.namespace()))
}

/// A CA like the Go operator's: an RSA key in PKCS#1, and its own name as a DNS name.
struct GoAuthority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    key: String,
}

impl GoAuthority {
    fn new(folder: &Path) -> Self {
        let mut params = lasting(3650, "appwrapper-ca");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let (pair, key) = rsa_key(folder);
        Self { issuer: CertifiedIssuer::self_signed(params, pair).unwrap(), key }
    }

    /// The entries of a Secret whose certificate has so many days left.
    fn issue(&self, folder: &Path, days: i64) -> Value {
        let mut params = lasting(days, HOST);
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let (pair, key) = rsa_key(folder);
        let certificate = params.signed_by(&pair, &self.issuer).unwrap().pem();
        json!({"ca.crt": self.issuer.pem(), "ca.key": self.key, "tls.crt": certificate, "tls.key": key})
    }
}

fn lasting(days: i64, name: &str) -> CertificateParams {
    let end = Utc::now() + TimeDelta::days(days);
    let mut params = CertificateParams::new([name.to_owned()]).unwrap();
    params.distinguished_name.push(DnType::CommonName, name);
    params.not_after = rcgen::date_time_ymd(end.year(), end.month() as u8, end.day() as u8);
    params
}

/// A key to sign with, and the same key in PKCS#1.
fn rsa_key(folder: &Path) -> (KeyPair, String) {
    let openssl = |arguments: &[&str]| {
        tools::output(Command::new(tools::utility("openssl").unwrap()).current_dir(folder).args(arguments)).unwrap()
    };
    openssl(&["genrsa", "-out", "rsa.key", "2048"]);
    let pair = KeyPair::from_pem(&fs::read_to_string(folder.join("rsa.key")).unwrap()).unwrap();
    (pair, openssl(&["rsa", "-in", "rsa.key", "-traditional"]))
}

#[test]
fn a_go_operators_certificate_is_adopted_renewed_and_repaired() {
    let cluster = Cluster::private(options().replicas(0));
    let s = Scenario::new(&cluster);
    let folder = tempfile::tempdir().unwrap();
    let authority = GoAuthority::new(folder.path());
    adopts(&s, &authority.issue(folder.path(), 365));
    renews_with_no_failed_admission(&s, &authority.issue(folder.path(), 30));
    repairs(&s);
}

fn adopts(s: &Scenario, left_behind: &Value) {
    let cluster = s.cluster();
    let stored = cluster.api().patch("Secret", HOME, SECRET, &json!({"stringData": left_behind})).unwrap();
    assert!(secret(cluster, "tls.key").starts_with("-----BEGIN RSA"));
    let replicas = [(); 2].map(|()| cluster.operator().start_replica().unwrap());
    assert!(all_present(cluster, text(&left_behind["tls.crt"])));
    assert_eq!(cluster.api().get("Secret", HOME, SECRET).unwrap().unwrap().revision(), stored.revision());
    assert!(!connect(cluster, replicas[0].ports.webhook).unwrap().chose_http2());
}

fn renews_with_no_failed_admission(s: &Scenario, ending_soon: &Value) {
    let cluster = s.cluster();
    cluster.api().patch("Secret", HOME, SECRET, &json!({"stringData": ending_soon})).unwrap();
    s.wait_until("a new certificate on both replicas", || {
        admit(s).unwrap();
        // The API server keeps its connections, so also try what a new one would meet.
        for replica in cluster.operator().replicas() {
            connect(cluster, replica.ports.webhook).unwrap();
        }
        let certificate = secret(cluster, "tls.crt");
        certificate != ending_soon["tls.crt"] && all_present(cluster, &certificate)
    });

    let authorities = secret(cluster, "ca.crt");
    assert_eq!(bundles(cluster), [authorities.clone(), authorities.clone()]);
    assert!(authorities.ends_with(text(&ending_soon["ca.crt"])), "the old CA stays trusted");
    let (_, newest) = x509_parser::pem::parse_x509_pem(authorities.as_bytes()).unwrap();
    assert!(newest.parse_x509().unwrap().subject_alternative_name().unwrap().is_none());
}

fn repairs(s: &Scenario) {
    let cluster = s.cluster();
    let is_consistent = || {
        bundles(cluster).iter().all(|bundle| *bundle == secret(cluster, "ca.crt"))
            && all_present(cluster, &secret(cluster, "tls.crt"))
            && admit(s).is_ok()
    };
    set_bundles(cluster, "");
    s.wait_until("the CA bundles to be back", is_consistent);
    cluster.api().patch("Secret", HOME, SECRET, &json!({"stringData": {"tls.key": "garbage"}})).unwrap();
    s.wait_until("a garbled key to be replaced", || secret(cluster, "tls.key") != "garbage" && is_consistent());
    cluster.api().delete("Secret", HOME, SECRET).unwrap();
    s.wait_until("the Secret to be back", is_consistent);
}

/// The test plays cert-manager and the kubelet's volume.
#[test]
fn external_certificates_are_read_from_files_and_never_written() {
    let folder = tempfile::tempdir().unwrap();
    let overlay = repository().join("test/e2e/overlays/external-certificates");
    let config = json!({"certManagement": {"certificateDir": folder.path()}});
    let cluster = Cluster::private(options().kustomization(overlay).config(config).replicas(0));
    let s = Scenario::new(&cluster);
    let authority = GoAuthority::new(folder.path());
    let mount = |issued: &Value, file: &str| fs::write(folder.path().join(file), text(&issued[file])).unwrap();
    let [first, second] = [30, 60].map(|days| authority.issue(folder.path(), days));
    set_bundles(&cluster, text(&first["ca.crt"]));

    let replica = cluster.operator().spawn_replica().unwrap();
    let unready = (503, "waiting for a certificate\n".to_owned());
    s.wait_until("/readyz to say why not", || {
        replica.get(replica.ports.health, "/readyz").is_ok_and(|got| got == unready)
    });
    mount(&first, "tls.key");
    mount(&first, "tls.crt");
    replica.wait_ready().unwrap();
    s.wait_until("an admission", || admit(&s).is_ok());

    mount(&second, "tls.key");
    s.wait_until("a warning", || replica.log().contains("not a usable pair"));
    assert!(all_present(&cluster, text(&first["tls.crt"])), "half a renewal changes nothing");
    mount(&second, "tls.crt");
    s.wait_until("the renewed certificate", || all_present(&cluster, text(&second["tls.crt"])));

    let requests = cluster.operator_requests("").unwrap();
    assert!(requests.iter().all(|request| request.resource != "secrets"));
    assert!(requests.iter().all(|request| !request.is_write() || !request.resource.contains("webhook")));
}

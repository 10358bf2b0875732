//! etcd, the API server, the controller manager and the scheduler.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::Options;
use crate::api::{Api, Transport};
use crate::background::Lock;
use crate::host::network::GATEWAY;
use crate::host::{Certificate, Host, Process, loopback};
use crate::json::{items, text};
use crate::{audit, tools};

/// High enough that no Go controller ever waits on its own client.
const LIFTED_QPS: u32 = 2000;
const ADMIN_KUBECONFIG: &str = "admin.kubeconfig";
const CERTIFICATES: &str = "certificates";
/// The node lifecycle controller is left out, so that simulated nodes need no heartbeat. No taint evicts a pod.
const CONTROLLERS: &str = "clusterrole-aggregation,deployment,disruption,garbagecollector,job,namespace,podgc,\
    pvc-protection,replicaset,resourceclaim-controller,resourcequota,serviceaccount,statefulset,ttl-after-finished";
const FOR_SIMULATED_NODES: [&str; 4] = [
    "--bind-address=127.0.0.1",
    "--advertise-address=127.0.0.1",
    "--endpoint-reconciler-type=none",
    "--disable-admission-plugins=TaintNodesByCondition,ServiceAccount",
];
/// All addresses are those of the sandbox's own network. No kube-proxy runs beside the API server, so it calls webhooks
/// at their endpoints.
const FOR_REAL_NODES: [&str; 4] =
    ["--bind-address=0.0.0.0", "--advertise-address", GATEWAY, "--enable-aggregator-routing"];

pub struct ControlPlane {
    pub host: Host,
    pub api: Api,
    pub url: String,
    pub certificate: Certificate,
    pub has_real_nodes: bool,
    has_shipped_limits: bool,
    admin_token: String,
    api_server_command: Lock<Command>,
    api_server: Lock<Option<Process>>,
    other_servers: Lock<Vec<Process>>,
}

impl ControlPlane {
    /// Starts etcd and the API server, which audits the requests of one user.
    pub fn start(audited_user: &str, options: &Options) -> Result<Self> {
        let Options { has_real_nodes, has_shipped_limits, .. } = *options;
        let host = Host::new()?;
        let certificate = Certificate::for_own_addresses()?;
        host.write(&format!("{CERTIFICATES}/tls.crt"), &certificate.pem)?;
        host.write(&format!("{CERTIFICATES}/tls.key"), &certificate.key_pem)?;
        let token = random_token()?;
        // Users' control planes have machines of their own, while this one shares its cores with PyTorch.
        let server = |name: &str| {
            let program = tools::program(name)?;
            anyhow::Ok(if has_real_nodes { host.favoured_command(program) } else { host.command(program) })
        };
        let (etcd, etcd_url) = start_etcd(&host, server("etcd")?)?;
        let port = if has_real_nodes { 443 } else { loopback::free_port()? };
        let url = format!("https://127.0.0.1:{port}");
        let mut command = server("kube-apiserver")?;
        configure_api_server(&mut command, &host, port, &etcd_url, &token, audited_user)?;
        command.args(if has_real_nodes { FOR_REAL_NODES } else { FOR_SIMULATED_NODES });
        command.arg(format!("--enable-priority-and-fairness={has_shipped_limits}"));
        let plane = Self {
            api: Api::new(Transport::new(&url, &certificate.der, Some(&token))?),
            api_server_command: Lock::new(command),
            api_server: Lock::new(None),
            other_servers: Lock::new(vec![etcd]),
            host,
            url,
            certificate,
            has_real_nodes,
            has_shipped_limits,
            admin_token: token,
        };
        plane.write_kubeconfig(ADMIN_KUBECONFIG, &plane.url, &plane.admin_token)?;
        plane.start_api_server()?;
        Ok(plane)
    }

    pub fn start_api_server(&self) -> Result<()> {
        self.stop_api_server();
        let server = self.host.spawn("kube-apiserver", &mut self.api_server_command.lock())?;
        server.wait_until("ready", || self.api.request("GET", "/readyz", None).is_ok())?;
        *self.api_server.lock() = Some(server);
        Ok(())
    }

    pub fn stop_api_server(&self) {
        *self.api_server.lock() = None;
    }

    /// Call this once the CRDs exist, or the garbage collector learns of them up to 30 s late.
    pub fn start_controllers(&self) -> Result<()> {
        let start = |name: &str, arguments: &[&str]| {
            let mut command = self.host.command(tools::program(name)?);
            command.arg("--kubeconfig").arg(self.admin_kubeconfig()).args(["--leader-elect=false", "--secure-port=0"]);
            command.args(self.limit_flags());
            self.host.spawn(name, command.args(arguments))
        };
        let scheduler = start("kube-scheduler", &[])?;
        let controllers = if self.has_real_nodes { "*" } else { CONTROLLERS };
        let root_ca = format!("--root-ca-file={}", self.certificate_folder().join("tls.crt").display());
        let manager = start("kube-controller-manager", &["--controllers", controllers, &root_ca])?;
        manager.wait_until(
            "aggregating roles",
            || matches!(self.api.get("ClusterRole", "", "admin"), Ok(Some(role)) if !items(&role["rules"]).is_empty()),
        )?;
        self.other_servers.lock().extend([scheduler, manager]);
        Ok(())
    }

    /// The flags that lift a controller's request limit, unless that stays as it ships.
    pub fn limit_flags(&self) -> Vec<String> {
        let flags = ["qps", "burst"].map(|limit| format!("--kube-api-{limit}={LIFTED_QPS}"));
        if self.has_shipped_limits { Vec::new() } else { flags.into() }
    }

    /// The same, as the `clientConnection` of a controller's configuration file.
    pub fn lifted_limits(&self) -> Option<Value> {
        (!self.has_shipped_limits).then(|| json!({"qps": LIFTED_QPS, "burst": LIFTED_QPS}))
    }

    pub fn admin_kubeconfig(&self) -> PathBuf {
        self.host.path(ADMIN_KUBECONFIG)
    }

    /// The folder with [`Self::certificate`] as `tls.crt` and `tls.key`.
    pub fn certificate_folder(&self) -> PathBuf {
        self.host.path(CERTIFICATES)
    }

    /// Waits for a controller to fill its Secret, and copies that into the folder it reads, as a volume mount would.
    pub fn mount_certificate(&self, controller: &Process, namespace: &str, secret: &str, folder: &str) -> Result<()> {
        let copy = || -> Result<()> {
            let secret = self.api.get("Secret", namespace, secret)?.unwrap_or_default();
            // The controller goes ahead once it sees the certificate, so that comes last.
            for file in ["tls.key", "tls.crt"] {
                let encoded = secret["data"].get(file).context("the Secret is empty")?;
                self.host.write(&format!("{folder}/{file}"), BASE64_STANDARD.decode(text(encoded))?)?;
            }
            Ok(())
        };
        controller.wait_until("holding a certificate", || copy().is_ok())
    }

    pub fn ca_bundle(&self) -> String {
        BASE64_STANDARD.encode(&self.certificate.pem)
    }

    pub fn audit_log(&self) -> PathBuf {
        self.host.logs().join("audit.log")
    }

    pub fn write_kubeconfig(&self, file: &str, url: &str, token: &str) -> Result<PathBuf> {
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "sandbox",
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox"}}],
            "clusters": [{"name": "sandbox", "cluster": {"server": url, "certificate-authority-data": self.ca_bundle()}}],
            "users": [{"name": "sandbox", "user": {"token": token}}],
        });
        self.host.write(file, config.to_string())
    }

    pub fn write_kubelet_kubeconfig(&self, file: &str) -> Result<PathBuf> {
        self.write_kubeconfig(file, &format!("https://{GATEWAY}"), &self.admin_token)
    }

    /// Where a controller outside any pod serves its webhooks. An endpoint cannot be a loopback address.
    pub fn webhook_address(&self) -> &'static str {
        if self.has_real_nodes { GATEWAY } else { "127.0.0.1" }
    }

    /// A kubeconfig with the rights of a ServiceAccount.
    pub fn account_kubeconfig(&self, namespace: &str, account: &str) -> Result<PathBuf> {
        let token = self.api.token(namespace, account)?;
        self.write_kubeconfig(&format!("{namespace}.{account}.kubeconfig"), &self.url, &token)
    }
}

fn random_token() -> Result<String> {
    let mut secret = [0; 24];
    File::open("/dev/urandom")?.read_exact(&mut secret)?;
    Ok(BASE64_STANDARD.encode(secret))
}

fn start_etcd(host: &Host, mut command: Command) -> Result<(Process, String)> {
    let port = loopback::free_port()?;
    let client = format!("http://127.0.0.1:{port}");
    let peer = format!("http://127.0.0.1:{}", loopback::free_port()?);
    command.arg("--data-dir").arg(host.path("etcd")).arg("--unsafe-no-fsync");
    command.args(["--listen-client-urls", &client, "--advertise-client-urls", &client]);
    command.args(["--listen-peer-urls", &peer, "--initial-advertise-peer-urls", &peer]);
    command.arg(format!("--initial-cluster=default={peer}"));
    let etcd = host.spawn("etcd", &mut command)?;
    etcd.wait_until("healthy", || matches!(loopback::get(port, "/health"), Ok((200, _))))?;
    Ok((etcd, client))
}

fn configure_api_server(
    command: &mut Command,
    host: &Host,
    port: u16,
    etcd_url: &str,
    token: &str,
    audited_user: &str,
) -> Result<()> {
    let account_key = rcgen::KeyPair::generate()?;
    let files = [
        ("--tls-cert-file", host.path(CERTIFICATES).join("tls.crt")),
        ("--tls-private-key-file", host.path(CERTIFICATES).join("tls.key")),
        ("--token-auth-file", host.write("tokens.csv", format!("{token},admin,admin,system:masters\n"))?),
        ("--service-account-signing-key-file", host.write("accounts.key", account_key.serialize_pem())?),
        ("--service-account-key-file", host.write("accounts.pub", account_key.public_key_pem())?),
        ("--audit-policy-file", host.write("audit-policy.json", audit::policy(audited_user).to_string())?),
        ("--audit-log-path", host.logs().join("audit.log")),
    ];
    for (flag, file) in files {
        command.arg(flag).arg(file);
    }
    command.args(["--secure-port", &port.to_string(), "--etcd-servers", etcd_url]).args([
        "--service-cluster-ip-range=10.96.0.0/16",
        "--service-account-issuer=https://kubernetes.default.svc",
        "--authorization-mode=RBAC",
        // With etcd 3.4 its bookkeeping only ever times out.
        // This etcd is too old for WatchList, under which MultiKueue's watches would end at once.
        "--feature-gates=SizeBasedListCostEstimate=false,WatchList=false",
        "--kubelet-preferred-address-types=InternalIP",
        // Large enough that the log is never rotated.
        "--audit-log-maxsize=100000",
        // The first keeps a scenario's pods on its own nodes. The second is on in OpenShift.
        "--enable-admission-plugins=PodNodeSelector,OwnerReferencesPermissionEnforcement",
    ]);
    Ok(())
}

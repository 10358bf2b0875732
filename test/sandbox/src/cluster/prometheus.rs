//! A real Prometheus beside a cluster.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::Cluster;
use crate::host::{Process, loopback};
use crate::tools;

pub struct Prometheus {
    port: u16,
    _process: Process,
}

impl Prometheus {
    /// Scrapes one job each second. `authorities` are the certificates that it trusts there, as PEM.
    pub fn start(cluster: &Cluster, mut job: Value, authorities: &str, rules: &Value) -> Result<Self> {
        let (host, port) = (&cluster.plane.host, loopback::free_port()?);
        job["tls_config"]["ca_file"] = json!(host.write("prometheus/ca.crt", authorities)?);
        let config = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [host.write("prometheus/rules.json", rules.to_string())?],
            "scrape_configs": [job],
        });
        let mut command = host.command(tools::prometheus("prometheus")?);
        command.arg("--config.file").arg(host.write("prometheus/config.json", config.to_string())?);
        command.arg("--storage.tsdb.path").arg(host.path("prometheus/data"));
        let process = host.spawn("prometheus", command.arg(format!("--web.listen-address=127.0.0.1:{port}")))?;
        process.wait_until("ready", || matches!(loopback::get(port, "/-/ready"), Ok((200, _))))?;
        Ok(Self { port, _process: process })
    }

    /// The series that an instant query returns. One that does not parse is an error.
    pub fn query(&self, query: &str) -> Result<Value> {
        let encoded: String = query.bytes().map(|byte| format!("%{byte:02X}")).collect();
        let (code, body) = loopback::get(self.port, &format!("/api/v1/query?query={encoded}"))?;
        ensure!(code == 200, "{query}: {body}");
        Ok(serde_json::from_str::<Value>(&body)?["data"]["result"].take())
    }
}

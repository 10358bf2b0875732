//! Cluster DNS. CoreDNS runs beside the control plane, so that no node's fault takes it along.

use std::net::TcpStream;

use anyhow::Result;
use serde_json::json;

use crate::cluster::control_plane::ControlPlane;
use crate::cluster::install;
use crate::host::Process;
use crate::host::network::GATEWAY;
use crate::manifests::{Edit, object};
use crate::tools::NodePrograms;

/// As `node/kubelet.yaml` has it.
const ADDRESS: &str = "10.96.0.10";
const PORT: u16 = 53;

pub fn start(plane: &ControlPlane, programs: &NodePrograms) -> Result<Process> {
    let ports = json!([{"name": "dns", "port": PORT, "protocol": "UDP"}, {"name": "dns-tcp", "port": PORT}]);
    let service = object("v1", "Service", "kube-dns", json!({"clusterIP": ADDRESS, "ports": ports}));
    let service = service.with("/metadata/namespace", "kube-system");
    install::apply(&plane.api, &[install::endpoint_slice(&service, GATEWAY), service])?;

    // Like kubeadm's, it caches nothing of the cluster's zone. No name outside that exists.
    let corefile = format!(
        "cluster.local:{PORT} in-addr.arpa:{PORT} ip6.arpa:{PORT} {{
            bind {GATEWAY}
            errors
            kubernetes {{
                kubeconfig {kubeconfig} sandbox
                pods insecure
                ttl 30
            }}
        }}
        .:{PORT} {{
            bind {GATEWAY}
            template ANY ANY {{
                rcode NXDOMAIN
            }}
        }}",
        kubeconfig = plane.admin_kubeconfig().display()
    );
    let mut command = plane.host.command(&programs.coredns);
    let server = plane.host.spawn("coredns", command.arg("-conf").arg(plane.host.write("Corefile", corefile)?))?;
    server.wait_until("listening", || TcpStream::connect((GATEWAY, PORT)).is_ok())?;
    Ok(server)
}

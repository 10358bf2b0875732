//! A stand-in for the agent of a pod on a simulated node. It speaks the protocol, from the pod's own loopback address.

use std::net::{Ipv4Addr, SocketAddrV4, TcpStream};

use anyhow::{Context, Result};
use rustix::net::{AddressFamily, SocketType, bind, connect, socket};
use serde_json::{Value, json};

use crate::json::{items, text};
use crate::manifests::Edit;
use crate::object::Object;
use crate::tls::Connection;
use crate::{Cluster, Options};

pub const AUDIENCE: &str = "workload.codeflare.dev/agent";

/// An operator outside the cluster does not know its own image.
pub fn offered(options: Options) -> Options {
    options.config(json!({"appwrapper": {"agentImage": "appwrapper-operator"}}))
}

/// Without real nodes, no admission plugin gives a pod its account or waits for that to exist.
pub fn with_account(cluster: &Cluster, namespace: &str, pod_spec: Value) -> Result<Value> {
    let metadata = json!({"namespace": namespace, "name": "default"});
    cluster.api().apply(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}))?;
    Ok(pod_spec.with("/serviceAccountName", "default"))
}

/// The token that the kubelet would give the pod.
pub fn token(cluster: &Cluster, pod: &Value, audience: &str) -> Result<String> {
    let bound = json!({"apiVersion": "v1", "kind": "Pod", "name": pod.name(), "uid": pod.uid()});
    let path = format!("/api/v1/namespaces/{}/serviceaccounts/default/token", pod.namespace());
    let request = json!({"spec": {"audiences": [audience], "boundObjectRef": bound}});
    Ok(text(&cluster.api().request("POST", &path, Some(&request))?["status"]["token"]).to_owned())
}

pub struct Agent(Connection);

/// What the webhook has told the pod's agent.
pub fn setup_of(pod: &Value) -> Result<Value> {
    let setup = items(&pod["spec"]["containers"][0]["env"]).iter().find(|it| it["name"] == "APPWRAPPER_AGENT");
    Ok(serde_json::from_str(text(&setup.context("the pod has no agent")?["value"]))?)
}

/// A connection from the pod to where it was told that the operator is.
pub fn dial(pod: &Value) -> Result<TcpStream> {
    let (from, to): (Ipv4Addr, SocketAddrV4) =
        (text(&pod["status"]["podIP"]).parse()?, text(&setup_of(pod)?["address"]).parse()?);
    let socket = socket(AddressFamily::INET, SocketType::STREAM, None)?;
    bind(&socket, &SocketAddrV4::new(from, 0))?;
    connect(&socket, &to)?;
    let stream = TcpStream::from(socket);
    stream.set_nodelay(true)?;
    Ok(stream)
}

impl Agent {
    /// The operator answers only reports, so a greeting that it refuses shows at the first of those.
    pub fn greet(pod: &Value, token: &str) -> Result<Self> {
        let setup = setup_of(pod)?;
        let mut connection = Connection::over(dial(pod)?, text(&setup["host"]), text(&setup["authorities"]))?;
        connection.send(&format!("{}\n", json!({"version": 1, "token": token, "port": 1})))?;
        Ok(Self(connection))
    }

    pub fn send(&mut self, line: &str) -> Result<()> {
        self.0.send(&format!("{line}\n"))
    }

    pub fn reply(&mut self) -> Result<Value> {
        Ok(serde_json::from_str(&self.0.line()?)?)
    }

    pub fn report(&mut self, report: &Value) -> Result<Value> {
        self.send(&report.to_string())?;
        self.reply()
    }
}

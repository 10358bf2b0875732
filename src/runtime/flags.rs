//! The command line.

use std::path::PathBuf;

use clap::{Parser, Subcommand};

use super::logging::LogFlags;
use crate::config::bind_address::BindAddress;

/// Runs any group of Kubernetes resources as one fault-tolerant, Kueue-admitted job.
#[derive(Debug, Parser)]
#[command(name = "appwrapper-operator", version)]
pub(super) struct Flags {
    #[command(subcommand)]
    pub command: Option<Command>,

    /// The cluster's kubeconfig [default: as for kubectl, else the pod's service account]
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,

    /// The namespace of the operator's own objects [default: that of its account]
    #[arg(long, global = true, env = "NAMESPACE")]
    pub namespace: Option<String>,

    /// The ConfigMap with the configuration; created with the defaults if absent
    #[arg(long, global = true, value_name = "NAME", default_value = "appwrapper-operator-config")]
    pub config: String,

    /// Elect a leader whatever the configuration says, as more than one replica requires
    #[arg(long)]
    pub leader_elect: bool,

    /// Serve the certificate in certManagement.certificateDir and leave its renewal to another program
    #[arg(long)]
    pub external_certificates: bool,

    /// Where to serve the webhooks
    #[arg(long, value_name = "ADDRESS", default_value = ":9443")]
    pub webhook_bind_address: BindAddress,

    /// Where to serve the agents in the pods; 0 gives pods none
    #[arg(long, value_name = "ADDRESS", default_value = ":9444")]
    pub agent_bind_address: BindAddress,

    /// Where the agents reach that [default: the cluster IP of the webhooks' Service]
    #[arg(long, value_name = "IP:PORT")]
    pub agent_address: Option<std::net::SocketAddr>,

    /// Where to serve /healthz and /readyz, overriding the configuration; 0 turns them off
    #[arg(long, value_name = "ADDRESS")]
    pub health_bind_address: Option<BindAddress>,

    /// Where to serve /metrics, overriding the configuration; 0 turns it off
    #[arg(long, value_name = "ADDRESS")]
    pub metrics_bind_address: Option<BindAddress>,

    #[command(flatten)]
    pub logging: LogFlags,
}

#[derive(Debug, Subcommand)]
pub(super) enum Command {
    /// Stop the operator and remove its webhooks, finalizers, node labels and lending limit; keep the CRD
    Uninstall {
        /// The operator's Deployment, which is scaled to zero
        #[arg(long, value_name = "NAME", default_value = "appwrapper-controller-manager")]
        deployment: String,
    },
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn accepts_the_flags_of_the_go_operator() {
        let arguments = "appwrapper-operator --config=mine --zap-log-level=2 --zap-encoder=json --zap-devel \
                         --zap-stacktrace-level=error --zap-time-encoding=iso8601";
        assert_eq!(Flags::try_parse_from(arguments.split_whitespace()).unwrap().config, "mine");
    }
}

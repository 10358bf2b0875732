//! The connection to the API server.

use std::time::Duration;

use anyhow::{Context, Result};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};

use super::flags::Flags;

/// Makes a client whose default namespace is the operator's own.
pub(super) async fn connect(flags: &Flags) -> Result<Client> {
    let mut config = match &flags.kubeconfig {
        Some(path) => {
            Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &KubeConfigOptions::default()).await?
        }
        None => Config::infer().await.context("no cluster to connect to: pass --kubeconfig or set KUBECONFIG")?,
    };
    // The built-in retries repeat creates, and can hold one call for minutes.
    config.default_retry = false;
    if let Some(namespace) = flags.namespace.as_ref().filter(|namespace| !namespace.is_empty()) {
        config.default_namespace.clone_from(namespace);
    }
    Ok(Client::try_from(config)?)
}

/// Puts a deadline on requests, since the client itself waits for ever.
pub(super) async fn within<T>(deadline: Duration, requests: impl Future<Output = Result<T>>) -> Result<T> {
    let answer = tokio::time::timeout(deadline, requests).await;
    answer.with_context(|| format!("the API server did not answer within {deadline:?}"))?
}

/// Another writer got there first.
pub(super) fn lost_race(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == 409)
}

/// Turns "not found" into success, for a request whose target need not exist.
pub(super) fn unless_absent<T>(answer: kube::Result<T>) -> kube::Result<()> {
    match answer {
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
        answer => answer.map(drop),
    }
}

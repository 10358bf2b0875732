//! Reaching the cluster as kubectl would, where kube's client has rules of its own.

use std::net::IpAddr;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use chrono::{TimeDelta, Utc};
use clap::Args;
use http::Uri;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::json;

use super::output;
use crate::util::text::is_dns_label;

const CREDENTIAL_VERSION: &str = "client.authentication.k8s.io/v1";
/// kube asks for a token again a minute before this is up, and kubectl renews one that has less than 10 s left.
const TOKEN_LIFETIME: TimeDelta = TimeDelta::seconds(65);

#[derive(Args, Clone)]
#[command(next_help_heading = "Connection")]
pub(super) struct Connection {
    /// The namespace, if not the context's
    #[arg(short, long, global = true, value_name = "NAME", value_parser = namespace)]
    pub namespace: Option<String>,
    /// The kubeconfig context
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    /// The kubeconfig file
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Act as this user
    #[arg(long = "as", global = true, value_name = "USER")]
    user: Option<String>,
    /// The operator's, if not appwrapper-system
    #[arg(long, global = true, value_name = "NAME", value_parser = namespace)]
    #[arg(default_value = "appwrapper-system", hide_default_value = true)]
    pub operator_namespace: String,
}

fn namespace(text: &str) -> Result<String, &'static str> {
    is_dns_label(text).then(|| text.to_owned()).ok_or("a namespace has only lower-case letters, digits and '-'")
}

impl Connection {
    pub async fn config(&self) -> Result<kube::Config> {
        let mut config = match self.kubeconfig() {
            Ok(file) => self.config_from(file).await?,
            Err(error) if self.kubeconfig.is_some() || self.context.is_some() => return Err(error),
            Err(error) => {
                kube::Config::incluster().or(Err(error)).context("no cluster is configured; set KUBECONFIG")?
            }
        };
        // The built-in retries can hold one call for minutes.
        config.default_retry = false;
        config.auth_info.impersonate = self.user.clone().or(config.auth_info.impersonate);
        Ok(config)
    }

    /// The kubeconfig, with the chosen context as its current one.
    fn kubeconfig(&self) -> Result<Kubeconfig> {
        let mut file = self.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from)?;
        let chosen = self.context.clone().or(file.current_context).filter(|name| !name.is_empty());
        file.current_context = Some(chosen.context("the kubeconfig has no current context")?);
        Ok(file)
    }

    async fn config_from(&self, file: Kubeconfig) -> Result<kube::Config> {
        let context = file.contexts.iter().find(|it| Some(&it.name) == file.current_context.as_ref());
        let name = context.and_then(|it| Some(&it.context.as_ref()?.cluster));
        let cluster = file.clusters.iter().find(|it| Some(&it.name) == name);
        let own_proxy = cluster.and_then(|it| it.cluster.as_ref()?.proxy_url.clone()).filter(|url| !url.is_empty());

        let mut config = kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?;
        config.proxy_url = proxy(own_proxy, config.proxy_url, &config.cluster_url)?;
        if config.auth_info.auth_provider.take_if(|provider| provider.name == "oidc").is_some() {
            let arguments = [vec!["oidc-token".to_owned()], self.as_arguments()].concat();
            let exec =
                json!({"apiVersion": CREDENTIAL_VERSION, "command": std::env::current_exe()?, "args": arguments});
            config.auth_info.exec = Some(serde_json::from_value(exec)?);
        }
        Ok(config)
    }

    fn as_arguments(&self) -> Vec<String> {
        let file = self.kubeconfig.iter().map(|path| format!("--kubeconfig={}", path.display()));
        file.chain(self.context.iter().map(|name| format!("--context={name}"))).collect()
    }

    /// The same, for another context of the kubeconfig.
    pub fn in_context(&self, context: &str, namespace: &str) -> Option<Self> {
        let has_it = self.kubeconfig().ok()?.contexts.iter().any(|it| it.name == context);
        has_it.then(|| Self { context: Some(context.into()), namespace: Some(namespace.into()), ..self.clone() })
    }

    /// kubectl, for the same cluster and user.
    pub fn kubectl(&self) -> Command {
        let mut kubectl = Command::new("kubectl");
        kubectl.args(self.as_arguments()).args(self.user.iter().map(|user| format!("--as={user}")));
        kubectl
    }

    /// Prints the OIDC token as a credential plugin would, once kubectl has renewed it if need be.
    ///
    /// kube would renew it without storing the new refresh token, which logs kubectl out where each is good only once.
    pub async fn print_oidc_token(&self) -> Result<ExitCode> {
        // A token that is still good needs no kubectl. If it is not, kubectl's own error says why.
        let mut kubectl = Command::new("kubectl");
        let _ =
            kubectl.args(self.as_arguments()).args(["get", "--raw=/api"]).stdout(std::process::Stdio::null()).status();
        let config = kube::Config::from_custom_kubeconfig(self.kubeconfig()?, &KubeConfigOptions::default()).await?;
        let token = config.auth_info.auth_provider.and_then(|mut provider| provider.config.remove("id-token"));
        let token = token.context("the kubeconfig has no OIDC token; log in again")?;
        let status = json!({"token": token, "expirationTimestamp": Utc::now() + TOKEN_LIFETIME});
        output::print(
            &json!({"apiVersion": CREDENTIAL_VERSION, "kind": "ExecCredential", "status": status}).to_string(),
        )?;
        Ok(ExitCode::SUCCESS)
    }
}

/// A cluster's own `proxy-url` always applies. That of the environment may lack its scheme, and is never for loopback.
fn proxy(of_cluster: Option<String>, of_environment: Option<Uri>, server: &Uri) -> Result<Option<Uri>> {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    let is_loopback = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
    let Some(url) = of_cluster.or(of_environment.filter(|_| !is_loopback).map(|url| url.to_string())) else {
        return Ok(None);
    };
    Ok(Some(if url.contains("://") { url } else { format!("http://{url}") }.parse()?))
}

/// Starts this program anew if `NO_PROXY` has an empty entry, which `NO_PROXY=$NO_PROXY,host` makes and kube refuses.
#[cfg(unix)]
pub(super) fn drop_empty_proxy_exemptions() -> Result<()> {
    use std::os::unix::process::CommandExt;
    for variable in ["NO_PROXY", "no_proxy"] {
        let written = std::env::var(variable).unwrap_or_default();
        let tidy = Vec::from_iter(written.split(',').filter(|entry| !entry.trim().is_empty())).join(",");
        if tidy != written {
            let (mut again, mut arguments) = (Command::new(std::env::current_exe()?), std::env::args_os());
            return Err(again
                .arg0(arguments.next().unwrap_or_default())
                .args(arguments)
                .env(variable, tidy)
                .exec()
                .into());
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_proxy_is_the_one_that_kubectl_would_choose() {
        // The cluster's own proxy, the environment's, the server, and the choice.
        let cases = [
            (None, None, "https://cluster", None),
            (None, Some("http://proxy:3128"), "https://cluster", Some("http://proxy:3128/")),
            (None, Some("me:secret@proxy:3128"), "https://cluster", Some("http://me:secret@proxy:3128/")),
            (None, Some("http://proxy"), "https://localhost:6443", None),
            (None, Some("http://proxy"), "https://127.0.0.2:6443", None),
            (None, Some("http://proxy"), "https://[::1]:6443", None),
            (Some("socks5://tunnel:1080"), None, "https://localhost:6443", Some("socks5://tunnel:1080/")),
            (Some("http://own"), Some("http://proxy"), "https://cluster", Some("http://own/")),
        ];
        for (own, environment, server, expected) in cases {
            let chosen = proxy(own.map(Into::into), environment.map(Uri::from_static), &Uri::from_static(server));
            assert_eq!(chosen.unwrap().map(|url| url.to_string()).as_deref(), expected, "{server}");
        }
    }
}

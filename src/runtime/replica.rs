//! One replica's life: start, serve, lead when elected, drain.

use std::sync::Arc;

use anyhow::{Result, bail};
use axum_server::tls_rustls::RustlsConfig;
use futures::FutureExt;
use futures::future::OptionFuture;
use kube::Client;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::agents;
use super::certificates::{self, Manager, ServingCertificate};
use super::config_map;
use super::election::{Candidate, Tenure};
use super::flags::Flags;
use super::http;
use super::http::probes::{self, Stage};
use super::reload::Reloader;
use crate::api::meta::Key;
use crate::config::file::Config;
use crate::operator::Operator;
use crate::operator::metrics::Metrics;

struct Replica<'a> {
    flags: &'a Flags,
    config: Config,
    client: Client,
    metrics: Arc<Metrics>,
    certificate: ServingCertificate,
    stage: watch::Sender<Stage>,
    stop: CancellationToken,
}

pub(super) async fn run(flags: &Flags, client: Client, stop: CancellationToken) -> Result<()> {
    info!(version = env!("CARGO_PKG_VERSION"), namespace = client.default_namespace(), "starting");
    let config = config_map::load_or_create(&client, &flags.config).await?;
    info!(configuration = %serde_json::to_string(&config)?, "loaded the configuration");
    let metrics = Arc::new(Metrics::new());
    let certificate = ServingCertificate::new(metrics.certificate_expiry.clone());
    let stage = watch::Sender::new(Stage::AwaitingCertificate);
    let replica = Replica { flags, config, client, metrics, certificate, stage, stop };

    // Probes and metrics answer until the operator has drained.
    let drained = CancellationToken::new();
    let operate = async {
        let _on_return = drained.drop_guard_ref();
        replica.operate().await
    };
    tokio::try_join!(replica.serve_probes(drained.clone()), replica.serve_metrics(drained.clone()), operate)?;
    Ok(())
}

impl Replica<'_> {
    async fn operate(&self) -> Result<()> {
        // Opened first, so that a port in use stops the start at once.
        let listener =
            if self.config.webhooks_enabled { http::listen(&self.flags.webhook_bind_address).await? } else { None };
        let for_agents = if listener.is_some() { http::listen(&self.flags.agent_bind_address).await? } else { None };
        let tenure = (self.flags.leader_elect || self.config.controller_manager.leader_election).then(Tenure::new);
        let operator = self.start_operator(tenure.clone());
        if let Some(listener) = for_agents {
            let (namespace, address) = (self.client.default_namespace(), self.flags.agent_address);
            agents::serve(&operator, listener, &self.certificate, &self.config, namespace, address).await?;
        }
        tokio::select! {
            outcome = self.become_ready(&operator) => outcome?,
            () = self.stop.cancelled() => return Ok(()),
        }
        let config_map = Key::new(self.client.default_namespace(), &self.flags.config);
        let reloader = Reloader::new(&operator, &self.config, config_map)?;
        tokio::try_join!(
            self.serve_webhooks(listener, &operator),
            self.lead_until_stopped(&operator, &reloader, tenure),
            self.stop.run_until_cancelled(reloader.follow(&self.metrics)).map(Ok),
        )?;
        Ok(())
    }

    fn start_operator(&self, tenure: Option<Tenure>) -> Operator {
        let stop = self.stop.clone();
        let may_write = move || !stop.is_cancelled() && tenure.as_ref().is_none_or(Tenure::is_held);
        Operator::start(
            self.client.clone(),
            self.config.appwrapper.clone(),
            self.client.default_namespace().into(),
            self.metrics.clone(),
            Arc::new(may_write),
        )
    }

    async fn become_ready(&self, operator: &Operator) -> Result<()> {
        let (config, serving) = (&self.config.cert_management, self.certificate.clone());
        if self.flags.external_certificates {
            tokio::spawn(certificates::follow_directory(config.certificate_dir.clone(), serving));
        } else if self.config.webhooks_enabled {
            tokio::spawn(Manager::new(self.client.clone(), config, serving).run());
        } else {
            certificates::serve_unshared(config, self.client.default_namespace(), &serving)?;
        }
        self.certificate.loaded().await;
        self.stage.send_replace(Stage::FillingCaches);
        operator.synced().await;
        // A rollout stops here, so the replicas that it would replace keep working.
        self.stage.send_replace(Stage::AwaitingCrd);
        operator.crd_fits().wait_for(|fits| *fits).await?;
        self.stage.send_replace(Stage::Ready);
        info!("ready");
        Ok(())
    }

    async fn lead_until_stopped(
        &self,
        operator: &Operator,
        reloader: &Reloader<'_>,
        tenure: Option<Tenure>,
    ) -> Result<()> {
        let resign = CancellationToken::new();
        // A task of its own, so that busy reconcilers cannot delay a renewal.
        let candidate =
            tenure.clone().map(|tenure| Candidate::new(self.client.clone(), &self.config, tenure, operator.crd_fits()));
        let campaign = candidate.map(|candidate| tokio::spawn(candidate.campaign(resign.clone())));
        let ended_early =
            self.stop.run_until_cancelled(self.lead_while_elected(operator, reloader, tenure)).await.is_some();
        self.stage.send_replace(Stage::Draining);
        // The reconcilers are gone by now, so a successor cannot overlap with them.
        resign.cancel();
        if let Some(campaign) = campaign {
            campaign.await?;
        }
        if ended_early {
            bail!("the reconcilers stopped unexpectedly");
        }
        Ok(())
    }

    /// Losing the Lease does not end the process, which has webhooks to serve.
    async fn lead_while_elected(&self, operator: &Operator, reloader: &Reloader<'_>, tenure: Option<Tenure>) {
        let lead = async || {
            info!("leading");
            self.metrics.leader.set(1);
            tokio::select! {
                () = operator.lead() => {}
                () = reloader.report() => {}
            }
        };
        let crd_fits = async |expected: bool| drop(operator.crd_fits().wait_for(|fits| *fits == expected).await);
        loop {
            crd_fits(true).await;
            OptionFuture::from(tenure.as_ref().map(Tenure::gained)).await;
            tokio::select! {
                biased;
                Some(()) = OptionFuture::from(tenure.as_ref().map(Tenure::lost)) => warn!("no longer leading"),
                () = crd_fits(false) => warn!("no longer leading"),
                () = lead() => return,
            }
            self.metrics.leader.set(0);
        }
    }

    async fn serve_webhooks(&self, listener: Option<TcpListener>, operator: &Operator) -> Result<()> {
        let Some(listener) = listener else { return Ok(()) };
        let routes = operator.webhook_routes(self.certificate.authorities.subscribe());
        http::serve("webhooks", listener, routes, Some(self.tls()?), self.stop.clone()).await
    }

    async fn serve_probes(&self, until: CancellationToken) -> Result<()> {
        let configured = &self.config.controller_manager.health.bind_address;
        let address = self.flags.health_bind_address.as_ref().unwrap_or(configured);
        let Some(listener) = http::listen(address).await? else { return Ok(()) };
        http::serve("probes", listener, probes::routes(self.stage.subscribe(), self.metrics.clone()), None, until).await
    }

    async fn serve_metrics(&self, until: CancellationToken) -> Result<()> {
        let configured = &self.config.controller_manager.metrics;
        let address = self.flags.metrics_bind_address.as_ref().unwrap_or(&configured.bind_address);
        let Some(listener) = http::listen(address).await? else { return Ok(()) };
        let loopback = listener.local_addr()?.ip().is_loopback();
        if loopback {
            warn!(%address, "metrics are on a loopback address, which no scraper outside this pod reaches");
        }
        let (routes, tls) = if configured.secure_serving.unwrap_or(!loopback) {
            (http::metrics::guarded_routes(self.metrics.clone(), self.client.clone()), Some(self.tls()?))
        } else {
            (http::metrics::open_routes(self.metrics.clone()), None)
        };
        http::serve("metrics", listener, routes, tls, until).await
    }

    fn tls(&self) -> Result<RustlsConfig> {
        http::tls(&self.certificate, self.config.controller_manager.enable_http2)
    }
}

//! Keeps the Secret, the CA bundles and the served certificate in step.
//!
//! Every replica does this, with conditional writes. Leaving it to the leader would keep a new replica
//! unready for as long as the operator that it replaces holds the Lease.

use std::time::Duration;

use anyhow::Result;
use chrono::Utc;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ApiResource, DynamicObject, PostParams};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client};
use tokio::time::{Instant, timeout};
use tracing::{info, warn};

use super::credentials::{Credentials, Names};
use super::renewal::{Step, next_step};
use super::serving::ServingCertificate;
use super::webhook_configuration::WebhookConfiguration;
use crate::config::file::CertManagement;
use crate::runtime::client::{lost_race, within};

/// How long every API server gets to learn of a new CA.
const TRUST_DELAY: Duration = Duration::from_secs(10);
const EXPIRY_CHECK_PERIOD: Duration = Duration::from_secs(3600);
const RETRY_PERIOD: Duration = Duration::from_secs(10);
const PASS_DEADLINE: Duration = Duration::from_secs(20);

pub(in crate::runtime) struct Manager {
    client: Client,
    namespace: String,
    secret_name: String,
    names: Names,
    webhooks: [WebhookConfiguration; 2],
    serving: ServingCertificate,
    /// The CAs last seen in both webhook configurations, and since when.
    published: (String, Instant),
}

impl Manager {
    pub fn new(client: Client, config: &CertManagement, serving: ServingCertificate) -> Self {
        let namespace = config.namespace.as_deref().unwrap_or(client.default_namespace()).to_owned();
        Self {
            secret_name: config.webhook_secret_name.clone(),
            names: Names::new(config, &namespace),
            webhooks: WebhookConfiguration::both(&client, config),
            published: (String::new(), Instant::now()),
            client,
            namespace,
            serving,
        }
    }

    pub async fn run(mut self) {
        let secrets = Api::namespaced_with(self.client.clone(), &self.namespace, &ApiResource::erase::<Secret>(&()));
        let webhooks = self.webhooks.iter().map(|webhook| changes(webhook.api.clone(), &webhook.name));
        let mut changes = stream::select_all(webhooks.chain([changes(secrets, &self.secret_name)]));
        loop {
            let pause = within(PASS_DEADLINE, self.pass()).await.unwrap_or_else(|error| {
                if !lost_race(&error) {
                    warn!(secret = self.secret_name, "cannot maintain the certificate: {error:#}");
                }
                RETRY_PERIOD
            });
            if timeout(pause, changes.next()).await.is_ok() {
                // One pass serves a burst of changes.
                while changes.next().now_or_never().flatten().is_some() {}
            }
        }
    }

    /// Takes one step, and returns how long the next can wait if nothing changes.
    async fn pass(&mut self) -> Result<Duration> {
        let secrets = Api::<Secret>::namespaced(self.client.clone(), &self.namespace);
        let mut secret = secrets.get_opt(&self.secret_name).await?.unwrap_or_default();
        let stored = Credentials::read(&secret);
        let next = match next_step(&stored, &self.names, Utc::now())? {
            Step::Keep => return self.put_to_use(&stored).await.map(|_| EXPIRY_CHECK_PERIOD),
            Step::Store(next) => next,
            Step::StoreOnceTrusted(next) => match TRUST_DELAY.checked_sub(self.put_to_use(&stored).await?) {
                Some(remaining) => return Ok(remaining),
                None => next,
            },
        };
        next.write(&mut secret);
        secret.metadata.name = Some(self.secret_name.clone());
        match secret.metadata.resource_version {
            Some(_) => secrets.replace(&self.secret_name, &PostParams::default(), &secret).await?,
            None => secrets.create(&PostParams::default(), &secret).await?,
        };
        let new_authority = next.authorities != stored.authorities;
        info!(new_authority, new_certificate = next.certificate != stored.certificate, "updated the Secret");
        self.put_to_use(&next).await.map(|_| RETRY_PERIOD)
    }

    /// Publishes the CAs, then serves the certificate. Returns for how long those CAs have been published.
    async fn put_to_use(&mut self, credentials: &Credentials) -> Result<Duration> {
        for webhook in &self.webhooks {
            if webhook.trust(&credentials.authorities).await? || self.published.0 != credentials.authorities {
                self.published = (credentials.authorities.clone(), Instant::now());
            }
        }
        self.serving.publish(&credentials.authorities);
        self.serving.replace(&credentials.certificate, &credentials.key)?;
        Ok(self.published.1.elapsed())
    }
}

/// Ticks when the object may have changed. An error ticks too: the pass that follows reports what is wrong.
fn changes(api: Api<DynamicObject>, name: &str) -> BoxStream<'static, ()> {
    let by_name = watcher::Config::default().fields(&format!("metadata.name={name}"));
    watcher(api, by_name).default_backoff().map(drop).boxed()
}

//! Delivers notices. Each receiver has a loop of its own, beside the passes, so one that hangs delays only itself.

use std::time::Duration;

use anyhow::{Context, ensure};
use base64::Engine;
use chrono::TimeDelta;
use futures::future::join_all;
use serde_json::{Value, json};
use tracing::warn;

use crate::api::meta::{Key, Meta};
use crate::api::names::NOTIFY_LABEL;
use crate::client::backoff::persist;
use crate::config::namespaces::Receiver;
use crate::decide::notices::Notice;
use crate::model::error::found;
use crate::model::patch::Patch;
use crate::model::request::Selection;
use crate::model::resource::{Resource, records};
use crate::model::wakeups::Monitor;
use crate::operator::cluster_io::ClusterIo;
use crate::reconcile::io::Io;
use crate::util::json::text;

/// In the operator's namespace. Anybody may read the configuration, and a URL is often a credential.
const SECRET: &str = "appwrapper-receivers";
const DEADLINE: Duration = Duration::from_secs(10);
const BETWEEN_TRIES: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(60));
const GIVEN_UP_AFTER: TimeDelta = TimeDelta::hours(24);
/// These say that the notice itself is at fault, so it must not hold up the next.
const FINAL: [u16; 4] = [400, 413, 415, 422];

pub(in crate::operator) async fn run(io: &ClusterIo, namespace: &str) {
    loop {
        let receivers = io.rules().settings.receivers.clone();
        let changed = async {
            while io.rules().settings.receivers == receivers {
                io.shared.due(Monitor::Receivers).notified().await;
            }
        };
        let serving = join_all(receivers.iter().map(|receiver| Courier { io, namespace, receiver }.serve()));
        tokio::select! {
            () = changed => {}
            _ = serving, if !receivers.is_empty() => {}
        }
    }
}

struct Courier<'a> {
    io: &'a ClusterIo,
    namespace: &'a str,
    receiver: &'a Receiver,
}

impl Courier<'_> {
    async fn serve(self) {
        // An earlier leader may have left some.
        self.io.outbox.note_ends(&self.receiver.name);
        loop {
            let mail = self.io.outbox.take(&self.receiver.name).await;
            for (_, notice) in &mail.notices {
                self.deliver(notice).await;
            }
            if mail.has_ends {
                self.deliver_ends().await;
            }
        }
    }

    /// A record loses its label only once it has been delivered.
    async fn deliver_ends(&self) {
        let (cluster, records) = (&self.io.cluster, &records());
        let waiting = &Selection {
            first_page_only: true,
            ..Selection::labelled("", &format!("{NOTIFY_LABEL}={}", self.receiver.name))
        };
        let read = |json: &str| Ok((Meta::read(json)?.key(), serde_json::from_str(json).unwrap_or_default()));
        let ends =
            persist("list the ends to tell of", || async { found(cluster.list(records, waiting, read).await) }).await;
        let done = &Patch::Merge(json!({"metadata": {"labels": {NOTIFY_LABEL: null}}}));
        for (key, record) in ends.iter().flatten() {
            self.deliver(&Notice::of_end(key.namespace(), record)).await;
            persist("mark an end as told", || async { found(cluster.patch(records, key, done).await) }).await;
            // There may be another page.
            self.io.outbox.note_ends(&self.receiver.name);
        }
    }

    async fn deliver(&self, notice: &Notice) {
        let mut pause = BETWEEN_TRIES.0;
        loop {
            let answer =
                tokio::time::timeout(DEADLINE, self.post(notice)).await.unwrap_or_else(|late| Err(late.into()));
            let is_final =
                answer.as_ref().is_ok_and(|code| FINAL.contains(code)) || self.io.now() > notice.time + GIVEN_UP_AFTER;
            let problem = match answer {
                Ok(200..300) => return self.count("delivered"),
                Ok(code) => format!("it answered {code}"),
                Err(error) => format!("{error:#}"),
            };
            warn!(receiver = self.receiver.name, id = notice.id, problem, is_final, "cannot notify a receiver");
            self.count(if is_final { "dropped" } else { "retried" });
            if is_final {
                return;
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(BETWEEN_TRIES.1);
        }
    }

    fn count(&self, result: &str) {
        self.io.metrics.notices.with_label_values(&[&self.receiver.name, result]).inc();
    }

    /// Returns the status of the answer.
    async fn post(&self, notice: &Notice) -> anyhow::Result<u16> {
        let secret = self.io.cluster.get(&Resource::new("v1", "secrets"), &Key::new(self.namespace, SECRET)).await?;
        let secret: Value = secret.map(|it| serde_json::from_str(it.json())).transpose()?.unwrap_or_default();
        let url = base64::engine::general_purpose::STANDARD.decode(text(&secret["data"][&self.receiver.name]))?;
        ensure!(!url.is_empty(), "the Secret {SECRET} has no URL for it");
        let mut server = http::Uri::try_from(url.trim_ascii()).context("its URL is malformed")?.into_parts();
        let path = server.path_and_query.replace("/".parse()?).context("its URL is malformed")?;

        let mut config = kube::Config::new(http::Uri::from_parts(server)?);
        config.default_retry = false;
        let (content_type, body) = notice.render(self.receiver.format);
        let request = http::Request::post(path).header(http::header::CONTENT_TYPE, content_type);
        let answer = kube::Client::try_from(config)?.send(request.body(body.to_string().into_bytes().into())?).await?;
        Ok(answer.status().as_u16())
    }
}

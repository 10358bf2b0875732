//! Following the ConfigMap. Every replica takes up a change, and the leader reports on it.

use std::sync::Arc;

use anyhow::Result;
use serde_json::Value;
use tokio::sync::{Notify, watch};
use tracing::{info, warn};

use super::config_map;
use crate::api::meta::{Key, Meta};
use crate::client::backoff::persist;
use crate::client::cache::Cache;
use crate::client::stored_state::{self, CONFIGURATION};
use crate::client::watch::Subject;
use crate::config::file::Config;
use crate::config::reload::take_up;
use crate::decide::plan::Event;
use crate::model::resource::config_maps;
use crate::operator::Operator;
use crate::operator::metrics::Metrics;

pub(super) struct Reloader<'a> {
    operator: &'a Operator,
    at_start: &'a Config,
    key: Key,
    standing: watch::Sender<Standing>,
}

#[derive(Clone, Default, PartialEq)]
struct Standing {
    /// As YAML.
    in_force: String,
    /// Why the ConfigMap is not wholly in force.
    problem: Option<Event>,
    config_map_uid: String,
}

impl<'a> Reloader<'a> {
    pub fn new(operator: &'a Operator, at_start: &'a Config, key: Key) -> Result<Self> {
        let standing = Standing { in_force: serde_saphyr::to_string(at_start)?, ..Standing::default() };
        Ok(Self { operator, at_start, key, standing: watch::Sender::new(standing) })
    }

    /// Runs until dropped.
    pub async fn follow(&self, metrics: &Metrics) {
        let gauges = ["invalid", "restart_needed"].map(|it| metrics.configuration_problem.with_label_values(&[it]));
        let (subject, changed) = (Subject::all(config_maps()).only(&self.key), Arc::new(Notify::new()));
        let (read, notifier) = (|json: &str| serde_json::from_str::<Value>(json), changed.clone());
        let cache = Cache::watch(self.operator.cluster(), subject, read, move |_| notifier.notify_one());
        loop {
            changed.notified().await;
            // A deletion is no wish for the defaults: it may be half of a replacement.
            let Some(config_map) = cache.get(&self.key) else { continue };
            let mut standing = self.standing.borrow().clone();
            let outcome = self.apply(&config_map, &mut standing.in_force);
            gauges[0].set(outcome.is_err().into());
            gauges[1].set(outcome.as_ref().is_ok_and(|waiting| !waiting.is_empty()).into());
            standing.problem = match outcome {
                Ok(waiting) if waiting.is_empty() => None,
                Ok(waiting) => {
                    Some(Event::warning("RestartNeeded", format!("Only a restart applies {}", waiting.join(", "))))
                }
                Err(error) => Some(Event::warning(
                    "InvalidConfiguration",
                    format!("The last good configuration stays in force: {error:#}"),
                )),
            };
            standing.problem.iter().for_each(|problem| warn!("{}", problem.message));
            crate::util::json::text(&config_map["metadata"]["uid"]).clone_into(&mut standing.config_map_uid);
            self.standing.send_if_modified(|last| std::mem::replace(last, standing) != *last);
        }
    }

    /// Returns the changed keys that need a restart.
    fn apply(&self, config_map: &Value, in_force: &mut String) -> Result<Vec<&'static str>> {
        let (config, waiting) = take_up(self.at_start, &config_map::read(config_map)?)?;
        if std::mem::replace(in_force, serde_saphyr::to_string(&config)?) != *in_force {
            info!(configuration = %serde_json::to_string(&config)?, "reloaded the configuration");
            self.operator.reconfigure(config.appwrapper);
        }
        Ok(waiting)
    }

    /// Stores what is in force, for the plugin and for a replica that starts beside an invalid ConfigMap. Runs until
    /// dropped.
    pub async fn report(&self) {
        let (cluster, namespace, mut changes) =
            (self.operator.cluster(), self.key.namespace(), self.standing.subscribe());
        loop {
            let Standing { in_force, problem, config_map_uid: uid } = changes.borrow_and_update().clone();
            let replaced_another = persist("store the configuration in force", || async {
                let stored = stored_state::read(cluster, namespace, CONFIGURATION).await?;
                if stored.as_ref() != Some(&in_force) {
                    stored_state::write(cluster, namespace, CONFIGURATION, &in_force).await?;
                }
                Ok(stored.is_some_and(|stored| stored != in_force))
            });
            let applied = replaced_another.await.then(|| Event::normal("Reconfigured", "The change is in force"));
            if let Some(event) = problem.or(applied) {
                let about = Meta { namespace: namespace.into(), name: self.key.name().into(), uid, ..Meta::default() };
                self.operator.tell_of_config_map(&about, &event);
            }
            let _ = changes.changed().await;
        }
    }
}

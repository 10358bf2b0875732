//! Flags for the annotations of single components.

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde_json::Value;

use crate::api::Strings;
use crate::api::names::{ANNOTATION_PREFIX, AUXILIARY, LIFETIME, MIN_PODS, ON_POD_FAILURE};
use crate::config::policy::ComponentPolicy;
use crate::plugin::validate::name_of;

#[derive(Args)]
#[command(next_help_heading = "Resources (NAME may be KIND/NAME)")]
pub(super) struct ComponentFlags {
    /// One that success need not wait for
    #[arg(long, value_name = "NAME")]
    auxiliary: Vec<String>,
    /// The resource can do with N pods
    #[arg(long, value_name = "NAME=N")]
    min_pods: Vec<String>,
    /// attempt, appwrapper or retained
    #[arg(long, value_name = "NAME=SPAN")]
    lifetime: Vec<String>,
    /// As --on-pod-failure, for this one
    #[arg(long, value_name = "NAME=ACTION")]
    on_failure_of: Vec<String>,
}

impl ComponentFlags {
    /// The result has one entry for each resource.
    pub fn annotations(&self, resources: &[Value]) -> Result<Vec<Strings>> {
        let mut settings = Vec::from_iter(self.auxiliary.iter().map(|name| ("auxiliary", AUXILIARY, &**name, "true")));
        let with_values = [
            ("min-pods", MIN_PODS, &self.min_pods),
            ("lifetime", LIFETIME, &self.lifetime),
            ("on-failure-of", ON_POD_FAILURE, &self.on_failure_of),
        ];
        for (flag, key, pairs) in with_values {
            for pair in pairs {
                let (name, value) =
                    pair.split_once('=').with_context(|| format!("--{flag} {pair}: expected NAME=VALUE"))?;
                settings.push((flag, key, name, value));
            }
        }
        let mut all = vec![Strings::new(); resources.len()];
        for (flag, key, name, value) in settings {
            let setting = Strings::from([(key.to_owned(), value.to_owned())]);
            let mistake =
                ComponentPolicy::warnings(&setting).concat().replace(&format!("annotation {ANNOTATION_PREFIX}"), "");
            ensure!(mistake.is_empty(), "{}", mistake.trim_end_matches("; the default applies"));
            ensure!(
                resources.iter().any(|it| is_named(it, name)),
                "--{flag} {name}: the input holds no resource of that name"
            );
            let named = resources.iter().zip(&mut all).filter(|(resource, _)| is_named(resource, name));
            named.for_each(|(_, annotations)| annotations.extend(setting.clone()));
        }
        Ok(all)
    }
}

fn is_named(resource: &Value, wanted: &str) -> bool {
    let (kind, name) = wanted.split_once('/').map_or((None, wanted), |(kind, name)| (Some(kind), name));
    name_of(resource) == name
        && kind.is_none_or(|kind| resource["kind"].as_str().is_some_and(|it| it.eq_ignore_ascii_case(kind)))
}

//! Pod sets for kinds that have no profile. Their pod templates can be found, but only the user knows the counts.

use std::io::{self, IsTerminal, Write};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use crate::api::pod_set::PodSet;
use crate::model::components::kinds::Kinds;
use crate::model::components::pod_sets::templates_in;
use crate::plugin::output::printable;
use crate::plugin::validate::{CLUSTER_SCOPED, name_of, title};

#[derive(Clone)]
pub(super) struct Count {
    /// `NAME:PATH`.
    place: String,
    pods: u32,
}

impl Count {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let parsed = text
            .rsplit_once('=')
            .and_then(|(place, pods)| Some(Self { place: place.into(), pods: pods.parse().ok()? }));
        parsed.ok_or("expected NAME:PATH=N, such as my-job:template.spec.template=4")
    }
}

/// The pod sets to declare for each resource.
pub(super) fn declare(resources: &[Value], kinds: &Kinds, given: &[Count]) -> Result<Vec<Vec<PodSet>>> {
    let (mut declared, mut places, mut lacking) = (Vec::new(), Vec::new(), Vec::new());
    for resource in resources {
        let mut sets = Vec::new();
        // Validation has the right words for a cluster-scoped one.
        let is_unknown = kinds.of(resource).is_none() && !CLUSTER_SCOPED.iter().any(|kind| resource["kind"] == *kind);
        for path in if is_unknown { templates_in(resource, "template") } else { Vec::new() } {
            let place = format!("{}:{path}", name_of(resource));
            let pods = match given.iter().rfind(|count| count.place == place) {
                Some(count) => count.pods,
                None if io::stdin().is_terminal() => ask(resource, &path)?,
                None => {
                    let (kind, version) = (&resource["kind"], &resource["apiVersion"]);
                    lacking.push(format!("{kind} in {version} is not a known kind:\n    --pods '{place}=N'"));
                    0
                }
            };
            places.push(place);
            sets.push(PodSet { path, replicas: Some(pods.into()), ..PodSet::default() });
        }
        declared.push(sets);
    }
    if let Some(stray) = given.iter().find(|count| !places.contains(&count.place)) {
        bail!("--pods {}: no resource of an unknown kind has a pod template there; found {places:?}", stray.place);
    }
    ensure!(lacking.is_empty(), "say how many pods each of these templates makes.\n  {}", lacking.join("\n  "));
    Ok(declared)
}

fn ask(resource: &Value, path: &str) -> Result<u32> {
    loop {
        write!(io::stderr(), "{}", printable(&format!("How many pods does {} make from {path}? ", title(resource))))?;
        if let Ok(pods) = io::stdin().lines().next().context("no count was given")??.trim().parse() {
            return Ok(pods);
        }
    }
}

//! What has happened to a running attempt, and whose fault that is. Nothing here reads a budget or writes anything.

pub(super) mod agents;
pub(super) mod blame;
mod evidence;
mod excess;
pub(super) mod hindsight;
pub(super) mod nodes;
mod pods;
pub(super) mod progress;
pub(super) mod shortage;
pub(super) mod stands;
pub(super) mod success;

use super::finding::Finding;
use super::reason::Reason;
use super::view::View;
use crate::api::Time;
use crate::api::status::{Disruption, Failure, Remedy};
use crate::model::pods::pod::Pod;
use blame::Suspect;
use evidence::Evidence;

pub(super) struct Diagnosis<'a> {
    /// In order of precedence: the first that calls for an end decides.
    pub findings: Vec<Finding>,
    /// What `Unhealthy` says while a failure's grace runs.
    pub unhealthy: Option<Failure>,
    /// The first failure is stored while a grace runs, because its pod may not last.
    pub first_failure: Option<Failure>,
    pub leaving: Option<nodes::Leaving>,
    /// When the passing of time alone changes the diagnosis.
    pub revisit: Vec<Time>,
    /// Ranks on unreachable nodes, whose Leases have yet to show that they are lost.
    pub doubtful: Vec<&'a Pod>,
}

pub(super) fn diagnose<'a>(view: View<'a, '_>) -> Diagnosis<'a> {
    let evidence = Evidence::gather(view);
    let interruption = success::first_interruption(view, &evidence);
    let is_interrupted = interruption.is_some();
    // A sweep that has run to its end has outlived whatever disrupted it on the way.
    let is_free = interruption.as_ref().is_some_and(|it| it.failure.disruption.is_some_and(Disruption::is_free));
    let suspect = blame::suspect(view, &evidence).filter(|it| !(is_free && it.is_disruption())).or(interruption);
    let (nodes, pods) = (nodes::examine(view), pods::examine(view, &evidence, suspect.as_ref(), is_interrupted));
    let of_agents = agents::hindrances(view);
    Diagnosis {
        findings: (of_agents.into_iter().chain(missing_component(view, suspect.as_ref())))
            .chain(nodes.findings)
            .chain(pods.findings)
            .chain(excess::excess(view))
            .collect(),
        unhealthy: pods.unhealthy,
        first_failure: pods.first_failure,
        leaving: nodes.leaving,
        revisit: nodes.revisit,
        doubtful: nodes.doubtful,
    }
}

/// A component that only helps the work, or that makes no pods and stores nothing, is made again instead.
fn missing_component(view: View, suspect: Option<&Suspect>) -> Option<Finding> {
    let is_gone = |index: &usize| view.object_of(*index).is_none_or(|object| object.deletion.is_some());
    let missing =
        view.components().filter(|index| view.is_unfinished(Some(*index)) && !view.is_remade(*index)).filter(is_gone);
    // A bare Pod has no controller to replace it after a drain or a crash, so it is the operator that must.
    let component = missing.map(|index| &view.status.component_status[index]).min_by_key(|status| status.is_pod())?;
    let deleted = Finding::fault(Reason::MissingComponent, &format!("{component} was deleted"), Remedy::Fail);
    Some(match suspect {
        _ if !component.is_pod() => deleted,
        Some(suspect) if suspect.is_disruption() => suspect.finding(Reason::InsufficientPodsReady),
        Some(suspect) if suspect.failure.is_plain_deletion() => deleted,
        Some(suspect) => suspect.finding(Reason::FoundFailedPods),
        // The Pod went while nobody watched, as one on a dead node does.
        None => Finding { remedy: Remedy::Reset, ..deleted }.excused(Disruption::Deleted),
    })
}

//! The components and their pods.

use serde::Serialize;

use super::facts::Facts;
use crate::api::status::{Phase, RESOURCES_DEPLOYED, STAGED};
use crate::config::policy::ComponentPolicy;
use crate::config::profile::Lifetime;
use crate::decide::lifecycle::component::components;
use crate::model::components::shape::Shape;
use crate::model::pods::group::PodGroup;
use crate::model::pods::pod::{Pod, State};
use crate::plugin::output::{DOUBTFUL, PLAIN, Page};
use crate::plugin::validate::title;
use crate::util::text::counted;

/// For each component, to stay within a screen. `-o json` has them all.
const MOST_PODS_SHOWN: usize = 6;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Branch {
    resource: String,
    state: &'static str,
    expected_pods: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    min_pods: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    progress: Option<Progress>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stage: Option<String>,
    /// The component outlives the attempts.
    kept: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<String>,
    /// Pods in trouble come first, and otherwise they are in the order of their ranks.
    pods: Vec<Leaf>,
}

#[derive(Serialize)]
struct Progress {
    succeeded: i64,
    failed: i64,
    total: i64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Leaf {
    name: String,
    state: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    node: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    exit_code: Option<i32>,
}

pub(super) fn gather(facts: &Facts) -> Vec<Branch> {
    let appwrapper = &facts.appwrapper;
    let statuses = &appwrapper.status.component_status;
    // The pods of the Go operator's components do not say whose they are.
    let first_with_pods = statuses.iter().position(|status| !status.pod_sets.is_empty());
    let none = PodGroup::default();
    let parts = components(&facts.observation(facts.pods.as_ref().unwrap_or(&none), &facts.objects));
    let branches = appwrapper.spec.components.iter().zip(statuses).enumerate().map(|(index, (component, status))| {
        let own = facts
            .pods
            .iter()
            .flat_map(|pods| pods.iter())
            .filter(|pod| pod.component.or(first_with_pods) == Some(index));
        let mut pods: Vec<&Pod> = own.collect();
        pods.sort_by_key(|pod| {
            (pod.state != State::Failed, matches!(pod.state, State::Running | State::Succeeded), pod.slot)
        });
        let state = match facts.objects.iter().find(|object| object.is(status)) {
            _ if status.has_succeeded() => "succeeded",
            Some(object) if object.deletion.is_some() => "being deleted",
            Some(object) if object.has_failed() => "failed",
            Some(_) => "created",
            None if status.name.is_empty() || appwrapper.status.phase == Phase::Resuming => "not created yet",
            None => "deleted",
        };
        let (part, Shape { succeeded, failed, total, .. }) = (&parts[index], &parts[index].shape);
        let remark =
            status.conditions.holding(RESOURCES_DEPLOYED).map(|it| it.message.as_str()).filter(|it| !it.is_empty());
        Branch {
            min_pods: part.min_pods.filter(|minimum| *minimum < part.size),
            progress: total.filter(|total| *total > 1).map(|total| Progress {
                succeeded: status.finished.iter().map(|work| work.indexes.count()).fold(*succeeded, i64::max),
                failed: *failed,
                total,
            }),
            stage: part.stage().filter(|stage| !stage.is_empty() && status.conditions.get(STAGED).is_some()),
            kept: part.outlives_attempts() || (status.name.is_empty() && will_last(facts, index)),
            resource: if status.name.is_empty() {
                title(&component.template.parse().unwrap_or_default())
            } else {
                status.to_string()
            },
            expected_pods: status.expected_pods(),
            warning: facts.warnings.get(&index).map(String::as_str).or(remark).map(str::to_owned),
            pods: pods.into_iter().map(leaf).collect(),
            state,
        }
    });
    branches.collect()
}

/// Before the first attempt, the status does not say what kind it is.
fn will_last(facts: &Facts, index: usize) -> bool {
    let component = &facts.appwrapper.spec.components[index];
    let of_kind = || Some(facts.kinds.of(&component.template.parse().ok()?)?.lifetime);
    ComponentPolicy::new(&component.annotations).lifetime.or_else(of_kind).unwrap_or_default() != Lifetime::Attempt
}

fn leaf(pod: &Pod) -> Leaf {
    let state = match pod.state {
        State::Pending => "Pending",
        State::Unschedulable => "Unschedulable",
        State::Running => "Running",
        State::Succeeded => "Succeeded",
        State::Failed => "Failed",
        State::Lost if pod.deletion.is_none() => "Stopped",
        State::Lost => "Terminating",
    };
    let exit_code = pod.trouble.as_ref().and_then(|trouble| trouble.exit_code);
    Leaf { name: pod.name.clone(), state, node: pod.node.clone(), exit_code }
}

fn standing(branch: &Branch) -> String {
    let mut words = vec![branch.state.to_owned()];
    if let Some(Progress { succeeded, failed, total }) = branch.progress {
        words.push(format!("{succeeded} of {total} done"));
        words.extend((failed > 0).then(|| format!("{failed} failed")));
    }
    words.extend(branch.min_pods.map(|minimum| format!("needs {}", counted(minimum, "pod"))));
    words.extend(branch.stage.as_ref().map(|stage| format!("stage: {stage}")));
    words.extend(branch.kept.then(|| "kept until the AppWrapper is deleted".into()));
    words.join(", ")
}

pub(super) fn render(branches: &[Branch], page: &mut Page) {
    for branch @ Branch { resource, expected_pods, warning, pods, .. } in branches {
        let size = if *expected_pods > 0 { format!(" ({})", counted(*expected_pods, "pod")) } else { String::new() };
        page.paragraph(PLAIN, "  ", &format!("{resource}{size}: {}", standing(branch)));
        warning.iter().for_each(|warning| page.paragraph(DOUBTFUL, "  ! ", warning));
        let rows = pods.iter().enumerate().take(MOST_PODS_SHOWN).map(|(position, pod)| {
            let twig = if position + 1 == pods.len() { "└─" } else { "├─" };
            let code = pod.exit_code.map(|code| format!(" (exit {code})")).unwrap_or_default();
            vec![format!("{twig} {}", pod.name), format!("{}{code}", pod.state), pod.node.clone().unwrap_or_default()]
        });
        page.table("  ", &rows.collect::<Vec<_>>());
        if pods.len() > MOST_PODS_SHOWN {
            page.line(PLAIN, "  └─ ", &format!("and {} more", pods.len() - MOST_PODS_SHOWN));
        }
    }
}

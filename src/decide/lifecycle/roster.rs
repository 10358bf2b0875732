//! Which pods a restart in place keeps, and which their controller must replace first.

use std::collections::BTreeSet;

use super::component::Component;
use super::view::View;
use crate::api::status::{Disruption, Failure};
use crate::decide::agents::fence::has_witnesses;
use crate::model::components::kinds::Outcome;
use crate::model::pods::inside::Writers;
use crate::model::pods::pod::{Pod, State};

#[derive(Default)]
pub(super) struct Roster<'a> {
    /// The pods whose agents can run the next attempt.
    pub staying: Vec<&'a Pod>,
    /// The pods that have been lost, or whose node is bad.
    pub leaving: Vec<&'a Pod>,
    /// The replacements that do not run yet.
    pub starting: Vec<&'a Pod>,
    /// Some rank has none but a leaving pod, or none at all.
    pub is_short: bool,
}

impl Roster<'_> {
    pub fn replaces_none(&self) -> bool {
        self.leaving.is_empty() && self.starting.is_empty() && !self.is_short
    }
}

impl<'a> View<'a, '_> {
    /// None if anything is in doubt.
    pub fn roster(self, failure: &Failure) -> Option<Roster<'a>> {
        let (pods, mut roster, mut at_work) = (self.seen.pods, Roster::default(), BTreeSet::new());
        let disrupted_node =
            failure.node.as_ref().filter(|_| failure.disruption.is_some_and(|it| it != Disruption::Deleted));
        let is_old = |pod: &Pod| pod.created < failure.time;
        for pod in pods.iter().filter(|pod| pod.state != State::Succeeded && self.matters(pod.component)) {
            let is_lost = self.has_lost_agent(pod);
            let can_be_stopped = match is_lost {
                true => self.has_short_lease(pod),
                false => pod.agent().is_some() && !pod.node.iter().any(|node| self.seen.fleet.is_dead(node)),
            };
            let was_disrupted = is_old(pod) && disrupted_node.is_some_and(|node| pod.node.as_ref() == Some(node));
            let must_go =
                is_lost || was_disrupted || self.is_on_flagged_node(pod) || pod.deletion.is_some() || !pod.live;
            match pod.state {
                _ if !can_be_stopped || !self.is_of_this_attempt(pod) || pod.partly_done.is_some() => return None,
                // The next replacement would fare no better, and only a reset has a budget.
                _ if must_go && !is_old(pod) => return None,
                _ if must_go => roster.leaving.push(pod),
                state if state == State::Running || pod.holds_exit() => roster.staying.push(pod),
                State::Pending | State::Unschedulable if !is_old(pod) => roster.starting.push(pod),
                _ => return None,
            }
            at_work.insert((pod.component, pod.slot.pod_set));
        }
        let finished = self.mattering().map(Component::succeeded).fold(0, i64::saturating_add);
        let present = (roster.staying.len() + roster.starting.len()) as i64;
        roster.is_short = finished.saturating_add(present) < self.headcount().expected;
        // An earlier stage may have finished, but a rank that has could not start again.
        let has_finished_rank = pods
            .iter()
            .any(|pod| pod.state == State::Succeeded && at_work.contains(&(pod.component, pod.slot.pod_set)));
        let is_sound = roster.staying.iter().any(|pod| is_old(pod))
            && !has_finished_rank
            && (roster.replaces_none() || self.mattering().all(replaces_its_pods));
        is_sound.then_some(roster)
    }

    /// A witness that still answers can have all of the pod's writers frozen within seconds.
    fn has_short_lease(self, pod: &Pod) -> bool {
        let answers = |uid: &String| self.seen.agents.get(uid).is_some_and(|heard| heard.is_alive(self.seen.now));
        let supervision = self.status.attempt.supervision.as_ref();
        pod.writers != Writers::Unsupervised
            && supervision.is_some_and(|it| has_witnesses(it, pod) && it.witnesses.iter().any(answers))
    }
}

fn replaces_its_pods(part: &Component) -> bool {
    let is_at_work =
        part.object.is_some_and(|it| it.kind != "Pod" && it.outcome == Outcome::Open && it.deletion.is_none());
    part.size == 0 || (is_at_work && !part.shape.is_restarting)
}

//! The leader's answer to one report.

use super::fence::{Fence, has_witnesses};
use super::orders::{order, warning};
use crate::api::Time;
use crate::api::status::{DELETING_RESOURCES, Disruption, Status, Supervision};
use crate::model::agents::protocol::{Fallback, Hello, Millis, Reply, Report, Terms, Witness};
use crate::model::agents::table::{JobAgents, SILENCE};
use crate::model::pods::group::PodGroup;
use crate::model::pods::inside::Writers;
use crate::model::pods::pod::Pod;

/// What the world holds about the agent's pod and its job.
pub(crate) struct Caller<'a> {
    pub pod: &'a Pod,
    pub status: &'a Status,
    pub pods: &'a PodGroup,
    pub kubelet_is_silent: bool,
    /// The program keeps an old attempt's writes from doing harm.
    pub fences_itself: bool,
    pub restart_grace: Millis,
    pub steady_since: Time,
    pub now: Time,
}

impl Caller<'_> {
    /// Notes the report, and returns the reply and whether the job needs a pass.
    pub fn answer(&self, agents: &mut JobAgents, hello: &Hello, stream: u64, report: Report) -> (Reply, bool) {
        let (Self { pod, status, now, steady_since, .. }, epoch) = (self, report.epoch);
        let supervision = status
            .attempt
            .supervision
            .as_ref()
            .filter(|_| pod.attempt.is_some_and(|it| status.attempt.has_pods_of(it)));
        let is_ending = status.conditions.is_true(DELETING_RESOURCES) || status.is_restarting_in_place();
        let fence = supervision.map(|supervision| Fence { supervision, agents, steady_since: *steady_since });
        // Only such a pod is forced out on its lease. Any other that comes late may yet finish saving.
        let may_be_forced_out = self.kubelet_is_silent
            || pod.is_forced_out()
            || agents.get(&pod.uid).is_some_and(|heard| heard.is_lost(*now));
        let is_fenced =
            may_be_forced_out && fence.and_then(|fence| fence.stops(pod)).is_some_and(|stopped| stopped <= *now);
        let is_unneeded = report.vouched.is_none_or(|age| i64::from(age) >= SILENCE.num_milliseconds() / 2);
        let order = order(status, pod, &report, self.restart_grace, *now);
        let is_news = agents.hear(pod, hello, stream, report, *now);
        // The pod may already have been forced out, and its successor be on its way.
        if is_fenced {
            return (Reply { stop: Some(0), ..Reply::default() }, is_news);
        }
        let is_witness = supervision.is_some_and(|it| it.witnesses.contains(&pod.uid));
        let has_lost_rank = is_witness && agents.iter().any(|(_, heard)| heard.is_lost(*now));
        let record = status.failures.last().filter(|record| is_ending && record.attempt == status.attempt.number);
        let mut reply = Reply {
            renewed: true,
            offer: supervision.filter(|it| epoch < Some(it.epoch) && !is_ending).and_then(|it| self.terms(it, agents)),
            // A rank that only the witnesses can reach keeps its time to save.
            close: is_ending && has_lost_rank && is_unneeded,
            stop: self.grace(),
            order,
            signal: warning(status, pod, *now),
            peer_is_lost: supervision.is_some_and(|it| has_witnesses(it, pod))
                && record.is_some_and(|record| record.disruption == Some(Disruption::NodeLost)),
            ..Reply::default()
        };
        let gathering_since = agents.gathering_since;
        if let Some(heard) = agents.get_mut(&pod.uid) {
            reply.gather = heard.asked_at < gathering_since;
            (heard.renewed_at, heard.asked_at) = (Some(*now), gathering_since);
        }
        (reply, is_news || (has_lost_rank && !is_ending))
    }

    fn terms(&self, supervision: &Supervision, agents: &JobAgents) -> Option<Terms> {
        let witness = |uid: &String| {
            let heard = agents.get(uid)?;
            // The address is the kubelet's word, so no agent can aim its peers at another host.
            let address = self.pods.get(&heard.pod).filter(|pod| pod.uid == *uid)?.agent()?.address?;
            Some(Witness { address: (address, heard.port).into(), secret: heard.secret })
        };
        let fallback = match self.pod.writers {
            _ if has_witnesses(supervision, self.pod) => {
                Fallback::Witnesses(supervision.witnesses.iter().map(witness).collect::<Option<_>>()?)
            }
            Writers::Supervised if !self.fences_itself => Fallback::ApiServer,
            _ => Fallback::Free,
        };
        Some(Terms { epoch: supervision.epoch, fallback })
    }

    fn grace(&self) -> Option<Millis> {
        let deletion = self.pod.deletion.as_ref().filter(|_| self.kubelet_is_silent)?;
        Some((deletion.due - deletion.began).num_milliseconds().try_into().unwrap_or(Millis::MAX))
    }
}

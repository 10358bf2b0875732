//! What the leader has heard from the agents. Beats end here, and only changes wake a pass.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::sync::{Arc, LazyLock};

use chrono::TimeDelta;

use super::injection::Access;
use super::protocol::{BEAT, Hello, Millis, Report, SHORT_LEASE, Stand};
use crate::api::Time;
use crate::api::meta::Key;
use crate::model::pods::pod::Pod;

/// Time for an agent to act on a lease that has run out, and for clocks that run at different rates.
pub(crate) const MARGIN: TimeDelta = TimeDelta::seconds(1);
/// An agent that has been silent for so long has lost the short lease that the operator gave it.
pub(crate) const SILENCE: TimeDelta = TimeDelta::milliseconds(SHORT_LEASE as i64 + MARGIN.num_milliseconds());

pub(crate) fn span(millis: Millis) -> TimeDelta {
    TimeDelta::milliseconds(millis.into())
}

#[derive(Default)]
pub(crate) struct Agents {
    /// None until the operator has learnt its own image and address.
    pub access: Option<Arc<Access>>,
    jobs: HashMap<Key, JobAgents>,
    /// The pods that have an agent, by UID.
    pods: HashMap<String, Arc<Pod>>,
    /// The AppWrappers of those pods, by the pods' addresses.
    addresses: HashMap<IpAddr, Key>,
}

/// The agents of one AppWrapper.
#[derive(Clone, Debug, Default)]
pub(crate) struct JobAgents {
    /// By the UID of the pod.
    heard: BTreeMap<String, Heard>,
    /// When they were last asked where their ranks stand.
    pub gathering_since: Option<Time>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Heard {
    pub pod: String,
    /// The number of the stream that it came by.
    pub stream: u64,
    pub at: Time,
    /// The report was made after this time, at which the one before it was answered.
    pub made_after: Option<Time>,
    /// When its lease was last renewed.
    pub renewed_at: Option<Time>,
    /// The stream was closed from the agent's end, so its node was alive.
    pub hung_up: bool,
    pub port: u16,
    pub secret: [u8; 16],
    pub report: Report,
    /// When it was last asked where its ranks stand.
    pub asked_at: Option<Time>,
    pub stands: Option<Vec<Stand>>,
}

impl Heard {
    /// The agent answers, and its program runs.
    pub fn is_alive(&self, now: Time) -> bool {
        now < self.at + SILENCE && !self.report.ended && !self.hung_up
    }

    /// The agent has fallen silent as one on a dead node does.
    pub fn is_lost(&self, now: Time) -> bool {
        now >= self.at + SILENCE && !self.report.ended && !self.hung_up
    }

    pub fn ago(&self, age: Millis) -> Time {
        self.at - span(age)
    }

    pub fn vouched_at(&self) -> Option<Time> {
        self.report.vouched.map(|age| self.ago(age))
    }

    /// A rank that was last heard then would have come to this witness by now, and none has.
    pub fn has_missed(&self, last_heard: Time) -> bool {
        self.made_after >= Some(last_heard + span(2 * BEAT)) && self.vouched_at() < Some(last_heard + span(BEAT))
    }
}

impl JobAgents {
    pub fn none() -> &'static Self {
        static NONE: LazyLock<JobAgents> = LazyLock::new(JobAgents::default);
        &NONE
    }

    pub fn get(&self, pod_uid: &str) -> Option<&Heard> {
        self.heard.get(pod_uid)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&String, &Heard)> {
        self.heard.iter()
    }

    pub fn get_mut(&mut self, pod_uid: &str) -> Option<&mut Heard> {
        self.heard.get_mut(pod_uid)
    }

    /// Returns whether a decision might now come out otherwise.
    pub fn hear(&mut self, pod: &Pod, hello: &Hello, stream: u64, mut report: Report, now: Time) -> bool {
        let heard = match self.heard.get_mut(&pod.uid) {
            Some(heard) => heard,
            None => self.heard.entry(pod.uid.clone()).or_insert(Heard { pod: pod.name.clone(), ..Heard::default() }),
        };
        let is_first = std::mem::replace(&mut heard.stream, stream) != stream;
        let facts = |it: &Report| {
            let of_program = (it.ended, it.held_exit.is_some(), it.idle, it.output.is_some());
            (it.epoch, it.closed, of_program, it.first_end.map(|end| end.rank))
        };
        let is_news = is_first || facts(&heard.report) != facts(&report) || report.stands.is_some();
        let has_come_back = now >= heard.at + SILENCE;
        heard.stands = report.stands.take().or(heard.stands.take());
        heard.made_after = (!is_first).then_some(heard.at);
        (heard.at, heard.hung_up, heard.port, heard.secret, heard.report) =
            (now, false, hello.port, hello.secret, report);
        is_news || has_come_back
    }

    pub fn begin_gathering(&mut self, now: Time) {
        self.gathering_since = Some(now);
        self.heard.values_mut().for_each(|heard| heard.stands = None);
    }
}

impl Agents {
    pub fn of(&self, appwrapper: &Key) -> &JobAgents {
        self.jobs.get(appwrapper).unwrap_or(JobAgents::none())
    }

    /// None if no agent of it has been heard.
    pub fn of_mut(&mut self, appwrapper: &Key) -> Option<&mut JobAgents> {
        self.jobs.get_mut(appwrapper)
    }

    pub fn open(&mut self, pod: &Pod) -> &mut JobAgents {
        self.jobs.entry(pod.appwrapper.clone()).or_default()
    }

    pub fn pod(&self, uid: &str) -> Option<&Arc<Pod>> {
        self.pods.get(uid)
    }

    pub fn namespace_at(&self, address: IpAddr) -> Option<&str> {
        self.addresses.get(&address).map(Key::namespace)
    }

    pub fn hang_up(&mut self, pod_uid: &str, stream: u64) {
        let heard = self.pods.get(pod_uid).and_then(|pod| self.jobs.get_mut(&pod.appwrapper)?.get_mut(pod_uid));
        heard.into_iter().filter(|heard| heard.stream == stream).for_each(|heard| heard.hung_up = true);
    }

    pub fn pod_changed(&mut self, old: Option<&Arc<Pod>>, new: Option<&Arc<Pod>>) {
        let address = |pod: &Pod| pod.agent()?.address.filter(|_| pod.live);
        if let Some(old) = old.filter(|old| old.agent().is_some()) {
            self.pods.remove(&old.uid);
            if let Some(address) = address(old).filter(|it| self.addresses.get(it) == Some(&old.appwrapper)) {
                self.addresses.remove(&address);
            }
            let has_gone = new.is_none_or(|new| new.uid != old.uid || new.appwrapper != old.appwrapper);
            if let Some(job) = self.jobs.get_mut(&old.appwrapper).filter(|_| has_gone) {
                job.heard.remove(&old.uid);
                if job.heard.is_empty() {
                    self.jobs.remove(&old.appwrapper);
                }
            }
        }
        if let Some(new) = new.filter(|new| new.agent().is_some()) {
            self.pods.insert(new.uid.clone(), new.clone());
            self.addresses.extend(address(new).map(|address| (address, new.appwrapper.clone())));
        }
    }

    /// What an earlier term heard says nothing of what another leader has promised since.
    pub fn forget_what_was_heard(&mut self) {
        self.jobs.clear();
    }
}

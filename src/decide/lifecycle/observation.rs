//! Everything that the lifecycle's decision reads.

use crate::api::Time;
use crate::api::appwrapper::AppWrapper;
use crate::api::condition::Condition;
use crate::config::policy::Policy;
use crate::decide::plan::Gate;
use crate::model::agents::table::JobAgents;
use crate::model::components::kinds::Kinds;
use crate::model::components::object::Object;
use crate::model::components::obstacle::Obstacle;
use crate::model::inquiry::Inquiry;
use crate::model::node_leases::NodeLeases;
use crate::model::nodes::fleet::Fleet;
use crate::model::pipeline::Standing;
use crate::model::pods::group::PodGroup;
use crate::model::pods::stops::Stops;

pub(crate) struct Observation<'a> {
    pub appwrapper: &'a AppWrapper,
    pub policy: &'a Policy,
    pub kinds: &'a Kinds,
    pub fleet: &'a Fleet,
    pub leases: &'a NodeLeases,
    pub pods: &'a PodGroup,
    pub agents: &'a JobAgents,
    /// The operator knows where pods can get an agent, and how that reaches it.
    pub offers_agents: bool,
    /// Objects that carry the AppWrapper's label or a component's name. Not all of them are its own.
    pub objects: &'a [Object],
    /// `pods` and `objects` were read from the API server just now, and not from a cache.
    pub live: bool,
    pub gate: Gate,
    /// Why Kueue wants its quota back. The Workload forgets that at a later eviction.
    pub eviction: Option<&'a str>,
    /// Why its admission can never be used. Its Workload is finished, so no other will come.
    pub unusable_admission: Option<&'a str>,
    /// The eviction by which Kueue has stopped it for good, as at its time limit.
    pub final_eviction: Option<&'a Condition>,
    /// The AppWrappers that it has yet to get past, by name.
    pub predecessors: &'a [(String, Standing)],
    /// MultiKueue has given up on the cluster that ran it.
    pub has_lost_worker: bool,
    pub stops: &'a Stops,
    pub copies: Copies,
    /// The result of the `Create` that the last plan asked for.
    pub creation: Option<&'a Creation>,
    pub logs: LogEvidence,
    /// The last answer to `Read::Events`, if it is of this attempt.
    pub inquiry: Option<&'a Inquiry>,
    /// Before this, the control plane or the operator could not work, so no grace has been running.
    pub steady_since: Time,
    /// The source of generated names.
    pub seed: u64,
    pub now: Time,
}

/// The copies that the operator remembers having made. Making one again does no harm.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Copies {
    pub log_of_attempt: Option<i64>,
    pub runtimes: bool,
    pub record: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Creation {
    /// The components that exist now and are ours.
    pub created: Vec<usize>,
    /// An earlier AppWrapper of the same name had left these.
    pub taken_up: Vec<usize>,
    /// The component at which creating stopped.
    pub error: Option<(usize, CreateError)>,
}

#[derive(Clone, Debug)]
pub(crate) enum CreateError {
    Fatal(String),
    NameTaken,
    Obstructed(Obstacle),
}

impl CreateError {
    pub fn words(&self) -> &str {
        match self {
            Self::NameTaken => "an object of that name exists and is not this AppWrapper's; rename one of them",
            Self::Fatal(words) | Self::Obstructed(Obstacle { words, .. }) => words,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct LogEvidence {
    /// When a pod last showed life, as far as is known.
    pub last_activity: Option<Time>,
    /// Every log was read for this decision, and none showed life. A read that finds life stops early, so however old
    /// that sign has grown since, it says nothing of the other pods.
    pub all_silent: bool,
}

//! What went wrong with one pod, from its own status alone.

use chrono::TimeDelta;

use super::deletion::Deletion;
use super::wire::{
    Container, ContainerType, NODE_FLAGGED, STOPPED, StateDetail, StopKind, Wire, WireCondition, WireContainer,
};
use crate::api::Time;
use crate::api::names::AGENT;
use crate::api::status::{Disruption, MESSAGE_LIMIT};
use crate::util::text::{last_lines, one_line};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Trouble {
    pub time: Time,
    /// The trouble may have begun well before `time`: a node says that it rebooted only once it is back.
    pub noticed_late: bool,
    /// The pod was told to stop before anything in it failed.
    pub lost: bool,
    /// The pod was lost and then exited 0, so its controller may count it as a success.
    pub interrupted: bool,
    /// The pod was lost, and its Job has counted it as failed without waiting for its exit.
    pub written_off: bool,
    pub container: Option<String>,
    pub exit_code: Option<i32>,
    pub message: String,
    /// The exit codes that the exit-code rules apply to.
    pub judged_codes: Vec<i32>,
    pub disruption: Option<Disruption>,
    /// No retry and no other node can mend it.
    pub hopeless: bool,
    /// All that is known is that the pod was deleted.
    pub deleted: bool,
    /// The pod's own spec or memory use caused it.
    pub node_is_blameless: bool,
    /// The program has failed, and its agent keeps the container running, so no controller knows.
    pub held: bool,
    /// The pod was lost, but by its node's clock it had failed just before that.
    pub earlier_exit: Option<Box<Trouble>>,
}

/// A failure after which the kubelet started the container again. The pod's phase does not show it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Restart {
    pub trouble: Trouble,
    /// Only an init container failed, so no work was under way.
    pub before_work: bool,
}

/// How far a node's clock may be from the API server's.
pub(crate) const CLOCK_SKEW: TimeDelta = TimeDelta::seconds(5);
/// The kubelet refuses a pod with these reasons for what its own spec asks.
const REFUSALS_OF_SPEC: [&str; 5] = [
    "SysctlForbidden",
    "AppArmor",
    "PodOSNotSupported",
    "PodOSSelectorNodeLabelDoesNotMatch",
    "PodLevelResourcesNotSupported",
];
/// The kubelet makes up an exit with this reason for each container that a rule of another one restarts.
const RESTARTING_ALL: &str = "RestartingAllContainers";
const KILLED: i32 = 137;
const TERMINATED: i32 = 143;
/// How container runtimes and NVIDIA's hook say that a device which the node promised is not there.
const MISSING_DEVICE: [&str; 8] = [
    "failed to create the automatic CDI modifier",
    "nvidia-container-cli: device error",
    "nvidia-container-cli: detection error",
    "nvidia-container-cli: initialization error",
    "unresolvable CDI devices",
    "failed to stat CDI host device",
    "error gathering device information",
    "stat /dev/nvidia",
];

impl Trouble {
    pub(crate) fn of(pod: &Wire, deletion: Option<&Deletion>) -> Option<Self> {
        let reading = Reading::new(pod, deletion);
        let exits = || pod.containers().filter_map(|container| final_exit(pod, container));
        let earlier_exit = || Reading { skew: TimeDelta::zero(), ..reading }.failure(exits()).map(Box::new);
        let trouble = (reading.failure(exits()))
            .or_else(|| reading.stop_by_kubelet())
            .or_else(|| reading.hidden_oom_kill())
            .or_else(|| Some(Self { earlier_exit: earlier_exit(), ..reading.deletion()? }))
            .or_else(|| reading.failure_to_start())?;
        let ends = || pod.containers().filter_map(|container| container.status.state.terminated.as_ref());
        let is_own_doing = ends().any(|end| end.reason == "OOMKilled")
            || pod.status.message.contains("has larger consumption of")
            || (reading.kubelet_ended_it && trouble.disruption.is_none());
        Some(Self { node_is_blameless: is_own_doing, ..trouble })
    }

    /// The same loss, once the pod has exited 0.
    pub(crate) fn exiting_zero(self) -> Self {
        if self.interrupted || self.written_off {
            return self;
        }
        let why = one_line(self.message.trim_end_matches('.'), 900);
        let message = format!("{why}; it exited 0 when told to stop, which is no success");
        Self { interrupted: true, message, ..self }
    }
}

impl Restart {
    pub(crate) fn of(pod: &Wire, deletion: Option<&Deletion>) -> Option<Self> {
        // How the pod was ended afterwards has no bearing on its restarts.
        let reading = Reading {
            target: None,
            stop: None,
            kubelet_ended_it: false,
            skew: TimeDelta::zero(),
            ..Reading::new(pod, deletion)
        };
        [ContainerType::Main, ContainerType::Init].into_iter().find_map(|r#type| {
            let containers = pod.containers().filter(|container| container.r#type == r#type);
            let trouble = reading.failure(containers.filter_map(|container| restarted_exit(pod, container)))?;
            Some(Self { trouble, before_work: r#type == ContainerType::Init })
        })
    }
}

/// One end of a container.
struct Exit<'a> {
    container: Container<'a>,
    detail: &'a StateDetail,
}

impl Exit<'_> {
    /// What the node did to it, if the node is why it ended.
    fn node_fault(&self) -> Option<String> {
        match self.detail.reason.as_str() {
            _ if is_reboot(self.detail) => {
                Some("the node rebooted, or its container runtime lost the container".into())
            }
            "ContainerStatusUnknown" => Some("the kubelet lost the container".into()),
            _ if lacks_device(self.detail) => Some(self.words()),
            _ => {
                let resource = self.container.status.unhealthy_resource()?;
                Some(one_line(&format!("its {resource} is unhealthy: {}", self.words()), MESSAGE_LIMIT))
            }
        }
    }

    /// A failed probe leaves no mark on the status but the code of the kubelet's signal.
    fn may_be_probe_kill(&self) -> bool {
        let probed = self.container.spec.is_some_and(WireContainer::may_be_killed_by_probe);
        probed && [KILLED, TERMINATED].contains(&self.detail.exit_code) && self.detail.reason != "OOMKilled"
    }

    fn words(&self) -> String {
        let StateDetail { reason, message, .. } = self.detail;
        match self.container.spec.map(|spec| spec.termination_message_policy.as_str()) {
            _ if message.trim().is_empty() => one_line(reason, MESSAGE_LIMIT),
            Some("FallbackToLogsOnError") => last_lines(message, MESSAGE_LIMIT),
            _ => one_line(message, MESSAGE_LIMIT),
        }
    }
}

/// A pod's status, and who told the pod to stop and when.
#[derive(Clone, Copy)]
struct Reading<'a> {
    pod: &'a Wire,
    target: Option<&'a WireCondition>,
    /// The operator's mark of a stop that only events showed.
    stop: Option<&'a WireCondition>,
    /// The kubelet refused, evicted or shut down the pod, or enforced its deadline or a probe.
    kubelet_ended_it: bool,
    deletion_began: Option<Time>,
    /// The deletion has no grace period: the pod had ended already, or this is the deletion's last step.
    forced: bool,
    /// An end this shortly before the deletion, by the node's clock, may have come after it.
    skew: TimeDelta,
}

impl<'a> Reading<'a> {
    fn new(pod: &'a Wire, deletion: Option<&Deletion>) -> Self {
        let mut targets = ["DisruptionTarget", "TerminatedByKueue"].into_iter().filter_map(|name| pod.condition(name));
        let target = targets.find(|target| target.status == "True");
        // Cutting the grace short, as every kubelet does in the end, makes the deletion look as if it began only then.
        let forced = deletion.is_some_and(|deletion| deletion.forced);
        let stop = pod.condition(STOPPED);
        let targeted = target.or(stop).and_then(|target| target.last_transition_time).filter(|_| forced);
        let deletion_began = deletion.map(|deletion| targeted.map_or(deletion.began, |at| at.min(deletion.began)));
        let kubelet_ended_it = !pod.status.reason.is_empty()
            || target.is_some_and(|target| target.reason == "TerminationByKubelet")
            || stop.is_some_and(|stop| stop.reason != <&str>::from(StopKind::Deleted));
        // The API server grants a grace period only to a pod that it has not seen end, which says more than a node's clock.
        let is_crash_looping = pod.containers().any(|container| container.status.last_state.terminated.is_some());
        let skew = if forced || (is_crash_looping && pod.is_live()) { TimeDelta::zero() } else { CLOCK_SKEW };
        Self { pod, target, stop, kubelet_ended_it, deletion_began, forced, skew }
    }

    /// The container ended before the deletion could end it.
    fn is_own(&self, end: &StateDetail) -> bool {
        let Some(began) = self.deletion_began else { return true };
        // Times are in whole seconds, so within the second of the deletion only the exit code tells cause from effect.
        match (end.finished_at, end.exit_code) {
            (None, _) => false,
            _ if self.stop.is_some() && !self.kubelet_ended_it => false,
            (_, TERMINATED) if self.forced => false,
            (Some(finished), _) if !self.skew.is_zero() => finished + self.skew < began,
            (Some(finished), _) if finished != began => finished < began,
            (_, KILLED | TERMINATED) => false,
            // The API server grants a grace period only to a pod that has not ended.
            (_, 0) => self.forced && self.target.is_none(),
            _ => self.target.is_none(),
        }
    }

    fn disruption(&self) -> Option<Disruption> {
        let of_kubelet = || (self.kubelet_ended_it && ended_for_the_node(self.pod)).then_some(Disruption::NodeFault);
        self.target.map(|target| disruption_named(&target.reason)).or_else(of_kubelet)
    }

    /// Why the pod was ended, in the words of whoever did it.
    fn words(&self) -> Option<String> {
        let status = &self.pod.status;
        let of_kubelet =
            (self.kubelet_ended_it && !status.reason.is_empty()).then_some((&status.reason, &status.message));
        let of_condition = self.target.or(self.stop.filter(|_| self.kubelet_ended_it));
        let (reason, message) = of_kubelet.or(of_condition.map(|it| (&it.reason, &it.message)))?;
        Some(one_line(format!("{reason}: {message}").trim_end_matches([' ', ':']), MESSAGE_LIMIT))
    }

    fn last_change(&self) -> Time {
        let changes = self.pod.status.conditions.iter().filter_map(|condition| condition.last_transition_time);
        changes.max().or(self.pod.metadata.creation_timestamp).unwrap_or_default()
    }

    fn failure(&self, exits: impl Iterator<Item = Exit<'a>>) -> Option<Trouble> {
        let exits: Vec<Exit> = exits.filter(|exit| self.is_own(exit.detail)).collect();
        let finished = |exit: &Exit| exit.detail.finished_at.unwrap_or_else(|| self.last_change());
        let order = |exit: &&Exit| {
            (exit.container.r#type == ContainerType::Sidecar, exit.detail.finished_at.is_none(), finished(exit))
        };
        let first = exits.iter().min_by_key(order)?;
        let is_judged = |exit: &&Exit| {
            let is_imposed = self.kubelet_ended_it
                || exit.node_fault().is_some()
                || exit.may_be_probe_kill()
                || exit.detail.reason == RESTARTING_ALL;
            exit.container.r#type != ContainerType::Sidecar && !is_imposed
        };
        // A pod that failed by itself and was evicted afterwards was not disrupted.
        let targeted = self.target.and_then(|target| target.last_transition_time);
        let evicted_later = self.deletion_began.is_some() && !self.kubelet_ended_it && targeted > Some(finished(first));
        // Where the kubelet ended the pod, its reason also says why a container was lost.
        let node_fault = first.node_fault().filter(|_| !self.kubelet_ended_it);
        Some(Trouble {
            time: finished(first),
            hopeless: lacks_program(first.detail),
            noticed_late: is_reboot(first.detail) || first.detail.reason == "ContainerStatusUnknown",
            container: Some(first.container.status.name.clone()),
            exit_code: Some(first.detail.exit_code),
            judged_codes: exits.iter().filter(is_judged).map(|exit| exit.detail.exit_code).collect(),
            disruption: node_fault
                .as_ref()
                .map(|_| Disruption::NodeFault)
                .or(self.disruption().filter(|_| !evicted_later)),
            message: node_fault.or(self.words().filter(|_| self.kubelet_ended_it)).unwrap_or_else(|| first.words()),
            ..Trouble::default()
        })
    }

    /// A shutdown deletes nothing, and leaves a pod that exits 0 Succeeded.
    fn stop_by_kubelet(&self) -> Option<Trouble> {
        if !self.kubelet_ended_it || self.pod.is_live() {
            return None;
        }
        let lost = self.pod.status.phase == "Succeeded";
        let (time, message) = (self.last_change(), self.words().unwrap_or_default());
        let trouble = Trouble { time, lost, message, disruption: self.disruption(), ..Trouble::default() };
        Some(if lost { trouble.exiting_zero() } else { trouble })
    }

    /// A shell or a launcher can outlive the worker that was killed, and exit 0.
    fn hidden_oom_kill(&self) -> Option<Trouble> {
        let mut working = self.pod.containers().filter(|container| container.r#type != ContainerType::Sidecar);
        let (container, end) = working.find_map(|container| {
            let end = container.status.state.terminated.as_ref().filter(|_| self.pod.status.phase == "Succeeded")?;
            (end.reason == "OOMKilled" && self.is_own(end)).then_some((container, end))
        })?;
        Some(Trouble {
            time: end.finished_at.unwrap_or_else(|| self.last_change()),
            lost: true,
            interrupted: true,
            container: Some(container.status.name.clone()),
            message: "OOMKilled: a process in it ran out of memory, so its exit code 0 is no success".into(),
            ..Trouble::default()
        })
    }

    fn deletion(&self) -> Option<Trouble> {
        let (pod, time) = (self.pod, self.deletion_began?);
        let ends = || {
            let working = pod.containers().filter(|container| container.r#type != ContainerType::Sidecar);
            working.filter_map(|container| container.status.state.terminated.as_ref())
        };
        let exited_zero = pod.status.phase == "Succeeded";
        if exited_zero && ends().all(|end| end.finished_at.is_none() || self.is_own(end)) {
            return None;
        }
        // A Job deletes a pod when its peers fail, which can be before its node is back to say why they did.
        let rebooted = ends().any(is_reboot);
        let trouble = Trouble {
            time,
            noticed_late: rebooted,
            lost: true,
            deleted: self.target.is_none() && !rebooted,
            written_off: pod.is_untracked() && (pod.is_live() || pod.is_evicted_by_us()),
            message: self
                .words()
                .unwrap_or_else(|| if rebooted { "the node rebooted" } else { "it was deleted" }.into()),
            disruption: self.disruption().or(rebooted.then_some(Disruption::NodeFault)),
            ..Trouble::default()
        };
        Some(if exited_zero { trouble.exiting_zero() } else { trouble })
    }

    fn failure_to_start(&self) -> Option<Trouble> {
        let found = |message| Trouble { time: self.last_change(), message, ..Trouble::default() };
        let of_container = self.pod.containers().find_map(|Container { status, .. }| {
            let waiting = status.state.waiting.as_ref()?;
            let (hopeless, words) = match waiting.reason.as_str() {
                "InvalidImageName" => (true, format!("InvalidImageName {:?}: {}", status.image, waiting.message)),
                reason if lacks_device(waiting) => (false, format!("{reason}: {}", waiting.message)),
                _ => return None,
            };
            let (container, disruption) = (Some(status.name.clone()), (!hopeless).then_some(Disruption::NodeFault));
            Some(Trouble { container, hopeless, disruption, ..found(one_line(&words, MESSAGE_LIMIT)) })
        });
        let of_pod = || Trouble { disruption: self.disruption(), ..found(self.words().unwrap_or("it failed".into())) };
        of_container.or_else(|| (self.pod.status.phase == "Failed").then(of_pod))
    }
}

/// The end of a container that stays down, or that keeps crashing.
fn final_exit<'a>(pod: &'a Wire, container: Container<'a>) -> Option<Exit<'a>> {
    let (state, last) = (&container.status.state, container.status.last_state.terminated.as_ref());
    let stays_down = pod.status.phase == "Failed" || pod.restart_policy_of(container) == "Never";
    let detail = match state.waiting.as_ref() {
        _ if pod.status.phase == "Succeeded" => return None,
        Some(waiting) if waiting.reason == "CrashLoopBackOff" => last.unwrap_or(waiting),
        _ if !stays_down || container.r#type == ContainerType::Sidecar => return None,
        _ if state.terminated.as_ref().or(last).is_some_and(|end| is_asked_for(pod, container, end)) => return None,
        // One that vanished from the runtime is shown as waiting.
        Some(_) => last.filter(|end| end.exit_code != 0)?,
        None => state.terminated.as_ref().filter(|end| end.exit_code != 0)?,
    };
    Some(Exit { container, detail })
}

/// The last end of a container that was started again, or is about to be.
fn restarted_exit<'a>(pod: &'a Wire, container: Container<'a>) -> Option<Exit<'a>> {
    let status = container.status;
    let will_restart = pod.is_live() && pod.restart_policy_of(container) != "Never" && !pod.metadata.is_deleting();
    let just_now = status.state.terminated.as_ref().filter(|end| will_restart && end.exit_code != 0);
    let detail = just_now.or(status.last_state.terminated.as_ref());
    let detail = detail.filter(|end| end.reason != RESTARTING_ALL && !container.has_rule_for(end))?;
    // Init containers that passed run again when the pod's sandbox is made anew.
    (detail.exit_code != 0 || container.r#type == ContainerType::Main).then_some(Exit { container, detail })
}

/// The pod's own restart rules answer this end in place, so it is no fault until it becomes a loop.
fn is_asked_for(pod: &Wire, container: Container, end: &StateDetail) -> bool {
    let restarts_all = pod.condition("AllContainersRestarting").is_some_and(|it| it.status == "True");
    pod.is_live() && (restarts_all || end.reason == RESTARTING_ALL || container.has_rule_for(end))
}

/// What containerd reports of a container that it finds dead when it starts.
fn is_reboot(end: &StateDetail) -> bool {
    end.exit_code == 255 && end.reason == "Unknown"
}

fn lacks_device(detail: &StateDetail) -> bool {
    let never_ran = ["StartError", "ContainerCannotRun", "CreateContainerError", "RunContainerError"];
    never_ran.contains(&detail.reason.as_str()) && MISSING_DEVICE.iter().any(|words| detail.message.contains(words))
}

/// What runc, or the agent in its place, says of a command that the image does not have.
fn lacks_program(end: &StateDetail) -> bool {
    let is_absent =
        ["executable file not found", "no such file or directory"].iter().any(|it| end.message.contains(it));
    let never_ran =
        ["StartError", "ContainerCannotRun"].contains(&end.reason.as_str()) || end.message.starts_with(AGENT);
    never_ran && end.message.contains("exec: \"") && is_absent
}

fn disruption_named(reason: &str) -> Disruption {
    match reason {
        "DeletionByTaintManager" | "DeletionByPodGC" => Disruption::NodeLost,
        "TerminationByKubelet" | "DeletionByDeviceTaintManager" => Disruption::NodeFault,
        NODE_FLAGGED => Disruption::NodeFlagged,
        _ => Disruption::Evicted,
    }
}

/// The kubelet also ends a pod for passing its own storage limits or deadline, which is the pod's doing.
fn ended_for_the_node(pod: &Wire) -> bool {
    let message = &pod.status.message;
    match pod.status.reason.as_str() {
        reason if REFUSALS_OF_SPEC.contains(&reason) => false,
        // The kubelet gives the same reason when it has run out of whole cores.
        "SMTAlignmentError" if message.contains("not multiple") => false,
        _ if message.starts_with("Pod was rejected") => true,
        "Evicted" => message.contains("The node "),
        "UnexpectedAdmissionError"
        | "NodeAffinity"
        | "NodeShutdown"
        | "Shutdown"
        | "Terminated"
        | "NodeLost"
        | "Preempting" => true,
        reason => reason.starts_with("OutOf"),
    }
}

#[cfg(test)]
mod tests;

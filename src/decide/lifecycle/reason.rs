//! The reasons that conditions and failure records give. Clients parse them, so each keeps its spelling.

use crate::api::status::Phase;
use crate::model::components::obstacle::ObstacleKind;

#[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr)]
#[rustfmt::skip]
pub(super) enum Reason {
    // Why an attempt ended.
    AutopilotNoExecute, CreateFailed, FailedComponent, FoundFailedPods, InsufficientPodsReady, MissingComponent,
    NoProgress, NodeLost, PodsExceedQuota, AgentWithdrawn,
    Cancelled, ClusterLost, PredecessorFailed, TimeLimitExceeded,
    // How those that it must wait for stand.
    PredecessorsUnfinished, PredecessorNotFound, PredecessorsInCircle, PredecessorsSucceeded,
    // These say that all is well.
    FoundNoFailedPods, NodesStay, SufficientPodsReady,
    // What else there is to say of an end.
    PodFailedAfterSuccess, Restored,
    // Whether pods have agents, and if not, why.
    AgentsAnswer, AgentsStarting, AgentTurnedOff, NoAgentImage, NotInjected, OperatorUnreachable,
    // What a pod that cannot be reached may still do.
    LeaseRunning, MayStillWrite, NoWriterLeft,
    // What is said of a long silence.
    UnusualSilence, OutputResumed,
    // An attempt has kept the pods of the last.
    RestartedInPlace,
    // How a tear-down stands.
    DeletionComplete, DeletionInitiated, DeletionPaused,
    // How a component stands.
    ComponentCreatedSuccessfully, ComponentCreationErrored, ComponentCreationInitiated, ComponentDeleted, StageStarted,
    // What is waited for, and that it no longer is.
    WaitingForApiServer, WaitingForKueue, WaitingForLeftovers, WaitingForPermission, WaitingForResourceQuota,
    WaitingForWebhook, PodsCreated,
    /// A phase that is being entered, or why an autoscaler is taking a node away.
    Named(&'static str),
}

impl Reason {
    pub fn name(self) -> &'static str {
        if let Self::Named(name) = self { name } else { self.into() }
    }
}

impl From<Phase> for Reason {
    fn from(phase: Phase) -> Self {
        Self::Named(phase.name())
    }
}

impl From<ObstacleKind> for Reason {
    fn from(kind: ObstacleKind) -> Self {
        match kind {
            ObstacleKind::ResourceQuota => Self::WaitingForResourceQuota,
            ObstacleKind::Kueue => Self::WaitingForKueue,
            ObstacleKind::Webhook => Self::WaitingForWebhook,
            ObstacleKind::Permission => Self::WaitingForPermission,
            ObstacleKind::Leftover => Self::WaitingForLeftovers,
            ObstacleKind::ApiServer => Self::WaitingForApiServer,
            ObstacleKind::Missing | ObstacleKind::Refused => Self::ComponentCreationErrored,
        }
    }
}

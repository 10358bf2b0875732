//! The reasons that conditions and failure records give. Clients parse them, so each keeps its spelling.

use crate::api::status::Phase;
use crate::model::components::obstacle::ObstacleKind;

macro_rules! reasons {
    ($($name:ident),* $(,)?) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub(super) enum Reason {
            $($name,)*
            /// The phase that is being entered.
            Phase(Phase),
            /// Why an autoscaler is taking a node away.
            Departure(&'static str),
        }

        impl Reason {
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$name => stringify!($name),)*
                    Self::Phase(phase) => phase.name(),
                    Self::Departure(name) => name,
                }
            }
        }
    };
}

reasons! {
    // Why an attempt ended.
    AutopilotNoExecute, CreateFailed, FailedComponent, FoundFailedPods, InsufficientPodsReady, MissingComponent,
    NoProgress, NodeLost, PodsExceedQuota,
    // That all is well.
    FoundNoFailedPods, NodesStay, SufficientPodsReady,
    // How a tear-down stands.
    DeletionComplete, DeletionInitiated, DeletionPaused,
    // How a component stands.
    ComponentCreatedSuccessfully, ComponentCreationErrored, ComponentCreationInitiated, ComponentDeleted,
    StageStarted,
    // What is waited for, and that it no longer is.
    WaitingForKueue, WaitingForLeftovers, WaitingForPermission, WaitingForResourceQuota, WaitingForWebhook, PodsCreated,
}

impl From<Phase> for Reason {
    fn from(phase: Phase) -> Self {
        Self::Phase(phase)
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
        }
    }
}

//! What only events tell of a start that is slow. They are read when it has stood still, and never watched.

use super::components::obstacle::Obstacle;
use super::pods::holdup::PodEvents;
use super::pods::pod::Pod;
use crate::api::Time;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Inquiry {
    pub at: Time,
    /// What keeps a controller from creating pods.
    pub obstacle: Option<Obstacle>,
    /// The events of the pod that has waited longest.
    pub pod: PodEvents,
    /// A pod set that no node of the cluster could hold, by its path.
    pub misfit: Option<String>,
}

impl Inquiry {
    pub fn warning_about(&self, pod: &Pod) -> Option<&str> {
        self.pod.warning.as_deref().filter(|_| self.pod.uid == pod.uid)
    }
}

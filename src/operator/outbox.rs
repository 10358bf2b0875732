//! The notices that wait in memory, by receiver. Ends wait in their records, which outlast a leader.

use std::collections::{HashMap, VecDeque};

use tokio::sync::watch;

use crate::decide::notices::Notice;

/// Of one namespace, so that a crash loop costs no other its notices.
const MOST_WAITING: usize = 100;

#[derive(Default)]
pub(super) struct Mail {
    pub notices: VecDeque<(String, Notice)>,
    /// Some record may be waiting.
    pub has_ends: bool,
}

#[derive(Default)]
pub(super) struct Outbox(watch::Sender<HashMap<String, Mail>>);

impl Outbox {
    pub fn post(&self, receiver: &str, namespace: &str, notice: Notice) {
        self.0.send_modify(|all| {
            let notices = &mut all.entry(receiver.into()).or_default().notices;
            if notices.iter().filter(|(of, _)| of == namespace).count() < MOST_WAITING {
                notices.push_back((namespace.into(), notice));
            }
        });
    }

    pub fn note_ends(&self, receiver: &str) {
        self.0.send_modify(|all| all.entry(receiver.into()).or_default().has_ends = true);
    }

    /// Waits until the receiver has some.
    pub async fn take(&self, receiver: &str) -> Mail {
        let _ = self.0.subscribe().wait_for(|all| all.contains_key(receiver)).await;
        let mut mail = None;
        self.0.send_modify(|all| mail = all.remove(receiver));
        mail.unwrap_or_default()
    }
}

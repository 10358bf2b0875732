//! Keeps the counters of GPU time moving between an AppWrapper's changes of state.

use std::time::Duration;

use crate::operator::cluster_io::ClusterIo;
use crate::reconcile::io::Io;

const INTERVAL: Duration = Duration::from_secs(15);

pub(in crate::operator) async fn run(io: &ClusterIo) {
    io.gpu_meter.begin_term();
    loop {
        let mut unfinished = Vec::from_iter(io.world().appwrappers.iter().map(|(_, appwrapper)| appwrapper.clone()));
        unfinished.retain(|appwrapper| appwrapper.is_ours() && appwrapper.status.activity().is_some());
        io.gpu_meter.round(unfinished.iter().map(AsRef::as_ref), &io.rules().kinds, &io.metrics);
        drop(unfinished);
        tokio::time::sleep(INTERVAL).await;
    }
}

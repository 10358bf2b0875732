//! The leader's end of the agents' streams.

mod access;
mod token;

use std::collections::{HashMap, HashSet};
use std::io::{Error, ErrorKind, Result};
use std::net::IpAddr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{broadcast, oneshot, watch};
use tokio::time::{Instant, sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use super::budget::{Budgets, Limit};
use super::cluster_io::ClusterIo;
use crate::api::meta::Key;
use crate::decide::agents::reply::Caller;
use crate::model::agents::protocol::{Hello, LINE_LIMIT, Millis, NUDGE, Reply, Report, VERSION, decode, encode};
use crate::model::agents::table::SILENCE;
use crate::model::wakeups::Priority;
use crate::reconcile::io::Io;
use crate::util::lock;
pub(crate) use access::Home;
pub(super) use access::keep_access;
use token::Keys;

/// These are for each namespace. Ten thousand agents find a new leader in half a minute.
const HANDSHAKES: Limit = Limit { at_once: 256, in_a_second: 400 };
/// All addresses that are no supervised pod's share this, which serves pods whose address is rewritten on the way.
const HANDSHAKES_OF_STRANGERS: Limit = Limit { at_once: 64, in_a_second: 100 };
const GREETING_DEADLINE: Duration = Duration::from_secs(5);
/// An agent that has been silent for so long dials again, if it lives.
const ABANDONED: Duration = Duration::from_secs(60);
/// An agent that keeps reporting faster than this is kept waiting. A new stream has no burst to its credit.
const SHORTEST_BEAT: Duration = Duration::from_millis(200);
/// A restart in place takes a few reports in a row, and none of those should wait.
const BURST: Duration = SHORTEST_BEAT.saturating_mul(5);
/// A pass takes longer the more pods it weighs, and no agent is answered meanwhile. So news is gathered for so long per pod.
const GATHERING: Duration = Duration::from_micros(50);
/// Most reports fit, and ten thousand streams each have one.
const READ_BUFFER: usize = 256;

type Stream = BufReader<TlsStream<TcpStream>>;

pub(crate) struct AgentServer {
    io: Arc<ClusterIo>,
    authorities: watch::Receiver<String>,
    keys: Keys,
    budgets: Mutex<Budgets>,
    /// By pod, what ends its one stream when it is dropped.
    streams: Mutex<HashMap<String, oneshot::Sender<()>>>,
    next_stream: AtomicU64,
    /// The jobs whose pass is on its way.
    with_news: Arc<Mutex<HashSet<Key>>>,
}

impl AgentServer {
    pub(super) fn new(io: Arc<ClusterIo>, authorities: watch::Receiver<String>) -> Self {
        Self {
            io,
            authorities,
            keys: Keys::default(),
            budgets: Mutex::default(),
            streams: Mutex::default(),
            next_stream: AtomicU64::new(1),
            with_news: Arc::default(),
        }
    }

    pub async fn serve(self, listener: TcpListener, tls: rustls::ServerConfig) {
        let (server, tls) = (Arc::new(self), TlsAcceptor::from(Arc::new(tls)));
        loop {
            let Ok((socket, peer)) = listener.accept().await else {
                sleep(SHORTEST_BEAT).await;
                continue;
            };
            // A replica that does not lead hangs up at once, and the agent dials until it finds the one that does.
            if let Some(ticket) = server.io.answers_agents().then(|| server.admit(peer.ip())).flatten() {
                tokio::spawn(server.clone().converse(tls.clone(), socket, ticket));
            }
        }
    }

    fn admit(&self, address: IpAddr) -> Option<Arc<()>> {
        let namespace = self.io.world().agents.namespace_at(address.to_canonical()).map(str::to_owned);
        let limit = if namespace.is_some() { HANDSHAKES } else { HANDSHAKES_OF_STRANGERS };
        let ticket = lock(&self.budgets).admit(namespace, limit, Instant::now().into_std());
        if ticket.is_none() {
            self.io.metrics.refused_agents.with_label_values(&["busy"]).inc();
        }
        ticket
    }

    async fn converse(self: Arc<Self>, tls: TlsAcceptor, socket: TcpStream, ticket: Arc<()>) {
        // The handshake is by far the largest state, and must not stay with the stream.
        let greeting = timeout(GREETING_DEADLINE, Box::pin(self.greet(tls, socket))).await;
        let Ok(Ok((mut stream, uid, hello))) = greeting else {
            return self.io.metrics.refused_agents.with_label_values(&["unproven"]).inc();
        };
        drop(ticket);
        let (number, (keeps, replaced)) = (self.next_stream.fetch_add(1, Ordering::Relaxed), oneshot::channel());
        self.change_streams(|streams| drop(streams.insert(uid.clone(), keeps)));
        let Err(error) = tokio::select! {
            biased;
            _ = replaced => return,
            ended = self.listen(&mut stream, &uid, &hello, number) => ended,
        };
        self.change_streams(|streams| drop(streams.remove(&uid)));
        if !matches!(error.kind(), ErrorKind::TimedOut | ErrorKind::HostUnreachable | ErrorKind::NetworkUnreachable) {
            self.io.world().agents.hang_up(&uid, number);
        }
    }

    fn change_streams(&self, change: impl FnOnce(&mut HashMap<String, oneshot::Sender<()>>)) {
        let mut streams = lock(&self.streams);
        change(&mut streams);
        self.io.metrics.agents.set(streams.len() as i64);
    }

    async fn greet(&self, tls: TlsAcceptor, socket: TcpStream) -> Result<(Box<Stream>, String, Hello)> {
        socket.set_nodelay(true)?;
        let mut stream = Box::new(BufReader::with_capacity(READ_BUFFER, tls.accept(socket).await?));
        let hello: Hello = decode(&read_line(&mut stream).await?)?;
        let uid = self.keys.pod_of(&hello.token, &self.io.cluster, self.io.now()).await;
        let uid = uid
            .filter(|uid| hello.version == VERSION && self.io.world().agents.pod(uid).is_some())
            .ok_or(ErrorKind::PermissionDenied)?;
        Ok((stream, uid, Hello { token: String::new(), ..hello }))
    }

    async fn listen(
        &self,
        stream: &mut Stream,
        uid: &str,
        hello: &Hello,
        number: u64,
    ) -> Result<std::convert::Infallible> {
        let (mut authorities, silence) = (self.authorities.clone(), SILENCE.to_std().map_err(Error::other)?);
        authorities.mark_changed();
        // An agent that is under orders hears at once when they change.
        let (mut nudges, mut paid_until) = (None, Instant::now() + BURST);
        loop {
            let line = {
                let mut line = std::pin::pin!(read_report(stream, nudges.take()));
                match timeout(silence, &mut line).await {
                    Ok(line) => line?,
                    Err(_) => {
                        self.wake(uid);
                        timeout(ABANDONED, line).await??
                    }
                }
            };
            let changes = self.io.new_orders.subscribe();
            let (mut reply, job) = self.answer(uid, hello, number, Report::read(&line)?).ok_or(ErrorKind::NotFound)?;
            nudges = (hello.heeds_nudges && reply.order.is_some()).then_some((changes, job));
            drop(line);
            if authorities.has_changed().unwrap_or(false) {
                reply.authorities = Some(authorities.borrow_and_update().clone());
            }
            let line = encode(&reply);
            drop(reply);
            timeout(ABANDONED, async { stream.write_all(&line).await.and(stream.flush().await) }).await??;
            paid_until = paid_until.max(Instant::now()) + SHORTEST_BEAT;
            if let Some(wait) = paid_until.duration_since(Instant::now()).checked_sub(BURST) {
                sleep(wait).await;
            }
        }
    }

    /// None ends the stream. The pod alone says whose job this is, and only its token says which pod.
    fn answer(&self, uid: &str, hello: &Hello, stream: u64, report: Report) -> Option<(Reply, Key)> {
        let mut guard = self.io.world();
        let (world, now) = (&mut *guard, self.io.now());
        let pod = world.agents.pod(uid).filter(|_| self.io.answers_agents())?.clone();
        let (key, node) = (&pod.appwrapper, pod.node.as_deref().unwrap_or_default());
        let appwrapper = world.appwrappers.get(key)?;
        let lacks_terms =
            appwrapper.status.attempt.supervision.as_ref().is_some_and(|it| report.epoch < Some(it.epoch));
        // The policy is parsed anew each time, and only an offer or a halt needs it.
        let must_halt = appwrapper.status.is_restarting_in_place() && !report.idle;
        let policy = (lacks_terms || must_halt).then(|| world.policy(&appwrapper.metadata));
        let caller = Caller {
            pod: &pod,
            status: &appwrapper.status,
            fences_itself: policy.as_ref().is_some_and(|it| it.fenced),
            restart_grace: policy.map_or(0, |it| it.restart_grace.num_milliseconds().try_into().unwrap_or(Millis::MAX)),
            pods: world.pods.of(key),
            kubelet_is_silent: world.fleet.is_dead(node) || world.node_leases.lately_overdue(now).any(|it| it == node),
            steady_since: world.steady_since,
            now,
        };
        let (reply, is_news) = caller.answer(world.agents.open(&pod), hello, stream, report);
        if is_news {
            self.pass_soon(key, world.agents.of(key).iter().len());
        }
        Some((reply, key.clone()))
    }

    fn pass_soon(&self, job: &Key, pods: usize) {
        if lock(&self.with_news).insert(job.clone()) {
            let (io, with_news, job) = (self.io.clone(), self.with_news.clone(), job.clone());
            tokio::spawn(async move {
                sleep(GATHERING.mul_f64(pods as f64)).await;
                lock(&with_news).remove(&job);
                io.world().wakeups.pass(&job, Priority::Routine);
            });
        }
    }

    fn wake(&self, uid: &str) {
        let world = &mut *self.io.world();
        world.agents.pod(uid).inspect(|pod| world.wakeups.pass(&pod.appwrapper, Priority::Fault));
    }
}

async fn read_report(stream: &mut Stream, nudges: Option<(broadcast::Receiver<Key>, Key)>) -> Result<Vec<u8>> {
    if let Some((mut changes, own)) = nudges {
        tokio::select! {
            _ = stream.fill_buf() => {}
            () = async { while changes.recv().await.is_ok_and(|job| job != own) {} } => {
                stream.write_all(NUDGE).await.and(stream.flush().await)?;
            }
        }
    }
    read_line(stream).await
}

async fn read_line(stream: &mut Stream) -> Result<Vec<u8>> {
    let mut line = Vec::new();
    stream.take(LINE_LIMIT as u64).read_until(b'\n', &mut line).await?;
    if line.ends_with(b"\n") { Ok(line) } else { Err(ErrorKind::UnexpectedEof.into()) }
}

//! Receivers on loopback: one that goes down and comes back, and one that hangs.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use sandbox::prelude::*;

use super::finish;
use crate::clusters::options;

#[derive(Default)]
struct Receiver {
    is_down: AtomicBool,
    /// The first line and the body of each request, and whether it was accepted.
    requests: Mutex<Vec<(String, Value, bool)>>,
}

impl Receiver {
    fn listen() -> (Arc<Self>, String) {
        let (receiver, listener) = (Arc::new(Self::default()), TcpListener::bind("127.0.0.1:0").unwrap());
        let (url, own) = (format!("http://{}/hooks/a?key=b", listener.local_addr().unwrap()), receiver.clone());
        std::thread::spawn(move || {
            listener.incoming().flatten().for_each(|stream| _ = own.answer(BufReader::new(stream)))
        });
        (receiver, url)
    }

    fn answer(&self, mut stream: BufReader<std::net::TcpStream>) -> anyhow::Result<()> {
        let head = Vec::from_iter(stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()));
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap_or_default().parse()?;
        let (body, is_up) =
            (serde_json::from_reader(stream.by_ref().take(length))?, !self.is_down.load(Ordering::SeqCst));
        self.requests.lock().unwrap().push((head[0].clone(), body, is_up));
        Ok(write!(stream.get_mut(), "HTTP/1.1 {} x\r\ncontent-length: 0\r\n\r\n", if is_up { 202 } else { 503 })?)
    }

    fn bodies(&self, accepted: bool) -> Vec<Value> {
        self.requests.lock().unwrap().iter().filter(|it| it.2 == accepted).map(|it| it.1.clone()).collect()
    }
}

#[test]
fn every_end_is_told_through_an_outage_and_a_change_of_leader_while_another_receiver_hangs() {
    let receivers = json!([{"name": "events"}, {"name": "chat", "format": "slack"}, {"name": "hangs"}]);
    let cluster = Cluster::private(options().replicas(2).config(json!({"appwrapper": {"receivers": receivers}})));
    let ((events, events_url), (chat, chat_url)) = (Receiver::listen(), Receiver::listen());
    let hanging = TcpListener::bind("127.0.0.1:0").unwrap();
    let urls =
        json!({"events": events_url, "chat": chat_url, "hangs": format!("http://{}", hanging.local_addr().unwrap())});
    let metadata = json!({"namespace": cluster.operator().namespace(), "name": "appwrapper-receivers"});
    cluster
        .api()
        .create(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": urls}))
        .unwrap();
    let s = Scenario::new(&cluster);
    let submit = |name: &str, receiver: &str| {
        s.submit(appwrapper(name, [job(name, runs_forever()).fails_at_once()]).impatient().setting("notify", receiver))
    };

    finish(&s, &submit("unheard", "hangs"));
    let reset = submit("reset", "chat");
    let pod = reset.wait_running_pod();
    s.kubelet().exit(&pod, 1);
    reset.wait_replacement(&pod);
    finish(&s, &reset);
    s.wait_until("the chat to hear of both", || chat.bodies(true).len() == 2);
    assert!(text(&chat.bodies(true)[0]["text"]).contains("/reset is reset (F"), "{:?}", chat.bodies(true));

    events.is_down.store(true, Ordering::SeqCst);
    let [succeeded, failed, deleted] = ["succeeded", "failed", "deleted"].map(|name| submit(name, "events"));
    finish(&s, &succeeded);
    failed.set("cancelled", "true");
    failed.wait_failed();
    for aw in [&succeeded, &deleted] {
        aw.delete();
        aw.wait_gone();
    }
    let refused = s.wait_for("a try to fail", || events.bodies(false).pop());
    let leads = |replica: &&Arc<sandbox::operator::Replica>| {
        replica.get(replica.ports.metrics, "/metrics").unwrap().1.contains("appwrapper_leader 1")
    };
    let replicas = cluster.operator().replicas();
    s.wait_for("a leader", || replicas.iter().find(leads)).kill();
    events.is_down.store(false, Ordering::SeqCst);

    let told = s.wait_for("each end to be told", || Some(events.bodies(true)).filter(|all| all.len() >= 3));
    for body in &told {
        assert_eq!(body["type"], format!("dev.codeflare.workload.appwrapper.{}", text(&body["data"]["name"])));
    }
    let ids = BTreeSet::from_iter(told.iter().map(|body| text(&body["id"])));
    assert!(ids.len() == 3 && ids.contains(text(&refused["id"])), "{ids:?}");
    assert_eq!(events.requests.lock().unwrap()[0].0, "POST /hooks/a?key=b HTTP/1.1");
    assert!(!cluster.operator().log().contains("key=b"));
}

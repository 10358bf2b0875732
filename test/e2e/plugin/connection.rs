//! The plugin connects wherever kubectl does. Each case is run with both.

use std::io::{BufRead, BufReader, Read, Write, copy};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use sandbox::prelude::*;

use super::shell::{Shell, assert_says};
use crate::clusters::plain;

const CLIENTS: [&str; 2] = ["kubectl appwrapper list", "kubectl get appwrappers"];

/// Answers each connection to a loopback port, for as long as the tests run.
fn serve(answer: impl Fn(TcpStream) -> std::io::Result<()> + Clone + Send + 'static) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for (stream, answer) in listener.incoming().flatten().zip(std::iter::repeat(answer)) {
            thread::spawn(move || answer(stream));
        }
    });
    address
}

fn read_head(request: &mut impl BufRead) -> Vec<String> {
    request.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect()
}

/// An HTTP and SOCKS5 proxy that leads to this server whatever it is asked for, and counts its tunnels.
fn proxy_to(server: SocketAddr, tunnels: Arc<AtomicUsize>) -> SocketAddr {
    serve(move |mut client| {
        let mut received = [0; 512];
        client.peek(&mut received)?;
        if received[0] == 5 {
            // It needs no password, and then it has connected.
            for reply in [&[5, 0][..], &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]] {
                assert_ne!(client.read(&mut received)?, 0);
                client.write_all(reply)?;
            }
        } else {
            assert!(read_head(&mut BufReader::new(&client))[0].starts_with("CONNECT "));
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        }
        tunnels.fetch_add(1, Ordering::SeqCst);
        let server = TcpStream::connect(server)?;
        thread::scope(|scope| {
            scope.spawn(|| copy(&mut &server, &mut &client));
            let _ = copy(&mut &client, &mut &server);
            server.shutdown(Shutdown::Both)
        })
    })
}

#[test]
fn a_proxy_is_used_just_where_kubectl_uses_it() {
    let s = plain();
    s.submit(endless("train"));
    let (sh, tunnels) = (Shell::admin(&s), Arc::new(AtomicUsize::new(0)));
    let direct = sh.ok("kubectl config view -o 'jsonpath={.clusters[0].cluster.server}'");
    let proxy = proxy_to(direct.trim_start_matches("https://").parse().unwrap(), tunnels.clone());
    let (direct, behind) = (direct.as_str(), "https://cluster.invalid");
    // The server, its proxy-url, the environment, and whether the proxy is used.
    let cases = [
        (behind, "", "HTTPS_PROXY=http://PROXY_AT", true),
        (behind, "", "https_proxy=PROXY_AT", true),
        (behind, "", "HTTPS_PROXY=socks5://PROXY_AT", true),
        (behind, "", "HTTPS_PROXY=http://PROXY_AT NO_PROXY=', .example.com,'", true),
        (behind, "http://PROXY_AT", "", true),
        (direct, "socks5://PROXY_AT", "NO_PROXY='*'", true),
        (direct, "", "HTTPS_PROXY=http://PROXY_AT NO_PROXY=127.0.0.0/8", false),
        (direct, "", "HTTPS_PROXY=http://PROXY_AT", false),
    ];
    for (server, own, environment, is_used) in cases {
        let [own, environment] = [own, environment].map(|it| it.replace("PROXY_AT", &proxy.to_string()));
        sh.ok(&format!(
            "kubectl config set-cluster sandbox --server={server} --proxy-url={own} --tls-server-name=localhost"
        ));
        for client in CLIENTS {
            tunnels.store(0, Ordering::SeqCst);
            assert_says(&sh.ok(&format!("{environment} {client}")), &["train"]);
            assert_eq!(tunnels.load(Ordering::SeqCst) > 0, is_used, "{environment} {client}, with proxy-url {own:?}");
        }
    }
}

/// An OIDC provider that issues this token for each refresh token once, as Dex does.
fn provider_of(token: String, renewals: Arc<AtomicUsize>) -> SocketAddr {
    serve(move |stream| {
        let mut request = BufReader::new(&stream);
        let head = read_head(&mut request);
        let length = head.iter().find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok());
        let form = std::io::read_to_string(request.take(length.unwrap_or(0)))?;
        let (code, answer) = if head[0].contains("/.well-known/openid-configuration") {
            (200, json!({"token_endpoint": format!("http://{}/token", stream.local_addr()?)}))
        } else if form.contains(&format!("refresh_token=number-{}", renewals.load(Ordering::SeqCst))) {
            let next = format!("number-{}", renewals.fetch_add(1, Ordering::SeqCst) + 1);
            (200, json!({"access_token": "unused", "id_token": token, "refresh_token": next}))
        } else {
            (400, json!({"error": "invalid_grant"}))
        };
        write!(&stream, "HTTP/1.0 {code} -\r\nContent-Type: application/json\r\n\r\n{answer}")
    })
}

#[test]
fn an_expired_oidc_token_is_renewed_and_kubectl_stays_logged_in() {
    let s = plain();
    s.submit(endless("train"));
    let (sh, renewals) = (Shell::admin(&s), Arc::new(AtomicUsize::new(0)));
    // A ServiceAccount's token is a JWT that the API server accepts.
    sh.ok("kubectl create serviceaccount user");
    s.grant(
        &format!("system:serviceaccount:{}:user", s.namespace()),
        &["list"],
        "workload.codeflare.dev",
        "appwrappers",
    );
    let provider = provider_of(s.cluster().api().token(s.namespace(), "user").unwrap(), renewals.clone());
    let set = |setting: &str| sh.ok(&format!("kubectl config set-credentials oidc --auth-provider-arg={setting}"));
    sh.ok("kubectl config set-credentials oidc --auth-provider=oidc; kubectl config set-context --current --user=oidc");
    for setting in [&format!("idp-issuer-url=http://{provider}"), "client-id=kubectl", "refresh-token=number-0"] {
        set(setting);
    }
    // Its claims are {"exp":1}.
    let expired = "id-token=e30.eyJleHAiOjF9.e30";

    for (earlier_renewals, client) in CLIENTS.into_iter().enumerate() {
        set(expired);
        for _ in 0..2 {
            assert_says(&sh.ok(client), &["train"]);
            assert_eq!(renewals.load(Ordering::SeqCst), earlier_renewals + 1, "{client}");
        }
    }
    set(expired);
    set("refresh-token=revoked");
    assert_says(&sh.fails(1, CLIENTS[0]), &["invalid_grant"]);
}

//! Ports and plain HTTP on the loopback interface.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::background::{Lock, block_on};

/// Below the ephemeral range, where an outgoing connection could take a port before its server binds it.
const PORTS: Range<u16> = 12_000..32_000;

/// A port for another process to listen on.
pub fn free_port() -> Result<u16> {
    static GIVEN_OUT: Lock<BTreeSet<u16>> = Lock::new(BTreeSet::new());
    let is_free =
        |port: &u16| GIVEN_OUT.lock().insert(*port) && TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok();
    PORTS.map(|_| fastrand::u16(PORTS)).find(is_free).context("no loopback port is free")
}

/// A listener for this process, and its port.
pub fn listen() -> Result<(tokio::net::TcpListener, u16)> {
    listen_on("127.0.0.1")
}

/// Real nodes reach this process at their gateway's address.
pub fn listen_on(address: &str) -> Result<(tokio::net::TcpListener, u16)> {
    let listener = TcpListener::bind((address, 0))?;
    listener.set_nonblocking(true)?;
    let port = listener.local_addr()?.port();
    Ok((block_on(async { tokio::net::TcpListener::from_std(listener) })?, port))
}

/// The status code and body of a GET.
pub fn get(port: u16, path: &str) -> Result<(u16, String)> {
    let mut connection = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    connection.set_read_timeout(Some(Duration::from_secs(10)))?;
    connection.write_all(format!("GET {path} HTTP/1.0\r\nHost: localhost\r\n\r\n").as_bytes())?;
    let mut response = String::new();
    connection.read_to_string(&mut response)?;
    let (head, body) = response.split_once("\r\n\r\n").context("the answer is not HTTP")?;
    Ok((head.split(' ').nth(1).context("the answer has no status")?.parse()?, body.to_owned()))
}

pub fn is_ready(health_port: u16) -> bool {
    matches!(get(health_port, "/readyz"), Ok((200, _)))
}

//! A way to a port on loopback that can be cut, as the link between two clusters can.

use std::io;
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;

pub struct Relay {
    pub address: SocketAddr,
    /// None while it is cut.
    streams: Arc<Mutex<Option<Vec<TcpStream>>>>,
}

impl Relay {
    pub fn to(port: u16) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let relay = Self { address: listener.local_addr()?, streams: Arc::new(Mutex::new(Some(Vec::new()))) };
        let streams = Arc::downgrade(&relay.streams);
        thread::spawn(move || {
            for (client, streams) in listener.incoming().flatten().map_while(|it| Some((it, streams.upgrade()?))) {
                if let Some(open) = streams.lock().unwrap_or_else(PoisonError::into_inner).as_mut() {
                    open.extend(join(client, port));
                }
            }
        });
        Ok(relay)
    }

    pub fn set_open(&self, is_open: bool) {
        let mut streams = self.streams.lock().unwrap_or_else(PoisonError::into_inner);
        let old = std::mem::replace(&mut *streams, is_open.then(Vec::new));
        old.into_iter().flatten().for_each(|stream| _ = stream.shutdown(Shutdown::Both));
    }
}

impl Drop for Relay {
    /// A last connection ends the listener's thread.
    fn drop(&mut self) {
        self.set_open(false);
        self.streams = Arc::default();
        let _ = TcpStream::connect(self.address);
    }
}

fn join(client: TcpStream, port: u16) -> io::Result<TcpStream> {
    let server = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    for (mut from, mut to) in [(client.try_clone()?, server.try_clone()?), (server, client.try_clone()?)] {
        to.set_nodelay(true)?;
        thread::spawn(move || (io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both)));
    }
    Ok(client)
}

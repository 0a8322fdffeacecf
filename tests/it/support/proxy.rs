//! A TCP proxy on loopback that can cut, freeze and count.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use super::pause;

#[derive(Clone, Copy, PartialEq)]
pub enum Trap {
    /// The request never arrives.
    DropRequest,
    /// The request arrives, and its reply does not.
    DropReply,
}

#[derive(Default)]
struct Shared {
    target: AtomicUsize,
    /// Each connection, and whether it is frozen.
    links: Mutex<Vec<(TcpStream, Arc<AtomicBool>)>>,
    trap: Mutex<Option<(&'static str, Trap)>>,
    refused: Mutex<Option<&'static str>>,
    requests: AtomicUsize,
    is_closed: AtomicBool,
}

pub struct Proxy {
    pub port: u16,
    shared: Arc<Shared>,
}

impl Proxy {
    pub fn to(target: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { port: listener.local_addr().unwrap().port(), shared: Arc::default() };
        proxy.redirect(target);
        let shared = proxy.shared.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !shared.is_closed.load(SeqCst)) {
                let Ok(server) = TcpStream::connect(("127.0.0.1", shared.target.load(SeqCst) as u16)) else { continue };
                let frozen = Arc::new(AtomicBool::new(false));
                shared.links.lock().unwrap().push((client.try_clone().unwrap(), frozen.clone()));
                for (from, to, is_request) in [(&client, &server, true), (&server, &client, false)] {
                    let (from, to, shared, frozen) =
                        (from.try_clone().unwrap(), to.try_clone().unwrap(), shared.clone(), frozen.clone());
                    std::thread::spawn(move || relay(from, to, is_request, &shared, &frozen));
                }
            }
        });
        proxy
    }

    /// For new connections.
    pub fn redirect(&self, target: u16) {
        self.shared.target.store(target.into(), SeqCst);
    }

    pub fn cut(&self) {
        for (client, frozen) in self.shared.links.lock().unwrap().drain(..) {
            _ = client.shutdown(Shutdown::Both);
            frozen.store(false, SeqCst);
        }
    }

    /// The open connections go silent without closing. New ones work.
    pub fn freeze(&self) {
        self.shared.links.lock().unwrap().iter().for_each(|(_, frozen)| frozen.store(true, SeqCst));
    }

    /// Cuts the connection at the next request that contains `text`.
    pub fn set_trap(&self, text: &'static str, trap: Trap) {
        *self.shared.trap.lock().unwrap() = Some((text, trap));
    }

    /// Cuts every connection that sends this text, from now on.
    pub fn refuse(&self, text: Option<&'static str>) {
        *self.shared.refused.lock().unwrap() = text;
    }

    pub fn has_sprung(&self) -> bool {
        self.shared.trap.lock().unwrap().is_none()
    }

    /// How many writes clients have made.
    pub fn requests(&self) -> usize {
        self.shared.requests.load(SeqCst)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.is_closed.store(true, SeqCst);
        self.cut();
        _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

fn relay(mut from: TcpStream, mut to: TcpStream, is_request: bool, shared: &Shared, frozen: &AtomicBool) {
    let mut buffer = vec![0; 1 << 16];
    _ = to.set_nodelay(true);
    loop {
        let length = from.read(&mut buffer).unwrap_or(0);
        while frozen.load(SeqCst) {
            pause(20);
        }
        let bytes = &buffer[..length];
        let asks = |text: &str| is_request && bytes.windows(text.len()).any(|window| window == text.as_bytes());
        let trap = shared.trap.lock().unwrap().take_if(|(text, _)| asks(text)).map(|(_, trap)| trap);
        let trap = trap.or(shared.refused.lock().unwrap().filter(|text| asks(text)).map(|_| Trap::DropRequest));
        shared.requests.fetch_add(usize::from(is_request && length > 0), SeqCst);
        if trap == Some(Trap::DropReply) {
            _ = from.shutdown(Shutdown::Both);
        }
        if length == 0 || trap == Some(Trap::DropRequest) || to.write_all(bytes).is_err() {
            break;
        }
    }
    _ = (from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both));
}

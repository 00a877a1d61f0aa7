//! A TCP proxy for the connections that one node makes to another, with the faults of a real network.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, Weak};
use std::thread;

use crate::Port;

pub struct Proxy {
    port: Port,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    mode: Mode,
    connections: Vec<Weak<Connection>>,
    carried: usize,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Mode {
    #[default]
    Open,
    Cut,
    CutAfter(usize),
    Stalled,
    Dropped,
}

/// Closed when both directions have ended.
struct Connection {
    dialler: TcpStream,
    target: TcpStream,
    held: AtomicBool,
    delayed_bytes: AtomicUsize,
}

/// Connections whose bytes wait while newer connections work.
pub struct Held {
    shared: Arc<Shared>,
    connections: Vec<Arc<Connection>>,
}

impl Proxy {
    pub fn to(target: SocketAddr) -> Self {
        let port = Port::reserve();
        let listener = TcpListener::bind(port.address()).expect("a reserved port is free");
        let shared = Arc::new(Shared::default());
        let accepting = shared.clone();
        thread::spawn(move || accepting.accept(&listener, target));
        Self { port, shared }
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// How many connections have reached the target so far.
    pub fn connections(&self) -> usize {
        self.shared.lock().carried
    }

    /// Closes every connection, and each new one at once.
    pub fn cut(&self) {
        self.switch(Mode::Cut);
    }

    /// Closes every connection, and each new one when it has brought the dialler this many bytes.
    pub fn cut_after(&self, bytes: usize) {
        self.switch(Mode::CutAfter(bytes));
    }

    /// Passes nothing on, not even a close, and loses nothing.
    pub fn stall(&self) {
        self.switch(Mode::Stalled);
    }

    /// Ends a cut, or delivers what a stall kept.
    pub fn heal(&self) {
        self.switch(Mode::Open);
    }

    /// Stalls the present connections alone.
    pub fn hold(&self) -> Held {
        let connections: Vec<_> = self.shared.lock().connections.iter().filter_map(Weak::upgrade).collect();
        connections.iter().for_each(|connection| connection.held.store(true, SeqCst));
        Held { shared: self.shared.clone(), connections }
    }

    fn switch(&self, mode: Mode) {
        let mut state = self.shared.lock();
        state.mode = mode;
        if !matches!(mode, Mode::Open | Mode::Stalled) {
            state.connections.iter().filter_map(Weak::upgrade).for_each(|connection| connection.close());
        }
        self.shared.changed.notify_all();
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.switch(Mode::Dropped);
        // Wakes the accepting thread, so that it sees the mode and ends.
        let _ = TcpStream::connect(self.address());
    }
}

impl Held {
    /// At least this much is waiting; the kernel holds the rest.
    pub fn bytes(&self) -> usize {
        self.connections.iter().map(|connection| connection.delayed_bytes.load(SeqCst)).sum()
    }

    /// Makes the dialler dial again, while the other end still believes in the old connection.
    pub fn hang_up_on_dialler(&self) {
        for connection in &self.connections {
            let _ = connection.dialler.shutdown(Shutdown::Write);
        }
    }

    pub fn deliver(self) {
        let _state = self.shared.lock();
        self.connections.iter().for_each(|connection| connection.held.store(false, SeqCst));
        self.shared.changed.notify_all();
    }
}

// Throughout, an error from a socket means only that its other end has gone, which is what these tests arrange.
impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("nothing panics under this lock")
    }

    fn accept(self: Arc<Self>, listener: &TcpListener, target: SocketAddr) {
        for dialler in listener.incoming().flatten() {
            // Held until the connection is listed, so that a cut cannot miss it.
            let mut state = self.lock();
            let allowance = match state.mode {
                Mode::Dropped => return,
                Mode::Cut => continue,
                Mode::CutAfter(bytes) => bytes,
                Mode::Open | Mode::Stalled => usize::MAX,
            };
            let Ok(target) = TcpStream::connect(target) else { continue };
            let _ = (dialler.set_nodelay(true), target.set_nodelay(true));
            let connection = Arc::new(Connection { dialler, target, held: false.into(), delayed_bytes: 0.into() });
            state.connections.retain(|connection| connection.strong_count() > 0);
            state.connections.push(Arc::downgrade(&connection));
            state.carried += 1;

            let (shared, up) = (self.clone(), connection.clone());
            thread::spawn(move || shared.carry(&up, &up.dialler, &up.target, usize::MAX));
            let (shared, down) = (self.clone(), connection);
            thread::spawn(move || shared.carry(&down, &down.target, &down.dialler, allowance));
        }
    }

    fn carry(&self, connection: &Connection, mut from: &TcpStream, mut to: &TcpStream, mut allowance: usize) {
        let mut chunk = vec![0; 16 * 1024];
        while allowance > 0 {
            let length = from.read(&mut chunk).unwrap_or(0).min(allowance);
            self.wait_for_passage(connection, length);
            if length == 0 || to.write_all(&chunk[..length]).is_err() {
                let _ = to.shutdown(Shutdown::Write);
                return;
            }
            allowance -= length;
        }
        connection.close();
    }

    fn wait_for_passage(&self, connection: &Connection, bytes: usize) {
        let blocked = |state: &mut State| match state.mode {
            Mode::Stalled => true,
            Mode::Dropped => false,
            _ => connection.held.load(SeqCst),
        };
        let mut state = self.lock();
        if blocked(&mut state) {
            connection.delayed_bytes.fetch_add(bytes, SeqCst);
            drop(self.changed.wait_while(state, blocked));
        }
    }
}

impl Connection {
    fn close(&self) {
        let _ = (self.dialler.shutdown(Shutdown::Both), self.target.shutdown(Shutdown::Both));
    }
}

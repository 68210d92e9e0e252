//! Ports for programs that are told where to listen.
//!
//! Asking the system for one would race: it may give the same port to another socket before the program has bound it,
//! and a child that another thread is starting may keep the asking socket open, and listening.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::ops::Range;
use std::sync::Mutex;

use tokio::net::TcpSocket;

/// Below those that the system gives out by itself.
const PORTS: Range<u16> = 20_000..32_000;
const BLOCK: u16 = 100;

/// A loopback address that nothing listens on, and that no other running test was given.
pub fn free_address() -> SocketAddr {
    static UNUSED: Mutex<Range<u16>> = Mutex::new(0..0);
    let mut unused = UNUSED.lock().unwrap();
    loop {
        match unused.by_ref().map(loopback).find(|&address| can_bind(address)) {
            Some(address) => return address,
            None => *unused = claim_block(),
        }
    }
}

/// A process owns a block for as long as it holds the UDP port of the block's first number.
fn claim_block() -> Range<u16> {
    let claim = |first: &u16| UdpSocket::bind(loopback(*first)).map(std::mem::forget).is_ok();
    let first = PORTS.step_by(BLOCK.into()).find(claim).expect("every block of ports is taken");
    first..first + BLOCK
}

fn can_bind(address: SocketAddr) -> bool {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).and_then(|()| socket.bind(address)).is_ok()
}

fn loopback(port: u16) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, port).into()
}

//! The server of the program `stress` under a memory cap, and what it holds. It needs Linux.

use std::ffi::OsStr;
use std::net::SocketAddr;
use std::process::Command;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::raw::{Connection, Request, Session, text};
use crate::{PATIENCE, Program, free_address};

/// `RLIMIT_DATA`, which counts memory that is reserved as well as what is used.
const CAP_MIB: usize = 512;

/// What a server process holds.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Usage {
    /// Open files and sockets.
    pub descriptors: usize,
    /// Tokio's tasks.
    pub tasks: usize,
    /// Handlers that would never end by themselves.
    pub endless_calls: usize,
    /// Resident memory that no file backs.
    pub resident_kib: usize,
    /// The most memory that has been resident.
    pub peak_kib: usize,
    /// What counts towards `max_memory_bytes`, with the call that asks.
    pub charged_bytes: usize,
}

impl Usage {
    fn counts(&self) -> [usize; 4] {
        [self.descriptors, self.tasks, self.endless_calls, self.charged_bytes]
    }
}

/// The process, which ends when this is dropped.
pub struct CappedServer {
    _program: Program,
    address: SocketAddr,
    /// What it held with one client, whose connection stands for the one that asks.
    pub at_rest: Usage,
}

impl CappedServer {
    /// Starts `executable serve`, with `variables` as its configuration.
    pub fn start(executable: impl AsRef<OsStr>, variables: &[(&str, &str)]) -> Self {
        Self::with_cap(CAP_MIB, executable, variables)
    }

    /// The same under another cap.
    pub fn with_cap(mebibytes: usize, executable: impl AsRef<OsStr>, variables: &[(&str, &str)]) -> Self {
        let (mut command, address) = (Command::new("sh"), free_address());
        command.arg("-c").arg(format!(r#"ulimit -d {} && exec "$0" serve {address}"#, mebibytes << 10)).arg(executable);
        let mut program = Program::start(command.envs(variables.iter().copied()));
        // It is asked on its first connection, since an earlier one might still be counted.
        let mut connection = Connection::over(program.connect(address));
        // The first session starts a task that stays.
        Session::open(&mut connection);
        Self { _program: program, address, at_rest: usage_over(&mut connection) }
    }

    /// The MCP endpoint.
    pub fn url(&self) -> String {
        format!("http://{}/mcp", self.address)
    }

    /// A new connection.
    pub fn connect(&self) -> Connection {
        Connection::open(self.address)
    }

    /// A new connection from the loopback address that ends in `host`, which the server takes for another caller.
    pub fn connect_from(&self, host: u8) -> Connection {
        // The standard library cannot choose the address that a connection comes from.
        let connect = async {
            let socket = tokio::net::TcpSocket::new_v4()?;
            socket.bind(([127, 0, 0, host], 0).into())?;
            socket.connect(self.address).await?.into_std()
        };
        let socket =
            tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap().block_on(connect).unwrap();
        socket.set_nonblocking(false).unwrap();
        Connection::over(socket)
    }

    /// Asks on a new connection, which also shows that the server takes other callers.
    pub fn usage(&self) -> Usage {
        usage_over(&mut self.connect())
    }

    /// Waits until its usage satisfies `condition`.
    pub fn until(&self, what: &str, condition: impl Fn(&Usage) -> bool) -> Usage {
        let start = Instant::now();
        loop {
            let usage = self.usage();
            if condition(&usage) {
                return usage;
            }
            assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}: {usage:?}, from {:?}", self.at_rest);
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    /// Waits until it has let go of every descriptor, task, call and charge.
    pub fn settles(&self) -> Usage {
        let is_at_rest =
            |usage: &Usage| usage.counts().iter().zip(self.at_rest.counts()).all(|(&now, then)| now <= then);
        self.until("the server is at rest", is_at_rest)
    }
}

/// Lets this process, and the servers that it starts, have more than the usual 1,024 descriptors.
pub fn raise_descriptor_limit() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let maximum = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    }
}

fn usage_over(connection: &mut Connection) -> Usage {
    serde_json::from_str(text(&connection.ask(&Request::call("usage", json!({}))))).unwrap()
}

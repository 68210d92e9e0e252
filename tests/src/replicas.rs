//! Several copies of a server behind a real load balancer.

use std::ffi::OsStr;
use std::fs;
use std::net::SocketAddr;

use tempfile::TempDir;

use crate::tools::command;
use crate::{HttpProgram, Program, free_address};

/// Copies of one of this package's servers, behind nginx.
pub struct Replicas {
    /// The copies.
    pub servers: Vec<HttpProgram>,
    /// The balancer.
    pub nginx: Nginx,
}

impl Replicas {
    /// Starts `count` times `executable --http ADDRESS` with further `flags`.
    pub fn start(executable: impl AsRef<OsStr>, count: usize, flags: &[&str]) -> Self {
        let servers: Vec<_> = (0..count).map(|_| HttpProgram::start(&executable, flags)).collect();
        Self { nginx: Nginx::round_robin(servers.iter().map(|server| server.address)), servers }
    }

    /// The MCP endpoint on the balancer.
    pub fn url(&self) -> String {
        self.nginx.url()
    }
}

/// nginx, set up as the manual says.
pub struct Nginx {
    /// The process.
    pub program: Program,
    /// Where it listens.
    pub address: SocketAddr,
    folder: TempDir,
}

impl Nginx {
    /// Sends each request to the next of `upstreams`.
    pub fn round_robin(upstreams: impl IntoIterator<Item = SocketAddr>) -> Self {
        let (folder, address) = (TempDir::new().unwrap(), free_address());
        let servers: String = upstreams.into_iter().map(|upstream| format!("server {upstream} max_fails=0;")).collect();
        let configuration = include_str!("nginx.conf").replace("@SERVERS@", &servers);
        fs::write(folder.path().join("nginx.conf"), configuration.replace("@ADDRESS@", &address.to_string())).unwrap();
        let mut nginx = command("nginx");
        nginx.arg("-p").arg(folder.path()).args(["-c", "nginx.conf"]);
        Self { program: Program::listening(&mut nginx, address), address, folder }
    }

    /// The MCP endpoint.
    pub fn url(&self) -> String {
        format!("http://{}/mcp", self.address)
    }

    /// How many finished requests went to `upstream`.
    pub fn requests_to(&self, upstream: SocketAddr) -> usize {
        let log = fs::read_to_string(self.folder.path().join("access.log")).unwrap();
        log.lines().filter(|line| line.parse() == Ok(upstream)).count()
    }
}

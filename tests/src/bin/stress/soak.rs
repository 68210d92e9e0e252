//! Rounds of traffic, with a sample of the server at rest after each period.

use std::time::{Duration, Instant};

use mcp::BoxError;
use mcp_tests::CappedServer;

use crate::http2::Http2;
use crate::{REDIS_VARIABLE, traffic};

const SAMPLES: u32 = 20;
/// What the allocator's fragmentation may add between the second quarter and the last.
const SLACK_KIB: usize = 512;
/// What is abandoned must expire well within the first quarter. A variable in the environment takes precedence.
const SETTINGS: [(&str, &str); 2] = [("MCP_HTTP_LIMITS__SESSION_IDLE", "5s"), ("MCP_LOG_FILTER", "off")];

pub(crate) fn run(length: Duration, pause: Duration, redis: Option<&str>) -> Result<(), BoxError> {
    let settings = SETTINGS.into_iter().filter(|(name, _)| std::env::var_os(name).is_none());
    let settings: Vec<_> = settings.chain(redis.map(|url| (REDIS_VARIABLE, url))).collect();
    let mut load = Load { server: CappedServer::start(std::env::current_exe()?, &settings), pause, rounds: 0 };
    if redis.is_some() {
        // Connections to Redis are opened on first use, and stay.
        load.until(Instant::now())?;
        std::thread::sleep(Duration::from_secs(1));
        load.server.at_rest = load.server.usage();
    }
    let (start, mut resident) = (Instant::now(), Vec::new());
    println!("seconds   rounds  resident KiB  descriptors  tasks");
    for sample in 1..=SAMPLES {
        load.until(start + length * sample / SAMPLES)?;
        let (usage, seconds, rounds) = (load.server.settles(), start.elapsed().as_secs(), load.rounds);
        println!("{seconds:7}  {rounds:7}  {:12}  {:11}  {:5}", usage.resident_kib, usage.descriptors, usage.tasks);
        resident.push(usage.resident_kib);
    }
    let peak_of = |quarter: usize| resident.chunks(resident.len() / 4).nth(quarter).and_then(|all| all.iter().max());
    let (&early, &late) = peak_of(1).zip(peak_of(3)).ok_or("too few samples")?;
    let verdict = format!("resident memory was {early} KiB in the second quarter, and {late} KiB in the last");
    if late > early + SLACK_KIB {
        return Err(verdict.into());
    }
    println!("{verdict}");
    Ok(())
}

struct Load {
    server: CappedServer,
    pause: Duration,
    rounds: u32,
}

impl Load {
    /// At least one round. It leaves no connection open.
    fn until(&mut self, end: Instant) -> Result<(), BoxError> {
        let (mut kept_alive, http2) = (self.server.connect(), Http2::new(&self.server.url())?);
        loop {
            // Names differ in each round, so that whatever is kept by name would grow.
            let name = format!("file:///{}", self.rounds);
            traffic::round(&self.server, &mut kept_alive, &name);
            http2.round(&name)?;
            self.rounds += 1;
            std::thread::sleep(self.pause);
            if Instant::now() >= end {
                return Ok(());
            }
        }
    }
}

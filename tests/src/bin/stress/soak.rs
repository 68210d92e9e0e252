//! Rounds of traffic, with a sample of the server at rest after each period.

use std::time::{Duration, Instant};

use mcp::BoxError;
use mcp_tests::CappedServer;

use crate::traffic;

const SAMPLES: u32 = 20;
/// What the allocator's fragmentation may add between the second quarter and the last.
const SLACK_KIB: usize = 512;
/// What is abandoned must expire well within the first quarter. A variable in the environment takes precedence.
const SETTINGS: [(&str, &str); 2] = [("MCP_HTTP_LIMITS__SESSION_IDLE", "5s"), ("MCP_LOG_FILTER", "off")];

pub(crate) fn run(length: Duration, pause: Duration) -> Result<(), BoxError> {
    let settings: Vec<_> = SETTINGS.into_iter().filter(|(name, _)| std::env::var_os(name).is_none()).collect();
    let server = CappedServer::start(std::env::current_exe()?, &settings);
    let (start, mut rounds, mut resident) = (Instant::now(), 0, Vec::new());
    println!("seconds   rounds  resident KiB  descriptors  tasks");
    for sample in 1..=SAMPLES {
        let mut kept_alive = server.connect();
        while start.elapsed() < length * sample / SAMPLES {
            traffic::round(&server, &mut kept_alive, rounds);
            rounds += 1;
            std::thread::sleep(pause);
        }
        drop(kept_alive);
        let (usage, seconds) = (server.settles(), start.elapsed().as_secs());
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

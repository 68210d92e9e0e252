//! The loop of every measured client: `CLIENT IN_FLIGHT SECONDS MESSAGE_FILE (URL | PROGRAM ARGUMENTS...)`.
//!
//! It prints `ready`, waits for a line, calls `echo` for so long, prints its figures, and waits for a line again.

use std::time::{Duration, Instant};

pub type Error = Box<dyn std::error::Error + Send + Sync>;

pub enum Target {
    Url(String),
    Command(String, Vec<String>),
}

pub struct Plan {
    pub target: Target,
    pub in_flight: usize,
    pub message: &'static str,
    length: Duration,
}

impl Plan {
    pub fn read() -> Result<Self, Error> {
        let arguments: Vec<_> = std::env::args().skip(1).collect();
        let [in_flight, seconds, file, server, rest @ ..] = &arguments[..] else {
            return Err("usage: IN_FLIGHT SECONDS MESSAGE_FILE (URL | PROGRAM ARGUMENTS...)".into());
        };
        let is_url = server.starts_with("http://");
        Ok(Self {
            target: if is_url { Target::Url(server.clone()) } else { Target::Command(server.clone(), rest.to_vec()) },
            in_flight: in_flight.parse()?,
            message: std::fs::read_to_string(file)?.leak(),
            length: Duration::from_secs(seconds.parse()?),
        })
    }

    /// `echo` says whether the message came back.
    pub async fn drive<F>(&self, echo: impl Fn(&'static str) -> F + Clone + Send + 'static) -> Result<(), Error>
    where
        F: Future<Output = Result<bool, Error>> + Send,
    {
        println!("ready");
        std::io::stdin().lines().next();
        let (end, message, mut callers) = (Instant::now() + self.length, self.message, tokio::task::JoinSet::new());
        for echo in std::iter::repeat_n(echo, self.in_flight) {
            callers.spawn(async move {
                let (mut latencies, mut now) = (Vec::new(), Instant::now());
                while now < end {
                    echo(message).await?.then_some(()).ok_or("wrong reply")?;
                    let start = std::mem::replace(&mut now, Instant::now());
                    latencies.push((now - start).as_micros());
                }
                Ok::<_, Error>(latencies)
            });
        }
        let mut latencies = callers.join_all().await.into_iter().collect::<Result<Vec<_>, _>>()?.concat();
        let calls = latencies.len();
        let [p50, p99] = [50, 99].map(|percent| *latencies.select_nth_unstable(calls * percent / 100).1);
        println!("{calls} {p50} {p99}");
        std::io::stdin().lines().next();
        Ok(())
    }
}

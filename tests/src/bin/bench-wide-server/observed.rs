//! A host with middleware, spans and metrics all on.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use mcp::BoxError;
use mcp::host::{ConcurrencyLimit, HostBuilder, RateLimit, Timeout};
use metrics::{Counter, Gauge, Histogram, HistogramFn, Key, KeyName, Metadata, Recorder, SharedString, Unit};

pub(crate) fn observe(host: HostBuilder) -> Result<HostBuilder, BoxError> {
    metrics::set_global_recorder(Tally::default())?;
    Ok(host
        .setting("log.filter", "info")
        .middleware(Timeout::new(Duration::from_secs(30)))
        .middleware(ConcurrencyLimit::new(1000))
        .middleware(RateLimit::per_second(10_000_000)))
}

/// Counts what is recorded, so that what is measured is the SDK's share and not an exporter's.
#[derive(Default)]
struct Tally(Arc<Count>);

#[derive(Default)]
struct Count(AtomicU64);

impl HistogramFn for Count {
    fn record(&self, _: f64) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }
}

impl Recorder for Tally {
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn register_counter(&self, _: &Key, _: &Metadata<'_>) -> Counter {
        Counter::noop()
    }

    fn register_gauge(&self, _: &Key, _: &Metadata<'_>) -> Gauge {
        Gauge::noop()
    }

    fn register_histogram(&self, _: &Key, _: &Metadata<'_>) -> Histogram {
        Histogram::from_arc(self.0.clone())
    }
}

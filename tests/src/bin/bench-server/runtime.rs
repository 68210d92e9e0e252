//! The cheapest runtime for the cores that the program may use, which is what its peers run on.

use tokio::runtime::{Builder, Runtime};

pub(crate) fn cheapest() -> std::io::Result<Runtime> {
    match std::thread::available_parallelism()?.get() {
        1 => Builder::new_current_thread().enable_all().build(),
        _ => Builder::new_multi_thread().enable_all().build(),
    }
}

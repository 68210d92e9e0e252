//! Background work that ends with its owner.

use std::sync::OnceLock;

use tokio::task::AbortHandle;

#[derive(Default)]
pub(crate) struct Task(OnceLock<AbortHandle>);

impl Task {
    pub(crate) fn start_once<F: Future<Output = ()> + Send + 'static>(&self, work: impl FnOnce() -> F) {
        self.0.get_or_init(|| tokio::spawn(work()).abort_handle());
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.get().inspect(|task| task.abort());
    }
}

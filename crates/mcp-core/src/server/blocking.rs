//! Handlers that may block, each on a thread.

use std::panic::AssertUnwindSafe;
use std::sync::LazyLock;

use futures_util::FutureExt;
use futures_util::future::OptionFuture;
use tokio::runtime::{Builder, Handle, Runtime, RuntimeFlavor};
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;
use tracing::Span;

use super::{Context, ToolError};

impl Context {
    /// Runs `work`, which may block, on a thread of its own. The call's clean-ups wait for it.
    pub async fn blocking<T: Send + 'static>(
        self,
        work: impl FnOnce(Context) -> Result<T, ToolError> + Send + 'static,
    ) -> Result<T, ToolError> {
        unblock(self, work).await
    }
}

/// Runs a handler that may block on a thread where that harms no other call.
pub(super) async fn unblock<T: Send + 'static>(
    ctx: Context,
    work: impl FnOnce(Context) -> Result<T, ToolError> + Send + 'static,
) -> Result<T, ToolError> {
    let turns = ctx.caller().threads.clone();
    let _turn = OptionFuture::from(turns.map(Semaphore::acquire_owned)).await;
    let mut thread = Thread { handle: None, ctx: ctx.clone() };
    let (span, runtime) = (Span::current(), Handle::current());
    let handle = thread.handle.insert(pool_for(&runtime).spawn_blocking(move || {
        let _inside = runtime.enter();
        std::panic::catch_unwind(AssertUnwindSafe(|| span.in_scope(|| work(ctx))))
            .unwrap_or_else(|payload| Err(ToolError::panic(payload.as_ref())))
    }));
    let result = handle.await;
    thread.handle = None;
    result?
}

/// A runtime that ends waits for its own pool, so one stuck handler there would keep the process from exiting.
fn pool_for(runtime: &Handle) -> Handle {
    static APART: LazyLock<Runtime> = LazyLock::new(|| {
        Builder::new_current_thread().thread_name("mcp-handler").build().expect("a runtime without drivers builds")
    });
    match runtime.runtime_flavor() {
        // Its clock may be paused, and would jump past every timeout unless it knew that a thread is at work.
        RuntimeFlavor::CurrentThread => runtime.clone(),
        _ => APART.handle().clone(),
    }
}

/// A thread cannot be dropped, so the clean-ups of an abandoned one wait for it.
struct Thread<T: Send + 'static> {
    handle: Option<JoinHandle<T>>,
    ctx: Context,
}

impl<T: Send + 'static> Drop for Thread<T> {
    fn drop(&mut self) {
        let Some(handle) = self.handle.take() else { return };
        // Stops it if it has not started.
        handle.abort();
        let finalizers = &mut self.ctx.state().finalizers;
        if !finalizers.is_empty() {
            finalizers.push(Box::new(|_| handle.map(|_| Ok(())).boxed()));
        } else if let Ok(runtime) = Handle::try_current() {
            // With nothing to clean up, only a shutdown waits for it.
            let running = self.ctx.server().track();
            runtime.spawn(handle.map(|_| drop(running)));
        }
    }
}

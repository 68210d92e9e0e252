//! The client that benchmarks measure. Its command line is that of the clients it is compared with.

#[expect(unreachable_pub, reason = "the other clients get it from a library")]
mod drive;
#[path = "../bench-server/runtime.rs"]
mod runtime;

use drive::{Error, Plan, Target};
use mcp::prelude::*;

async fn run() -> Result<(), Error> {
    let (plan, builder) = (Plan::read()?, Client::builder("bench", "1.0.0"));
    let client = match &plan.target {
        Target::Url(url) => builder.connect(url.as_str()).await?,
        Target::Command(program, arguments) => builder.connect(ChildProcess::new(program).args(arguments)).await?,
    };
    plan.drive(move |message| {
        let client = client.clone();
        async move {
            let result = client.call("echo", json!({ "message": message })).await?;
            Ok(result.content.first().and_then(ContentBlock::as_text) == Some(message))
        }
    })
    .await
}

fn main() -> Result<(), Error> {
    runtime::cheapest()?.block_on(run())
}

//! rmcp's client. Over HTTP it is given a keep-alive client, since its own opens a connection for each call.

use common::drive::{Error, Plan, Target};
use rmcp::model::{CallToolRequestParams, ProtocolVersion};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt};
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig as Config;
use rmcp::transport::{StreamableHttpClientTransport, TokioChildProcess};

async fn run() -> Result<(), Error> {
    let plan = Plan::read()?;
    let lifecycle = ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] };
    let client = match &plan.target {
        Target::Url(url) => {
            let config = Config::with_uri(url.as_str()).max_concurrent_requests(plan.in_flight);
            let pooled = reqwest::Client::builder().no_proxy().build()?;
            ().serve_with_lifecycle(StreamableHttpClientTransport::with_client(pooled, config), lifecycle).await?
        }
        Target::Command(program, arguments) => {
            let mut command = tokio::process::Command::new(program);
            command.args(arguments);
            ().serve_with_lifecycle(TokioChildProcess::new(command)?, lifecycle).await?
        }
    };
    let peer = client.peer().clone();
    plan.drive(move |message| {
        let peer = peer.clone();
        async move {
            let arguments = [("message".to_owned(), message.into())].into_iter().collect();
            let result = peer.call_tool(CallToolRequestParams::new("echo").with_arguments(arguments)).await?;
            Ok(result.content.first().and_then(|block| block.as_text()).is_some_and(|block| block.text == message))
        }
    })
    .await
}

fn main() -> Result<(), Error> {
    common::block_on(run())
}

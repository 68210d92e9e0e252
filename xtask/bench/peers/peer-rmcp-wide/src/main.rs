//! rmcp, with those features of `bench-wide-server` that it has. It does not enforce constraints or check answers.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use common::{Cli, Echo, Error, Invoice, Orders, Sleep};
use rmcp::handler::server::router::tool::ToolRouter;
use rmcp::handler::server::tool::{InputResponses, RequestState};
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::*;
use rmcp::service::{RequestContext, RoleServer, SubscriptionContext};
use rmcp::task_manager::{TaskManager, TaskOptions};
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, Json, ServerHandler, tool, tool_handler, tool_router};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::broadcast;

type Context = RequestContext<RoleServer>;

#[derive(Clone)]
struct Server(Arc<State>);

struct State {
    router: ToolRouter<Server>,
    tasks: TaskManager,
    codec: RequestStateCodec,
    form: ElicitationSchema,
    changes: broadcast::Sender<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Book {
    items: Vec<Seat>,
}

#[derive(Deserialize, JsonSchema)]
struct Seat {
    sku: String,
    quantity: usize,
    unit_price: f64,
    tags: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Count {
    steps: u32,
}

#[derive(Deserialize, JsonSchema)]
struct Confirm {
    item: String,
}

#[derive(Deserialize, JsonSchema)]
struct Touch {
    uri: String,
}

#[tool_router]
impl Server {
    #[tool(description = "Echo a message")]
    fn echo(&self, Parameters(input): Parameters<Echo>) -> String {
        input.message
    }

    #[tool(description = "Price an order")]
    fn orders(&self, Parameters(input): Parameters<Orders>) -> Json<Invoice> {
        Json(input.run())
    }

    #[tool(description = "Sleep")]
    async fn sleep(&self, Parameters(input): Parameters<Sleep>) -> String {
        input.run().await.to_owned()
    }

    /// rmcp runs a plain function on the runtime's own thread, so one that may block needs this.
    #[tool(description = "Echoes from a function that may block")]
    async fn echo_blocking(&self, Parameters(input): Parameters<Echo>) -> String {
        tokio::task::spawn_blocking(|| input.message).await.unwrap_or_default()
    }

    #[tool(description = "Echoes as a task")]
    fn echo_task(&self, Parameters(input): Parameters<Echo>) -> Result<CallToolResponse, ErrorData> {
        let work = async { Ok(CallToolResult::success(vec![ContentBlock::text(input.message)])) };
        Ok(CallToolResponse::Task(CreateTaskResult::new(self.0.tasks.spawn(TaskOptions::new(), |_| Box::pin(work)))))
    }

    #[tool(description = "Counts")]
    fn book(&self, Parameters(Book { items }): Parameters<Book>) -> String {
        items.iter().map(|seat| seat.sku.len() + seat.quantity + seat.unit_price as usize + seat.tags.len()).sum::<usize>().to_string()
    }

    #[tool(description = "Reports progress")]
    async fn count(
        &self,
        Parameters(Count { steps }): Parameters<Count>,
        context: Context,
    ) -> Result<String, ErrorData> {
        let token = context.meta.get_progress_token().ok_or_else(|| invalid("no progress token"))?;
        for step in 1..=steps {
            let note = ProgressNotificationParam::new(token.clone(), step.into()).with_total(steps.into());
            context.peer.notify_progress(note).await.map_err(invalid)?;
        }
        Ok("done".into())
    }

    #[tool(description = "Asks the user")]
    fn confirm(
        &self,
        Parameters(Confirm { item }): Parameters<Confirm>,
        RequestState(state): RequestState,
        InputResponses(answers): InputResponses,
    ) -> Result<CallToolResponse, ErrorData> {
        let binding = SealOptions::new().associated_data(item.as_bytes());
        let (Some(state), Some(answers)) = (state, answers) else {
            let (message, requested_schema) = ("Confirm?".into(), self.0.form.clone());
            let form = ElicitRequestParams::FormElicitationParams { meta: None, message, requested_schema };
            let asks = [("confirm".to_owned(), InputRequest::Elicitation(ElicitRequest::new(form)))];
            let state = self.0.codec.seal_with(b"confirm", &binding);
            return Ok(InputRequiredResult::new(Some(asks.into_iter().collect()), Some(state)).into());
        };
        self.0.codec.open_with(&state, item.as_bytes()).map_err(invalid)?;
        let text = format!("{}:{}", item.len(), answers["confirm"]["content"]["ok"]);
        Ok(CallToolResult::success(vec![ContentBlock::text(text)]).into())
    }

    #[tool(description = "Announces that a resource has changed")]
    fn touch(&self, Parameters(Touch { uri }): Parameters<Touch>) -> Result<String, ErrorData> {
        self.0.changes.send(uri).map(|_| "touched".into()).map_err(invalid)
    }
}

#[tool_handler(router = self.0.router)]
impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder().enable_tools().enable_prompts().enable_tasks();
        ServerConfig::new(capabilities.enable_resources().enable_resources_subscribe().build())
    }

    async fn get_prompt(&self, request: GetPromptRequestParams, _: Context) -> Result<GetPromptResponse, ErrorData> {
        let code = request.arguments.as_ref().and_then(|arguments| arguments.get("code")?.as_str());
        let text = format!("Review this:\n{}", code.ok_or_else(|| invalid("no code"))?);
        Ok(GetPromptResult::new(vec![PromptMessage::new_text(Role::User, text)]).into())
    }

    async fn read_resource(
        &self,
        ReadResourceRequestParams { uri, .. }: ReadResourceRequestParams,
        _: Context,
    ) -> Result<ReadResourceResponse, ErrorData> {
        let contents = match uri.split_once("://").map(|(scheme, size)| (scheme, size.parse())) {
            Some(("text", Ok(lines))) => {
                let line = "\tlet greeting = \"héllo\"; // A line of source code, of ordinary length.\n";
                ResourceContents::text(line.repeat(lines), uri)
            }
            Some(("blob", Ok(length))) => ResourceContents::blob(BASE64_STANDARD.encode(vec![7; length]), uri),
            _ => return Err(invalid("no such resource")),
        };
        Ok(ReadResourceResult::new(vec![contents]).into())
    }

    async fn get_task(&self, request: GetTaskParams, _: Context) -> Result<GetTaskResult, ErrorData> {
        self.0.tasks.get_task(&request.task_id).map(GetTaskResult::new)
    }

    fn accepted_subscription_filter(&self, requested: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        Some(requested.clone())
    }

    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        let mut changes = self.0.changes.subscribe();
        while let Ok(uri) = changes.recv().await {
            context.sink().notify_resource_updated(uri).await.map_err(invalid)?;
        }
        Ok(())
    }
}

fn invalid(cause: impl ToString) -> ErrorData {
    ErrorData::invalid_params(cause.to_string(), None)
}

async fn serve(cli: Cli) -> Result<(), Error> {
    let mut router = Server::tool_router();
    for (name, description) in cli.fillers() {
        let mut tool = Server::orders_tool_attr();
        (tool.name, tool.description, tool.output_schema) = (name.into(), Some(description.into()), None);
        router = router.with_route((tool, Server::orders));
    }
    let form = json!({"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]});
    let server = Server(Arc::new(State {
        router,
        tasks: TaskManager::new(),
        codec: RequestStateCodec::try_new([7; 32])?,
        form: serde_json::from_value(form)?,
        changes: broadcast::Sender::new(1024),
    }));
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(cli.sessions)
        .with_json_response(true)
        .with_max_request_body_bytes(32 << 20);
    let service = StreamableHttpService::new(move || Ok(server.clone()), Arc::<LocalSessionManager>::default(), config);
    common::serve(cli.http.ok_or("--http is needed")?, axum::Router::new().route_service("/mcp", service)).await
}

fn main() -> Result<(), Error> {
    common::run(serve)
}

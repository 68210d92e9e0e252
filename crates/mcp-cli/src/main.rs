//! `mcpctl`: inspects, calls and bridges Model Context Protocol servers.

// All output passes through `output`, which keeps control codes from the terminal.
#![deny(clippy::print_stdout, clippy::print_stderr)]

mod arguments;
mod cli;
mod config;
mod elicit;
mod failure;
mod interrupt;
mod output;
mod query;
mod show;
mod target;
mod terminal;

use std::io::IsTerminal;
use std::process::ExitCode;

use clap::Parser;
use mcp_core::client::{Client, ClientBuilder};
use mcp_core::types::{LoggingLevel, LoggingMessageParams};
use mcp_proxy::Proxy;
use mcp_tasks::FollowTasks;

use crate::cli::{Cli, Command, Options, Query};
use crate::failure::{Failure, Result};
use crate::interrupt::{Requests, until_interrupted};
use crate::target::Target;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let Cli { command, options } = Cli::parse();
    let log = tracing_subscriber::fmt().with_max_level(tracing::Level::WARN).without_time().with_target(false);
    log.with_ansi(false).with_writer(|| output::Log).init();
    // The standard output of a bridge belongs to the protocol.
    let as_json = options.json && !matches!(command, Command::Bridge { .. });
    run(command, &options).await.map_or_else(|failure| failure.report(as_json), |()| ExitCode::SUCCESS)
}

async fn run(command: Command, options: &Options) -> Result<()> {
    let target = Target::find(command.server(), options)?;
    match command {
        Command::Query(query) => ask(query, target, options).await,
        Command::SignOut { .. } => target.sign_out(options).await,
        Command::Bridge { .. } if std::io::stdout().is_terminal() => {
            Err("a bridge is for a host to start, and its output is a terminal".to_owned().into())
        }
        Command::Bridge { .. } => {
            let proxy = Proxy::new(target.connector(options, true)?)?.client(settings(options));
            until_interrupted(async { Ok(proxy.serve_stdio().await?) }).await
        }
    }
}

async fn ask(query: Query, target: Target, options: &Options) -> Result<()> {
    let (arguments, requests) = (arguments::Arguments::of(&query)?, Requests::default());
    let mut builder = settings(options)(Client::builder("mcpctl", env!("CARGO_PKG_VERSION")));
    // The user asked for this very request, perhaps to see what the server says to it.
    builder = builder.check_capabilities(false).extension(FollowTasks).middleware(requests.clone());
    if terminal::can_ask() {
        let asker = target.label();
        builder = builder.elicit_urls().on_elicit(move |request| elicit::answer(asker.clone(), request));
    }
    if options.verbose {
        builder = builder.log_level(LoggingLevel::Debug).on_log(show_log);
    }
    let may_be_name = target.is_one_word();
    let connecting = builder.connect(target.connector(options, options.verbose)?);
    let client =
        until_interrupted(async { connecting.await.map_err(|error| Failure::of_connecting(error, may_be_name)) })
            .await?;
    let outcome = until_interrupted(query::run(&client, query, arguments, options.json)).await;
    terminal::clear_progress();
    if matches!(outcome, Err(Failure::Interrupted | Failure::Mcp(_))) {
        requests.settled().await;
    }
    client.close().await;
    outcome
}

fn settings(options: &Options) -> impl FnOnce(ClientBuilder) -> ClientBuilder + use<> {
    let (revision, timeout) = (options.revision, options.timeout);
    move |builder| revision.into_iter().fold(builder.timeout(timeout), ClientBuilder::revision)
}

fn show_log(message: LoggingMessageParams) {
    let logger = message.logger.map(|name| format!(" {name}")).unwrap_or_default();
    output::note(output::line(format!("{}{logger}: {}", message.level, show::plain(&message.data))));
}

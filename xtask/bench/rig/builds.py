"""What users wait for: building a stdio server of 50 tools, with each SDK's default features and macros."""

from __future__ import annotations

import os
import resource
import shutil
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from .calls import FIRST_ID, tool
from .process import LOAD_CORE, MEASURED_CORE, Command, Sample, Setting, spawn
from .programs import CARGO, PEERS, ROOT, TARGET

TOOLS = 50
MANIFEST = """[package]
name = "fifty"
edition = "2024"

[workspace]

[dependencies]
tokio = { version = "1", features = ["macros", "rt-multi-thread"] }
"""


@dataclass(frozen=True)
class Project:
    name: str
    lock_file_of: Path
    dependencies: str
    source: str
    """`TOOLS` stands for the tools, in each of which `NUMBER` stands for its number."""
    tool: str

    def command(self) -> Command:
        """Writes the project and fetches what it needs. Its folder stands for a command."""
        folder = TARGET / "fifty" / self.name
        (folder / "src").mkdir(parents=True, exist_ok=True)
        tools = "".join(self.tool.replace("NUMBER", str(number)) for number in range(TOOLS))
        (folder / "src/main.rs").write_text(self.source.replace("TOOLS", tools))
        (folder / "Cargo.toml").write_text(MANIFEST + self.dependencies)
        shutil.copy(self.lock_file_of / "Cargo.lock", folder)
        subprocess.run([CARGO, "fetch", "--quiet"], cwd=folder, check=True)
        return [str(folder)]


OURS = Project(
    "ours",
    ROOT,
    f"mcp = {{ path = '{ROOT / 'crates/mcp'}' }}",
    """use mcp::prelude::*;
TOOLS
#[tokio::main]
async fn main() -> mcp::Result<()> {
    Host::builder("fifty", "1.0.0").add(discover!()).build().await?.serve_stdio().await
}
""",
    """
/// Tool NUMBER.
#[mcp_tool]
async fn tool_NUMBER(name: String, limit: Option<u32>, tags: Vec<String>) -> String {
    format!("NUMBER: {name} {limit:?} {}", tags.len())
}
""",
)

RMCP = Project(
    "rmcp",
    PEERS,
    'rmcp = { version = "=3.17.1", features = ["transport-io"] }\nserde = { version = "1", features = ["derive"] }',
    """use rmcp::handler::server::{router::tool::ToolRouter, wrapper::Parameters};
use rmcp::{ServerHandler, ServiceExt, schemars, tool, tool_handler, tool_router};

struct Server(ToolRouter<Self>);

macro_rules! server {
    ($($arguments:ident $method:item)*) => {
        $(#[derive(serde::Deserialize, schemars::JsonSchema)]
        struct $arguments { name: String, limit: Option<u32>, tags: Vec<String> })*

        #[tool_router]
        impl Server { $($method)* }
    };
}

server! { TOOLS }

#[tool_handler(router = self.0)]
impl ServerHandler for Server {}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    Server(Server::tool_router()).serve(rmcp::transport::stdio()).await?.waiting().await?;
    Ok(())
}
""",
    """
ArgumentsNUMBER
/// Tool NUMBER.
#[tool]
async fn tool_NUMBER(&self, Parameters(input): Parameters<ArgumentsNUMBER>) -> String {
    format!("NUMBER: {} {:?} {}", input.name, input.limit, input.tags.len())
}
""",
)

PROJECTS = {project.name: project for project in (OURS, RMCP)}


def measure(profile: str, command: Command, setting: Setting) -> Sample:
    """A clean build on both cores, and another after a change to the body of one tool."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(shutil.copytree(command[0], Path(scratch, "fifty")))

        def build() -> tuple[float, float]:
            os.sched_setaffinity(0, {MEASURED_CORE, LOAD_CORE})
            start, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
            cargo = [CARGO, "build", "--quiet", "--offline", "--profile", profile, "--target-dir", "target"]
            subprocess.run(cargo, cwd=folder, check=True)
            after = resource.getrusage(resource.RUSAGE_CHILDREN)
            return time.perf_counter() - start, sum(after[:2]) - sum(before[:2])

        clean, clean_cpu = build()
        source = folder / "src/main.rs"
        source.write_text(source.read_text().replace('"7: ', '"seven: '))
        again, again_cpu = build()
        program = folder / "target" / ("debug" if profile == "dev" else profile) / "fifty"
        call = tool("tool_7", {"name": "a", "tags": []}, "seven: a None 0")
        with spawn([str(program)], setting) as server:
            call.verify(server.round_trip(call.body(FIRST_ID) + b"\n"), FIRST_ID)
        size = program.stat().st_size / 1e6
        return {"clean_s": clean, "cpu_s": clean_cpu, "again_s": again, "again_cpu": again_cpu, "size_mb": size}

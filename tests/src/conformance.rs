//! Runs the official conformance suite, and judges it more strictly than its exit status does.
//!
//! Unscored scenarios count too. A warning is a failure, and so is a scenario that checked nothing.

use std::fmt::Display;
use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::{fs, io};

use serde::Deserialize;
use tempfile::TempDir;

use crate::{PATIENCE, Program, tools};

/// These allow only 200 to 1,500 ms of real time for a step, which a busy machine can miss.
const TIMED: [&str; 2] = ["server-stateless", "sse-retry"];
/// How often one of those is run again, before its failure counts.
const RETRIES: usize = 3;

/// The scenarios that the suite lists for one role under `--requirements REVISION`.
#[must_use = "nothing is checked until `run`"]
pub struct Conformance {
    role: &'static str,
    subject: [String; 2],
    revision: String,
    only: Vec<String>,
    except: Vec<String>,
    exactly: Vec<String>,
}

impl Conformance {
    /// Tests the server at `url`.
    pub fn server(url: &str, revision: impl Display) -> Self {
        Self::new("server", ["--url", url], revision)
    }

    /// Tests the client that the shell command `command` starts.
    pub fn client(command: &str, revision: impl Display) -> Self {
        Self::new("client", ["--command", command], revision)
    }

    /// Keeps only the scenarios whose names start with one of `prefixes`.
    pub fn only(mut self, prefixes: &[&str]) -> Self {
        self.only.extend(prefixes.iter().map(ToString::to_string));
        self
    }

    /// Leaves out the scenarios whose names start with one of `prefixes`.
    pub fn except(mut self, prefixes: &[&str]) -> Self {
        self.except.extend(prefixes.iter().map(ToString::to_string));
        self
    }

    /// Runs these scenarios, for a revision that has no list of requirements.
    pub fn exactly(mut self, names: &[&str]) -> Self {
        self.exactly.extend(names.iter().map(ToString::to_string));
        self.only(names)
    }

    /// Runs the scenarios and prints the counts. Panics unless all pass.
    pub fn run(self) {
        let (counts, failures) = self.judge();
        // Past the test runner's capture, so that a passing run shows them too.
        writeln!(io::stderr().lock(), "{counts}").unwrap();
        assert!(failures.is_empty(), "failed scenarios:\n{}", failures.join("\n"));
    }

    /// A line of counts, and what went wrong in each failed scenario.
    fn judge(&self) -> (String, Vec<String>) {
        let (scenarios, results) = (self.scenarios(), TempDir::new().unwrap());
        assert!(!scenarios.is_empty(), "no scenario is selected");
        // Given all the client scenarios at once, the suite ignores how the client exits, and runs them in parallel,
        // which upsets those that measure time.
        let together = self.role == "server" && self.only.is_empty();
        if together {
            let mut suite = self.suite(results.path());
            Program::start(suite.args(["--requirements", &self.revision])).wait_at_most(5 * PATIENCE);
        }
        let (mut all_checks, mut failures) = (Vec::new(), Vec::new());
        for scenario in &scenarios {
            let mut outcome = if together { self.outcome(scenario, results.path()) } else { self.run_alone(scenario) };
            for _ in 0..RETRIES {
                if TIMED.contains(&scenario.as_str()) && !outcome.problems.is_empty() {
                    writeln!(io::stderr().lock(), "running {scenario} again, after {:?}", outcome.problems).unwrap();
                    std::thread::sleep(std::time::Duration::from_secs(2));
                    outcome = self.run_alone(scenario);
                }
            }
            let Outcome { checks, problems } = outcome;
            if !problems.is_empty() {
                failures.push(format!("{scenario}\n  {}", problems.join("\n  ")));
            }
            all_checks.extend(checks);
        }
        (self.counts(scenarios.len(), failures.len(), &all_checks), failures)
    }

    fn new(role: &'static str, subject: [&str; 2], revision: impl Display) -> Self {
        let (subject, revision) = (subject.map(str::to_owned), revision.to_string());
        Self { role, subject, revision, only: Vec::new(), except: Vec::new(), exactly: Vec::new() }
    }

    fn scenarios(&self) -> Vec<String> {
        if !self.exactly.is_empty() {
            return self.exactly.clone();
        }
        let listing = Program::run(tools::npm_program("conformance").args(["list", "--requirements", &self.revision]));
        let among = |prefixes: &[String], name: &str| prefixes.iter().any(|prefix| name.starts_with(prefix));
        let mut scenarios = listed(&listing, self.role);
        scenarios.retain(|name| (self.only.is_empty() || among(&self.only, name)) && !among(&self.except, name));
        scenarios
    }

    fn suite(&self, results: &Path) -> Command {
        let mut suite = tools::npm_program("conformance");
        suite.arg(self.role).args(&self.subject).arg("--output-dir").arg(results);
        suite
    }

    fn run_alone(&self, scenario: &str) -> Outcome {
        let results = TempDir::new().unwrap();
        let selection = ["--scenario", scenario, "--spec-version", &self.revision, "--force"];
        let mut suite = Program::start(self.suite(results.path()).args(selection));
        let complaint = (!suite.wait().success()).then(|| suite.output());
        let mut outcome = self.outcome(scenario, results.path());
        outcome.problems.extend(complaint);
        outcome
    }

    /// The suite writes each scenario's checks to `[server-]NAME-TIMESTAMP/checks.json`.
    fn outcome(&self, scenario: &str, results: &Path) -> Outcome {
        const TIMESTAMP: &str = "-2000-01-01T00-00-00-000Z";
        let stem = results.join(if self.role == "server" { format!("server-{scenario}") } else { scenario.into() });
        let is_own = |folder: &Path| {
            let rest = folder.to_str().zip(stem.to_str()).and_then(|(folder, stem)| folder.strip_prefix(stem));
            rest.is_some_and(|rest| rest.len() == TIMESTAMP.len())
        };
        let mut folders = fs::read_dir(stem.parent().unwrap()).into_iter().flatten().map(|entry| entry.unwrap().path());
        let file = folders.find(|folder| is_own(folder)).and_then(|folder| fs::read(folder.join("checks.json")).ok());
        let checks = file.map_or_else(Vec::new, |file| serde_json::from_slice(&file).unwrap());
        Outcome { problems: problems(&checks), checks }
    }

    fn counts(&self, scenarios: usize, failed: usize, checks: &[Check]) -> String {
        let [passed, failures, warnings, skipped] = ["SUCCESS", "FAILURE", "WARNING", "SKIPPED"]
            .map(|status| checks.iter().filter(|check| check.status == status).count());
        format!(
            "conformance, {} {}: {} of {scenarios} scenarios passed; \
             checks: {passed} passed, {failures} failed, {warnings} warned, {skipped} skipped",
            self.role,
            self.revision,
            scenarios - failed,
        )
    }
}

struct Outcome {
    checks: Vec<Check>,
    problems: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Check {
    id: String,
    status: String,
    description: Option<String>,
    error_message: Option<String>,
}

fn problems(checks: &[Check]) -> Vec<String> {
    let failed = checks.iter().filter(|check| ["FAILURE", "WARNING"].contains(&check.status.as_str()));
    let failed = failed.map(|check| {
        let why = check.error_message.as_deref().or(check.description.as_deref()).unwrap_or_default();
        format!("{} {}: {why}", check.status, check.id)
    });
    // The suite adds its wire checks to every scenario, so they do not show that this one tested anything.
    let tested = checks.iter().any(|check| check.status == "SUCCESS" && !check.id.starts_with("wire-schema"));
    failed.chain((!tested).then(|| "none of its own checks passed".to_owned())).collect()
}

/// Scored scenarios stand under their role's heading. Unscored ones end with `[ROLE]`.
fn listed(listing: &str, role: &str) -> Vec<String> {
    let (mut heading, mut names) = (String::new(), Vec::new());
    for line in listing.lines() {
        match line.trim_start().strip_prefix("- ") {
            Some(name) if heading.starts_with(role) => names.push(name.to_owned()),
            Some(entry) => names.extend(entry.strip_suffix(&format!(" [{role}]")).map(str::to_owned)),
            None => heading = line.to_lowercase(),
        }
    }
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judge(checks: &[(&str, &str)]) -> Vec<String> {
        let check =
            |(id, status): &(&str, &str)| serde_json::json!({"id": id, "status": status, "errorMessage": "why"});
        problems(&serde_json::from_value::<Vec<Check>>(checks.iter().map(check).collect()).unwrap())
    }

    #[test]
    fn a_scenario_passes_only_by_its_own_checks() {
        assert!(judge(&[("a", "SUCCESS"), ("b", "SKIPPED"), ("c", "INFO")]).is_empty());
        assert_eq!(
            judge(&[("a", "SUCCESS"), ("b", "FAILURE"), ("c", "WARNING")]),
            ["FAILURE b: why", "WARNING c: why"]
        );
        assert_eq!(judge(&[("a", "SKIPPED"), ("wire-schema-valid", "SUCCESS")]), ["none of its own checks passed"]);
        assert_eq!(judge(&[]), ["none of its own checks passed"]);
    }

    #[test]
    #[ignore = "needs Node"]
    fn unscored_scenarios_are_selected() {
        let scenarios = Conformance::client("", "2025-11-25").except(&["auth/", "sse-", "elicitation-"]).scenarios();
        assert_eq!(scenarios, ["initialize", "tools_call", "json-schema-2020-12-preservation"]);
    }

    #[test]
    #[ignore = "needs Node"]
    fn a_client_is_judged_by_what_it_does() {
        let failures = |command: &str| Conformance::client(command, "2025-11-25").only(&["initialize"]).judge().1;
        assert!(failures("true")[0].starts_with("initialize\n  none of its own checks passed"));

        let params = r#"{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"a","version":"1"}}"#;
        let body = format!(r#"JSON.stringify({{jsonrpc:"2.0",id:1,method:"initialize",params:{params}}})"#);
        let node = tools::command("node").get_program().display().to_string();
        let greeter = format!(r#"{node} -e 'fetch(process.argv[1],{{method:"POST",body:{body}}})'"#);
        assert_eq!(failures(&greeter), [""; 0]);
    }
}

use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;

/// A specification and a repository, in one temporary folder.
struct Project(TempDir);

impl Project {
    fn generated() -> Self {
        let project = Self(TempDir::new().unwrap());
        fs::create_dir(project.path().join("xtask")).unwrap();
        project.publish("2026-07-28", definitions());
        write(project.path(), project.path()).unwrap();
        project
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn publish(&self, revision: &str, definitions: Value) {
        let folder = self.path().join("schema").join(revision);
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("schema.json"), json!({"$defs": definitions}).to_string()).unwrap();
    }

    fn report(&self) -> Vec<String> {
        Update::plan(self.path(), self.path()).unwrap().report.lines().map(str::to_owned).collect()
    }

    fn check(&self) -> Result<(), String> {
        check(self.path(), self.path()).map_err(|error| format!("{error:#}"))
    }

    fn module(&self, name: &str) -> PathBuf {
        self.path().join(OUTPUT).join(name)
    }
}

fn definitions() -> Value {
    json!({
        "Result": {"type": "object", "properties": {"resultType": {"type": "string"}}},
        "Cursor": {"type": "string"},
        "Root": {
            "type": "object",
            "description": "Prose of the schema.",
            "required": ["uri"],
            "properties": {"uri": {"type": "string"}, "name": {"type": "string"}},
        },
    })
}

fn newer_definitions() -> Value {
    let mut newer = definitions();
    newer.as_object_mut().unwrap().remove("Cursor");
    newer["Root"]["properties"] = json!({"uri": {"type": "string", "format": "uri"}, "depth": {"type": "integer"}});
    newer["WatchRequest"] = json!({
        "type": "object",
        "properties": {
            "method": {"const": "roots/watch"},
            "params": {"type": "object", "properties": {"type": {"type": "string", "enum": ["2d", "flat"]}}},
        },
    });
    newer
}

#[test]
fn a_newer_schema_is_reported() {
    let project = Project::generated();
    project.publish("2027-01-01", newer_definitions());
    let report = project.report();
    assert_eq!(
        report.iter().filter(|line| !line.starts_with("note")).collect::<Vec<_>>(),
        [
            "added 2027-01-01: revision",
            "added Root.depth: optional integer",
            "added WatchRequest: object",
            "removed Cursor",
            "removed Root.name",
            r#"changed Root.uri: string -> format="uri" string"#,
        ]
    );
    assert!(report.contains(&"note: Root.depth needs a doc line in the overlay".into()), "{report:?}");
    assert!(project.check().unwrap_err().contains("added Root.depth"));
}

#[test]
fn a_newer_schema_adds_types_and_keeps_what_older_revisions_need() {
    let project = Project::generated();
    project.publish("2027-01-01", newer_definitions());
    write(project.path(), project.path()).unwrap();
    let text = |name| fs::read_to_string(project.module(name)).unwrap();
    assert!(text("roots.rs").contains("pub depth: Option<u64>"));
    assert!(text("roots.rs").contains("pub name: Option<String>"));
    assert!(text("method.rs").contains("Revision::V2027_01_01..=Revision::LATEST"));
    assert!(text("other.rs").contains("_2d,"));
    assert!(text("other.rs").contains("pub type_: Option<WatchRequestParamsType>"));
    assert_eq!(project.check(), Ok(()));
}

#[test]
fn a_new_required_member_leaves_older_messages_readable() {
    let (project, mut newer) = (Project::generated(), newer_definitions());
    newer["Root"]["required"] = json!(["uri", "depth"]);
    newer["ServerStatusRequest"] = json!({"type": "object", "properties": {"method": {"const": "server/status"}, "params": {"properties": {"x": {}}}}});
    project.publish("2027-01-01", newer);
    write(project.path(), project.path()).unwrap();
    let text = |name| fs::read_to_string(project.module(name)).unwrap();
    assert!(text("roots.rs").contains("pub depth: Option<u64>") && text("roots.rs").contains("pub uri: String"));
    assert!(text("method.rs").contains("server/status"), "a method is not a union for starting with `Server`");
}

#[test]
fn a_clash_of_names_and_a_stale_overlay_are_reported() {
    let (project, mut newer) = (Project::generated(), definitions());
    newer["Root"]["properties"] = json!({"uri": {"type": "string"}});
    project.publish("2026-07-28", newer.clone());
    assert!(project.report().contains(&"note: the overlay lists Root.name, which no schema has".into()));

    newer["Root"]["properties"]["outcome"] = json!({"$ref": "#/$defs/EmptyResult"});
    newer["EmptyResult"] = json!({"type": "object", "properties": {"x": {"type": "string"}}});
    project.publish("2026-07-28", newer);
    assert!(project.check().unwrap_err().contains("two types are named EmptyResult"));
}

#[test]
fn prose_and_drafts_change_nothing() {
    let project = Project::generated();
    assert!(!fs::read_to_string(project.module("roots.rs")).unwrap().contains("Prose"));
    let mut reworded = definitions();
    reworded["Root"]["description"] = "Other prose.".into();
    project.publish("2026-07-28", reworded);
    project.publish("draft", newer_definitions());
    assert_eq!(project.check(), Ok(()));
}

#[test]
fn edited_and_stray_files_are_drift() {
    let project = Project::generated();
    fs::write(project.module("roots.rs"), "").unwrap();
    fs::write(project.module("stray.rs"), "").unwrap();
    let error = project.check().unwrap_err();
    assert!(error.contains("roots.rs") && error.contains("stray.rs"), "{error}");
    write(project.path(), project.path()).unwrap();
    assert_eq!(project.check(), Ok(()));
    assert!(!project.module("stray.rs").exists());
}

#[test]
fn a_broken_schema_is_named() {
    let project = Project::generated();
    fs::write(project.path().join("schema/2026-07-28/schema.json"), "{").unwrap();
    assert!(project.check().unwrap_err().contains("2026-07-28"));
}

#[test]
#[ignore = "needs MCP_SPEC_DIR"]
fn the_overlay_covers_the_official_schemas() {
    assert_eq!(Update::plan(&crate::spec_dir().unwrap(), crate::root()).unwrap().report, "");
}

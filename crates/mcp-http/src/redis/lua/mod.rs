//! The scripts of the backplane and the stores. The first argument of each names one of its operations.

use std::time::Duration;

use super::Script;

macro_rules! script {
    ($file:literal) => {
        Script::new(concat!(
            include_str!("common.lua"),
            include_str!($file),
            "return operations[ARGV[1]](unpack(ARGV, 2))"
        ))
    };
}

pub(super) static BUS: Script = script!("bus.lua");
pub(super) static EVENTS: Script = script!("events.lua");
pub(super) static RECORDS: Script = script!("records.lua");
pub(super) static SEALING: Script = script!("sealing.lua");
pub(super) static SESSIONS: Script = script!("sessions.lua");

/// A script that differs for each generation of the records. A change to its text ends the current generation.
pub(super) fn generation(name: &str) -> Script {
    let name: String = name.chars().filter(|it| it.is_ascii_alphanumeric() || "-_".contains(*it)).collect();
    Script::owned(format!("local generation = '{name}'\n{}", include_str!("generation.lua")))
}

/// A time for a script, whose numbers are floats. A century stands for anything longer.
pub(super) fn millis(time: Duration) -> u64 {
    time.min(Duration::from_hours(100 * 365 * 24)).as_millis() as u64
}

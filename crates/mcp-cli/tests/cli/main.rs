//! The `mcpctl` program, run as a user runs it.
#![cfg(unix)]

mod commands;
mod config;
mod everything;
mod generated;
mod rig;
mod shop;
mod sign_in;
mod terminal;

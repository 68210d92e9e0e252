//! The sections that configure the server itself: `[limits]` and `[sealing]`.

use std::num::{NonZeroU32, NonZeroUsize};
use std::time::Duration;

use mcp_core::server::{Limits, SealingKey, ServerBuilder};
use mcp_core::{Error, Result};
use serde::Deserialize;

use super::Config;

pub(crate) fn apply_to(server: ServerBuilder, config: &Config) -> Result<ServerBuilder> {
    let (configured, Sealing { keys }) = (config.section::<LimitSettings>("limits")?, config.section("sealing")?);
    let server = server.limits(|limits| configured.apply_to(limits));
    Ok(if keys.is_empty() { server } else { server.sealing_keys(keys.into_iter().map(|Key(key)| key)) })
}

macro_rules! limit_settings {
    ($($name:ident: $kind:ty $(, in $group:ident)?;)*) => {
        #[derive(Deserialize)]
        struct LimitSettings {
            $($name: Option<$kind>,)*
        }

        impl LimitSettings {
            fn apply_to(self, limits: &mut Limits) {
                $(if let Some(value) = self.$name {
                    limits$(.$group)?.$name = value.into();
                })*
            }
        }
    };
}

limit_settings! {
    max_bytes: NonZeroUsize, in message;
    max_depth: NonZeroUsize, in message;
    max_memory_bytes: usize;
    max_running_requests: NonZeroUsize;
    max_requests_per_second: NonZeroU32;
    max_notifications_per_second: NonZeroU32;
    page_size: NonZeroUsize;
    max_input_rounds: NonZeroUsize;
    state_lifetime: Duration;
    answer_timeout: Duration;
    max_waiting_calls: usize;
    max_waiting_bytes: usize;
    max_listen_streams: usize;
    max_subscriptions: usize;
    shutdown_drain: Duration;
    end_of_input_drain: Duration;
}

#[derive(Deserialize)]
struct Sealing {
    #[serde(default)]
    keys: Vec<Key>,
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Key(SealingKey);

impl TryFrom<String> for Key {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse().map(Self)
    }
}

//! The section `[http]`. Values are checked as they are read, so that an error can name its source.

use std::num::NonZeroUsize;
use std::time::Duration;

use mcp_core::{Error, Result};
use serde::Deserialize;

use crate::server::endpoint::parse_public_url;
use crate::server::limits::check_period;
use crate::server::origin::{allowed_host, allowed_origin};
use crate::server::store::Retention;
use crate::server::{HttpLimits, HttpOptions};

/// Declares a table whose keys each override the field of the same name.
macro_rules! overrides {
    ($name:ident for $target:ty { $($field:ident: $kind:ty,)* $(..$table:ident: $nested:ty)? }) => {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        pub(super) struct $name {
            $($field: Option<$kind>,)*
            $($table: $nested,)?
        }

        impl $name {
            pub(super) fn apply_to(self, target: &mut $target) {
                $(if let Some(value) = self.$field {
                    target.$field = value.into();
                })*
                $(self.$table.apply_to(&mut target.$table);)?
            }
        }
    };
}

overrides!(HttpSettings for HttpOptions {
    sessions: bool,
    legacy_sse: bool,
    public_url: PublicUrl,
    allowed_origins: Origins,
    allowed_hosts: Hosts,
    tenant_claims: Vec<String>,
    ..limits: LimitSettings
});

overrides!(LimitSettings for HttpLimits {
    header_timeout: Period,
    idle_timeout: Period,
    max_connections: NonZeroUsize,
    shutdown_delay: Duration,
    body_timeout: Period,
    write_timeout: Period,
    keep_alive: Period,
    retry: Duration,
    session_idle: Period,
    max_sessions: usize,
    max_detached_calls: usize,
    ..retention: RetentionSettings
});

overrides!(RetentionSettings for Retention {
    lease: Period,
    event_idle: Duration,
    event_lifetime: Duration,
    stream_idle: Duration,
    stream_lifetime: Duration,
    max_events: usize,
    max_bytes: usize,
});

/// Declares a value that must pass a check, and the type of the field that it goes into.
macro_rules! checked {
    ($name:ident($inner:ty) => $field:ty, $check:expr) => {
        struct $name($inner);

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let (value, check): (_, fn(&$inner) -> Result<(), Error>) =
                    (<$inner>::deserialize(deserializer)?, $check);
                check(&value).map(|()| Self(value)).map_err(serde::de::Error::custom)
            }
        }

        impl From<$name> for $field {
            fn from(checked: $name) -> Self {
                checked.0.into()
            }
        }
    };
}

checked!(PublicUrl(String) => Option<String>, |url| parse_public_url(url).map(drop));
checked!(Origins(Vec<String>) => Vec<String>, |all| all.iter().try_for_each(|one| allowed_origin(one).map(drop)));
checked!(Hosts(Vec<String>) => Vec<String>, |all| all.iter().try_for_each(|one| allowed_host(one).map(drop)));
checked!(Period(Duration) => Duration, |period| check_period("it", *period));

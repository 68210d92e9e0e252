//! Registering services.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use futures_util::{FutureExt, TryFutureExt};
use mcp_core::server::{Outcome, ToolError};
use serde::de::DeserializeOwned;

use super::factory::id_of;
use super::{
    Container, Dependencies, Disposer, Factory, Handle, Instance, Lifetime, NamedType, Provider, ServiceId, Services,
    Takes, graph, unerase,
};
use crate::{Config, HostBuilder};

/// A factory returns anything that converts into `Arc<T>`: a `T`, or for a trait object a `Box` or an `Arc` of it.
impl HostBuilder {
    /// Registers a singleton that already exists.
    pub fn value<T: ?Sized + Send + Sync + 'static>(self, value: impl Into<Arc<T>>) -> Self {
        let value = value.into();
        self.singleton::<T>(async move || Ok::<_, ToolError>(value))
    }

    /// Registers a service that is made once, by [`build`](Self::build).
    pub fn singleton<T: ?Sized + Send + Sync + 'static>(
        self,
        factory: impl Factory<dyn Takes<Parameters = impl Dependencies>, Output: Into<Arc<T>>>,
    ) -> Self {
        self.register(Lifetime::Singleton, factory)
    }

    /// Registers a service that is made at most once for each run of a handler.
    pub fn scoped<T: ?Sized + Send + Sync + 'static>(
        self,
        factory: impl Factory<dyn Takes<Parameters = impl Dependencies>, Output: Into<Arc<T>>>,
    ) -> Self {
        self.register(Lifetime::Scoped, factory)
    }

    /// Registers a service that is made anew for each parameter that takes it.
    pub fn transient<T: ?Sized + Send + Sync + 'static>(
        self,
        factory: impl Factory<dyn Takes<Parameters = impl Dependencies>, Output: Into<Arc<T>>>,
    ) -> Self {
        self.register(Lifetime::Transient, factory)
    }

    /// Registers a [section](Config::section) of the configuration as the singleton `T`.
    pub fn config<T: DeserializeOwned + Send + Sync + 'static>(self, section: &'static str) -> Self {
        self.singleton::<T>(async move |config: Arc<Config>| config.section::<T>(section))
    }

    /// Puts `value` in the place of the service `T`, whose factory and disposal then never run. It is for tests.
    pub fn replace<T: ?Sized + Send + Sync + 'static>(self, value: impl Into<Arc<T>>) -> Self {
        let mut this = self.value::<T>(value);
        this.registry.entries.last_mut().expect("one was just registered").replaces = true;
        this
    }

    /// Gives the service that was registered last the key `K`, which is any type. It is injected as `Inject<T, K>`.
    pub fn keyed<K: 'static>(mut self) -> Self {
        match self.registry.entries.last_mut() {
            Some(entry) => entry.id.key = NamedType::of::<K>(),
            None => self.registry.problems.push("`keyed` must follow the service that it names".into()),
        }
        self
    }

    /// Runs `dispose` on each instance of a service when its life ends, last made first.
    ///
    /// For a service of a request that is before the reply is sent, and a failure fails the call. For a singleton it
    /// is at shutdown, and the outcome is `Success` if every call had finished.
    pub fn dispose<H, F, E>(mut self, dispose: impl Fn(H, Outcome) -> F + Send + Sync + 'static) -> Self
    where
        H: Handle,
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: Into<ToolError> + 'static,
    {
        let erased = move |instance, outcome| dispose(H::wrap(unerase(&instance)), outcome).err_into().boxed();
        self.registry.disposers.push((id_of::<H>(), Arc::new(erased)));
        self
    }

    fn register<T: ?Sized + Send + Sync + 'static, Parameters: ?Sized>(
        mut self,
        lifetime: Lifetime,
        factory: impl Factory<Parameters, Output: Into<Arc<T>>>,
    ) -> Self {
        let needs = factory.needs();
        let make = Box::new(move |resolver| {
            factory.clone().call(resolver).map_ok(|made| Arc::new(made.into()) as Instance).boxed()
        });
        let provider = Provider { lifetime, needs, make, dispose: None, singleton: OnceLock::new() };
        self.registry.entries.push(Entry { id: ServiceId::of::<T, ()>(), provider, replaces: false });
        self
    }
}

#[derive(Default)]
pub(crate) struct Registry {
    entries: Vec<Entry>,
    disposers: Vec<(ServiceId, Disposer)>,
    problems: Vec<String>,
}

struct Entry {
    id: ServiceId,
    provider: Provider,
    replaces: bool,
}

impl Registry {
    /// Checks the graph. No factory has run yet.
    pub(crate) fn finish(self) -> Result<Services, Vec<String>> {
        let Self { entries, disposers, mut problems } = self;
        let (replacements, originals): (Vec<_>, Vec<_>) = entries.into_iter().partition(|entry| entry.replaces);
        let (mut providers, mut registered) = (HashMap::new(), Vec::new());
        for Entry { id, provider, .. } in originals {
            registered.push(id);
            if providers.insert(id, provider).is_some() {
                problems.push(format!("{id} is registered twice; use `keyed` for both or `replace` for one"));
            }
        }
        for (id, dispose) in disposers {
            match providers.get_mut(&id).map(|provider| provider.dispose.replace(dispose)) {
                Some(None) => {}
                Some(Some(_)) => problems.push(format!("{id} is given to `dispose` twice")),
                None => problems.push(format!("{id} is given to `dispose`, but is not a registered service")),
            }
        }
        for Entry { id, provider, .. } in replacements {
            if providers.insert(id, provider).is_none() {
                problems.push(format!("{id} is given to `replace`, but is not a registered service"));
            }
        }
        match graph::singleton_order(&providers, &registered) {
            Ok(singletons) if problems.is_empty() => {
                let (root, open, unended) = Default::default();
                Ok(Services(Arc::new(Container { providers, singletons, root, open, unended })))
            }
            order => Err(problems.into_iter().chain(order.err().into_iter().flatten()).collect()),
        }
    }
}

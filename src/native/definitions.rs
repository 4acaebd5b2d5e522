//! A limiter as JSON. It needs the feature `json`.

use std::string::String;

use super::limiter::Limiter;
use super::runtime::Runtime;
use crate::error::Result;
use crate::request::Key;

impl Runtime {
    /// Builds a limiter from JSON. See [`Engine::from_definition`](crate::Engine::from_definition).
    pub fn from_definition(&self, json: &str) -> Result<Limiter> {
        self.adopt(|backend| backend.build_from_definition(json), &[], None)
    }
}

impl Limiter {
    /// [`Runtime::from_definition`], in the [global](Runtime::global) runtime.
    pub fn from_definition(json: &str) -> Result<Self> {
        Runtime::global().from_definition(json)
    }

    /// Its definition, as JSON that any host can build from.
    pub fn definition(&self) -> Result<String> {
        self.0.call(Key::None, |locked, id| locked.backend.definition(id))
    }

    /// Applies a whole definition, or nothing. Members that it still has keep their usage and waiters, and leases
    /// from before keep their own members.
    pub fn update(&self, json: &str) -> Result<()> {
        self.0.call(Key::None, |locked, id| {
            let (backend, now) = locked.at_now();
            backend.update(id, json, now)?;
            self.0.follow_update(locked)
        })?;
        #[cfg(any(feature = "metrics", feature = "tracing"))]
        super::telemetry::watch(self)?;
        Ok(())
    }
}

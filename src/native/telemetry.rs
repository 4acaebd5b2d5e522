//! Hands the events of named limiters to `metrics` and `tracing`.

use core::cell::Cell;
use std::sync::{Arc, Mutex, PoisonError};

use super::limiter::Limiter;
use super::listeners::Listener;
use crate::engine::Event;
use crate::error::Result;
use crate::request::Key;

std::thread_local! {
    static IS_IN_FACTORY: Cell<bool> = const { Cell::new(false) };
}

pub(super) struct Telemetry {
    /// A partition's name may be made from its key, so it must not become a label. What it is a part of counts its requests.
    is_of_partition: bool,
    /// The name that a limiter's events go by, and their listener. It is used only under the runtime's lock.
    watching: Mutex<Option<(Arc<str>, Arc<Listener>)>>,
}

impl Default for Telemetry {
    fn default() -> Self {
        Self { is_of_partition: IS_IN_FACTORY.get(), watching: Mutex::default() }
    }
}

/// While it lives, the limiters that this thread builds are a partition's.
pub(super) struct InFactory(bool);

impl InFactory {
    pub(super) fn enter() -> Self {
        Self(IS_IN_FACTORY.replace(true))
    }
}

impl Drop for InFactory {
    fn drop(&mut self) {
        IS_IN_FACTORY.set(self.0);
    }
}

/// Publishes a limiter's events under the name that it has now.
pub(super) fn watch(Limiter(limiter): &Limiter) -> Result<()> {
    if limiter.telemetry.is_of_partition {
        return Ok(());
    }
    limiter.call(Key::None, |locked, id| {
        let name = match locked.backend.engine() {
            Some(engine) => engine.name_in_events(id)?.cloned(),
            None => locked.backend.name(id)?,
        };
        let name = name.map(Arc::<str>::from);
        let mut watching = limiter.telemetry.watching.lock().unwrap_or_else(PoisonError::into_inner);
        if watching.as_ref().map(|(known, _)| known) == name.as_ref() {
            return Ok(());
        }
        if let Some((_, listener)) = watching.take() {
            locked.stop_listening(id, &listener);
        }
        let Some(name) = name else { return Ok(()) };
        let (_, listener) = watching.insert((name.clone(), publisher(name)));
        locked.listen(id, listener, false)
    })
}

fn publisher(name: Arc<str>) -> Arc<Listener> {
    Listener::new(move |event: &Event| {
        #[cfg(feature = "tracing")]
        trace(&name, event);
        #[cfg(feature = "metrics")]
        measure(name.clone(), event);
    })
}

#[cfg(feature = "tracing")]
fn trace(limiter: &str, event: &Event) {
    use crate::engine::EventKind::{Change, Circuit, Eviction, Grant, Queue, Retry, Wait};

    let &Event { kind, value, reason, cost, degraded, would_deny, .. } = event;
    let member = event.member.as_deref();
    let (event, reason) = (kind.as_str(), reason.map(crate::Reason::as_str));
    match kind {
        Queue => tracing::trace!(target: "paceline", limiter, event, value),
        Eviction | Retry => tracing::debug!(target: "paceline", limiter, event, value),
        Change | Circuit => tracing::info!(target: "paceline", limiter, event, value),
        // A grant that only a dry run or a failed store explains is as notable as a denial.
        Grant | Wait if kind == Wait || !(degraded || would_deny) => {
            tracing::trace!(target: "paceline", limiter, event, value, reason, member, cost, degraded, would_deny)
        }
        _ => {
            tracing::debug!(target: "paceline", limiter, event, value, reason, member, cost, degraded, would_deny)
        }
    }
}

#[cfg(feature = "metrics")]
fn measure(limiter: Arc<str>, event: &Event) {
    use metrics::{Label, counter, gauge, histogram};

    use crate::engine::EventKind;

    let &Event { kind, value, reason, cost, degraded, would_deny, .. } = event;
    let mut labels = std::vec![Label::new("limiter", limiter)];
    let member = || Label::new("member", event.member.clone().unwrap_or_default());
    if degraded && matches!(kind, EventKind::Grant | EventKind::Denial) {
        counter!("paceline_degraded_total", labels.clone()).increment(1);
    }
    match kind {
        EventKind::Grant => {
            if would_deny {
                counter!("paceline_would_deny_total", std::vec![labels[0].clone(), member()]).increment(1);
            }
            counter!("paceline_grants_total", labels).increment(1);
        }
        EventKind::Denial => {
            labels.push(member());
            counter!("paceline_denied_cost_total", labels.clone()).increment(cost);
            labels.extend(reason.map(|reason| Label::new("reason", reason.as_str())));
            counter!("paceline_denials_total", labels).increment(1);
        }
        // These are denials too, and are counted there by their reason.
        EventKind::Overflow | EventKind::Timeout => {}
        EventKind::Wait => histogram!("paceline_wait_seconds", labels).record(value as f64 / 1e9),
        EventKind::Queue => gauge!("paceline_queue_depth", labels).set(value as f64),
        EventKind::Eviction => counter!("paceline_evictions_total", labels).increment(1),
        EventKind::Change => gauge!("paceline_limit", labels).set(value as f64),
        EventKind::Circuit => gauge!("paceline_circuit_state", labels).set(value as f64),
        EventKind::Retry => counter!("paceline_retries_total", labels).increment(1),
    }
}

//! Hands the events of named limiters to `metrics` and `tracing`.

use std::sync::Arc;

use super::limiter::Limiter;
use super::listeners::Listener;
use crate::engine::Event;
use crate::error::Result;

pub(super) fn watch(limiter: &Limiter) -> Result<()> {
    let Some(name) = limiter.name()?.map(Arc::<str>::from) else { return Ok(()) };
    let publish = move |&event: &Event| {
        #[cfg(feature = "tracing")]
        trace(&name, event);
        #[cfg(feature = "metrics")]
        measure(name.clone(), event);
    };
    limiter.listen(&Listener::new(publish))
}

#[cfg(feature = "tracing")]
fn trace(limiter: &str, Event { kind, value, reason, .. }: Event) {
    use crate::engine::EventKind::{Change, Circuit, Grant, Queue, Wait};

    let (event, reason) = (kind.as_str(), reason.map(crate::Reason::as_str));
    match kind {
        Grant | Queue | Wait => tracing::trace!(target: "paceline", limiter, event, value, reason),
        Change | Circuit => tracing::info!(target: "paceline", limiter, event, value),
        _ => tracing::debug!(target: "paceline", limiter, event, value, reason),
    }
}

#[cfg(feature = "metrics")]
fn measure(limiter: Arc<str>, Event { kind, value, reason, .. }: Event) {
    use metrics::{Label, counter, gauge, histogram};

    use crate::engine::EventKind;

    let mut labels = std::vec![Label::new("limiter", limiter)];
    match kind {
        EventKind::Grant => counter!("paceline_grants_total", labels).increment(1),
        EventKind::Denial => {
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

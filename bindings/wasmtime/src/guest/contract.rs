//! The functions that a guest imports. They check its arguments and translate.

use paceline::{Answer, Error, ErrorKind, Reading, Reason, Statistics};
use wasmtime::AsContextMut;
use wasmtime::component::{Access, Accessor, HasSelf, Linker, Resource};

use super::quota::{Lease, Limiter, Place, Quota, invalid};
use super::tenant::Decision;
use super::wait::Wait;
use crate::convert::same_cases;

mod generated {
    wasmtime::component::bindgen!({
        world: "consumer",
        imports: {
            "paceline:limiter/contract.[method]limiter.attempt": store | trappable,
            default: trappable,
        },
        with: {
            "paceline:limiter/contract.limiter": crate::guest::Limiter,
            "paceline:limiter/contract.lease": crate::guest::Lease,
        },
    });
}
use generated::paceline::limiter::{contract, types};

/// Defines `paceline:limiter/contract` and `paceline:limiter/types` for guests whose store has a [`Quota`].
///
/// `acquire` is an `async func`, so instantiate and call the guest with wasmtime's async functions.
pub fn add_to_linker<T: Send + 'static>(
    linker: &mut Linker<T>,
    quota: fn(&mut T) -> &mut Quota,
) -> wasmtime::Result<()> {
    generated::Consumer::add_to_linker::<T, HasSelf<Quota>>(linker, quota)
}

/// The outer error is a trap, which only a handle of the wrong quota causes.
type Reply<T> = wasmtime::Result<Result<T, types::Error>>;

impl types::Host for Quota {}
impl contract::Host for Quota {}

impl<T: Send> contract::HostLimiterWithStore<T> for HasSelf<Quota> {
    fn attempt(
        mut store: Access<T, Self>,
        _: Resource<Limiter>,
        request: types::Request,
    ) -> Reply<contract::Answer> {
        let (permits, place) = match begin(&mut store, request) {
            Ok(begun) => begun,
            Err(reply) => return Ok(reply),
        };
        let decision = store.get().tenant.attempt(permits);
        finish(store.get(), decision, permits, place)
    }

    async fn acquire(
        store: &Accessor<T, Self>,
        _: Resource<Limiter>,
        request: types::Request,
    ) -> Reply<contract::Answer> {
        let timeout = request.timeout;
        let (permits, place) = match store.with(|mut store| begin(&mut store, request)) {
            Ok(begun) => begun,
            Err(reply) => return Ok(reply),
        };
        let tenant = store.with(|mut store| store.get().tenant.clone());
        let decision =
            Wait::new(tenant.clock.clone(), async move { tenant.acquire(permits, timeout).await }).await;
        store.with(|mut store| finish(store.get(), decision, permits, place))
    }
}

impl contract::HostLimiter for Quota {
    fn statistics(&mut self, _: Resource<Limiter>, key: types::Key) -> Reply<types::Counts> {
        Ok(check_key(&key).and_then(|()| self.tenant.statistics()).map(counts).map_err(error))
    }

    fn replenish(&mut self, _: Resource<Limiter>) -> Reply<bool> {
        Ok(Ok(false))
    }

    fn drop(&mut self, limiter: Resource<Limiter>) -> wasmtime::Result<()> {
        Ok(self.table.delete(limiter).map(drop)?)
    }
}

impl contract::HostLease for Quota {
    fn figures(&mut self, lease: Resource<Lease>) -> wasmtime::Result<types::Figures> {
        Ok(figures(&self.table.get(&lease)?.answer))
    }

    fn release(&mut self, lease: Resource<Lease>) -> wasmtime::Result<()> {
        self.table.get_mut(&lease)?.hold = None;
        Ok(())
    }

    fn success(&mut self, lease: Resource<Lease>) -> wasmtime::Result<()> {
        self.release(lease)
    }

    fn failure(&mut self, lease: Resource<Lease>) -> wasmtime::Result<()> {
        self.release(lease)
    }

    fn drop(&mut self, lease: Resource<Lease>) -> wasmtime::Result<()> {
        Ok(self.table.delete(lease).map(drop)?)
    }
}

/// A request's permits and its place, or else the reply to it.
fn begin<T>(
    store: &mut Access<T, HasSelf<Quota>>,
    request: types::Request,
) -> Result<(u64, Place), Result<contract::Answer, types::Error>> {
    let permits = permits(&request).map_err(|cause| Err(error(cause)))?;
    let max_handles = store.as_context_mut().max_component_handles();
    let full = || Ok(refusal(Reason::QueueFull, &Answer::default()));
    Ok((permits, store.get().place(max_handles).ok_or_else(full)?))
}

fn finish(
    quota: &mut Quota,
    decision: paceline::Result<Decision>,
    permits: u64,
    place: Place,
) -> Reply<contract::Answer> {
    let Decision { answer, hold } = match decision {
        Ok(decision) => decision,
        Err(cause) => return Ok(Err(error(cause))),
    };
    Ok(Ok(match answer.status.reason() {
        Some(reason) => refusal(reason, &answer),
        None => {
            contract::Answer::Granted(quota.table.push(Lease { hold, answer, permits, _place: place })?)
        }
    }))
}

fn check_key(key: &types::Key) -> paceline::Result<()> {
    match key {
        types::Key::None => Ok(()),
        _ => Err(invalid("the host chooses the key of a lent limiter")),
    }
}

fn permits(request: &types::Request) -> paceline::Result<u64> {
    check_key(&request.key)?;
    match request.cost {
        _ if request.priority != 0 => Err(invalid("the priority must be 0 on a lent limiter")),
        _ if request.plan.is_some() => {
            Err(invalid("the host chooses the plan of a lent limiter, so a request may have none"))
        }
        types::Cost::Units(_) => Err(invalid("the cost must be a number of permits on a lent limiter")),
        types::Cost::Permits(permits) => Ok(permits),
    }
}

fn refusal(reason: Reason, answer: &Answer) -> contract::Answer {
    let reason = same_cases!(reason, Reason => types::Reason, Impossible CircuitOpen KeysFull QueueFull Evicted Timeout Paused StoreError Aborted Closed, _ => Limited);
    contract::Answer::Refused(contract::Refusal {
        reason,
        retry_after: answer.retry_after,
        figures: figures(answer),
    })
}

/// Only the reading that speaks for the whole: how the chain is made is the host's business.
fn figures(answer: &Answer) -> types::Figures {
    let Reading { limit, remaining, reset, used, .. } = answer.reading();
    let readings = vec![types::Reading { limit, remaining, reset, used: Some(used) }];
    types::Figures {
        readings,
        decisive: 0,
        waited: answer.waited,
        lag: answer.lag,
        would_deny: answer.would_deny(),
    }
}

fn counts(statistics: Statistics) -> types::Counts {
    let Statistics { available, queued, succeeded, failed, waiting, running, keys, evicted, .. } = statistics;
    types::Counts { available, queued, succeeded, failed, waiting, running, keys, evicted }
}

fn error(error: Error) -> types::Error {
    let kind = same_cases!(error.kind(), ErrorKind => types::ErrorKind, InvalidOption OutOfMemory Closed, _ => InvalidRequest);
    types::Error { kind, message: error.message().into(), need: None, zones: Vec::new(), path: None }
}

//! What both Rust hosts must do. `paceline-wasmtime` compiles this folder too, with its own `host`.

mod defaults;
mod definitions;
mod listeners;
mod own;
mod partitions;
mod plans;
mod stress;

use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use paceline::clock::ManualClock;
use paceline::{Options, Plan};

use crate::host::{Limiter, Runtime};
use crate::runtime_on;

pub const SECOND: Duration = Duration::from_secs(1);

/// Reads options written as `limit=3 per=1s`.
pub fn options(text: &str) -> Options {
    let pairs = text.split_whitespace().map(|pair| pair.split_once('=').unwrap());
    pairs.fold(Options::new(), |options, (name, value)| options.with(name, value))
}

pub fn plan(text: &str) -> Plan {
    Plan::new(&options(text)).unwrap()
}

pub fn build(runtime: &Runtime, kind: &str, text: &str) -> Limiter {
    runtime.create(kind.parse().unwrap(), options(text)).unwrap()
}

pub fn chain<const N: usize>(members: [&Limiter; N]) -> Limiter {
    Limiter::chain(members, Options::new()).unwrap()
}

pub fn manual() -> (ManualClock, Runtime) {
    let clock = ManualClock::new();
    (clock.clone(), runtime_on(clock))
}

pub fn available(limiter: &Limiter) -> u64 {
    limiter.statistics(()).unwrap().available
}

pub fn passed(limiter: &Limiter, key: &str, attempts: usize) -> usize {
    (0..attempts).filter(|_| limiter.attempt(key).unwrap().is_granted()).count()
}

pub fn poll<F: Future>(future: &mut Pin<Box<F>>) -> Option<F::Output> {
    match future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => Some(output),
        Poll::Pending => None,
    }
}

/// Starts a call that has to wait.
pub fn waiting<F: Future + Send>(future: F) -> Pin<Box<F>> {
    let mut future = Box::pin(future);
    assert!(poll(&mut future).is_none(), "it did not wait");
    future
}

/// Panics without the hook's message.
pub fn panic_quietly() -> ! {
    std::panic::resume_unwind(Box::new("on purpose"))
}

//! A guest that makes the calls that its host tells it to, for the tests and the benchmark of lending.

#![cfg(target_family = "wasm")]

use std::cell::RefCell;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use paceline::limiter::contract::{Answer, Lease};
use paceline::limiter::types::{Cost, Error, Key};
use paceline::puppet::script::{Calls, Command, Ending, Outcome, next, report, work};

wit_bindgen::generate!({ path: ["../../../wit", "puppet.wit"], world: "paceline:puppet/puppet", generate_all });
export!(Puppet);

struct Puppet;

impl Guest for Puppet {
    async fn run(quota: Limiter) {
        let leases = RefCell::new(Vec::new());
        let acquire = async |calls: Calls| take(quota.acquire(calls.request.clone()).await, &calls, &leases);
        let mut waits = VecDeque::<std::pin::Pin<Box<dyn Future<Output = ()>>>>::new();
        loop {
            let mut command = pin!(next());
            let command = poll_fn(|context| {
                let command = command.as_mut().poll(context);
                if command.is_pending() {
                    waits.retain_mut(|wait| wait.as_mut().poll(context).is_pending());
                }
                command
            });
            match command.await {
                Command::Attempt(calls) => {
                    (0..calls.times).for_each(|_| take(quota.attempt(&calls.request), &calls, &leases));
                }
                Command::Acquire(calls) => {
                    for _ in 0..calls.times {
                        let mut wait = Box::pin(acquire(calls.clone()));
                        if poll_fn(|context| Poll::Ready(wait.as_mut().poll(context).is_pending())).await {
                            waits.push_back(wait);
                        }
                    }
                }
                Command::Cancel(count) => drop(waits.drain(..waits.len().min(count as usize))),
                Command::End(Ending::Drop) => drop(leases.take()),
                Command::End(Ending::Release) => leases.borrow().iter().for_each(Lease::release),
                Command::End(Ending::Success) => leases.borrow().iter().for_each(Lease::success),
                Command::End(Ending::Failure) => leases.borrow().iter().for_each(Lease::failure),
                Command::Redeem(permits) => {
                    leases.take().into_iter().for_each(|lease| redeem(lease, permits))
                }
                Command::Statistics(times) => {
                    (1..times).for_each(|_| drop(quota.statistics(&Key::None)));
                    report(&quota.statistics(&Key::None).map_or_else(Outcome::Failed, Outcome::Counted));
                }
            }
        }
    }
}

fn take(answer: Result<Answer, Error>, calls: &Calls, leases: &RefCell<Vec<Lease>>) {
    match answer {
        Ok(Answer::Granted(lease)) => {
            report(&Outcome::Granted(lease.figures()));
            match calls.request.cost {
                Cost::Permits(permits) if calls.redeems => redeem(lease, permits),
                _ => leases.borrow_mut().push(lease),
            }
        }
        Ok(Answer::Refused(refusal)) => report(&Outcome::Refused(refusal)),
        Err(error) => report(&Outcome::Failed(error)),
    }
}

fn redeem(lease: Lease, permits: u64) {
    if let Err(message) = work(lease, permits) {
        report(&Outcome::Rejected(message));
    }
}

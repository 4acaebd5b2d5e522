//! The Limiter.

use std::cell::RefCell;

use paceline::{Acquired, Engine, LimiterId, MemberKind, Mode};

use crate::Component;
use crate::lease::Lease;
use crate::shared::calls;
use crate::shared::instance::{engine, engine_now};
use crate::shared::values::{Result, error};
use crate::supplies::Supplies;
use crate::ticket::Ticket;
use crate::waiting::serving;
use crate::wit::contract::{self as wit, Answer, Counts, Key, Request};
use crate::wit::own_members::GuestTicket;
use crate::wit::types::ErrorKind;

impl wit::Guest for Component {
    type Limiter = Limiter;
    type Lease = Lease;
}

pub struct Limiter {
    pub id: LimiterId,
    is_all_built_in: bool,
    pub supplies: RefCell<Supplies>,
}

impl Limiter {
    pub fn export(id: LimiterId) -> Result<wit::Limiter> {
        let members = engine(|engine| engine.members(id))?;
        let is_all_built_in = members.iter().all(|member| member.kind == MemberKind::BuiltIn);
        Ok(wit::Limiter::new(Self { id, is_all_built_in, supplies: RefCell::default() }))
    }

    /// Makes a call with the partitions that were supplied for it, and serves whoever it concerns.
    pub fn call<T>(&self, call: impl FnOnce(LimiterId) -> Result<T>) -> Result<T> {
        let mut supplies = self.supplies.borrow_mut();
        let result = serving(|| {
            let result = supplies.offer().and_then(|()| call(self.id));
            engine(Engine::clear_supplies);
            result
        });
        supplies.end_call(result.as_ref().err());
        result
    }

    /// Starts a request that nobody will take steps for.
    fn ask(&self, request: &Request, mode: Mode) -> Result<Acquired> {
        self.call(|id| {
            if !self.is_all_built_in && !calls::list_own(id, &request.key)?.is_empty() {
                let message = "the limiter has an own member, so ask it with own-members.begin";
                return Err(error(ErrorKind::InvalidRequest, message));
            }
            request.lend(|request| engine_now(|engine, now| engine.request(id, request, mode, now)))
        })
    }
}

impl wit::GuestLimiter for Limiter {
    async fn acquire(&self, request: Request) -> Result<Answer> {
        let ticket = Ticket::new(self.ask(&request, Mode::Acquire)?);
        loop {
            if let Some(answer) = ticket.collect() {
                return Ok(answer);
            }
            ticket.changed().await;
        }
    }

    fn attempt(&self, request: Request) -> Result<Answer> {
        let answer = Ticket::new(self.ask(&request, Mode::Attempt)?).collect();
        Ok(answer.expect("only an own member makes an attempt wait"))
    }

    fn statistics(&self, key: Key) -> Result<Counts> {
        self.call(|id| calls::statistics(id, &key))
    }

    fn replenish(&self) -> Result<bool> {
        self.call(calls::replenish)
    }
}

impl Drop for Limiter {
    fn drop(&mut self) {
        serving(|| calls::close(self.id));
    }
}

//! Building limiters: the interfaces `policies`, `partitions` and `own-members`.

use paceline::{Engine, LimiterId, Options, Value};

use crate::Component;
use crate::limiter::Limiter;
use crate::shared::calls;
use crate::shared::instance::{engine, engine_now};
use crate::shared::options::{of_policy, of_settings};
use crate::shared::values::{Result, error};
use crate::ticket::Ticket;
use crate::wit::contract::{self, LimiterBorrow};
use crate::wit::own_members::{self, Mode};
use crate::wit::partitions;
use crate::wit::policies::{self, Policy, Setting};
use crate::wit::types::{ErrorKind, Key, Need, Request};

impl policies::Guest for Component {
    fn create(policy: Policy, settings: Vec<Setting>) -> Result<contract::Limiter> {
        let (recipe, options) = of_policy(policy, settings)?;
        refuse_functions(&options)?;
        Limiter::export(calls::create(recipe, options)?)
    }

    fn chain(members: Vec<LimiterBorrow>, settings: Vec<Setting>) -> Result<contract::Limiter> {
        Limiter::export(calls::chain(members.iter().map(|member| member.get::<Limiter>().id), settings)?)
    }

    fn from_definition(json: String) -> Result<contract::Limiter> {
        Limiter::export(engine(|engine| engine.from_definition(&json))?)
    }

    fn member(limiter: LimiterBorrow, name: String) -> Result<Option<contract::Limiter>> {
        engine(|engine| engine.member(limiter.get::<Limiter>().id, &name))?.map(Limiter::export).transpose()
    }
}

impl partitions::Guest for Component {
    fn partitioned(settings: Vec<Setting>) -> Result<(contract::Limiter, u64)> {
        with_member_id(Engine::partitioned, settings)
    }

    fn supply(asked: LimiterBorrow, need: Need, partition: contract::Limiter) -> Result<()> {
        let asked = asked.get::<Limiter>();
        asked.supplies.borrow_mut().add(asked.id, need, partition)
    }
}

impl own_members::Guest for Component {
    type Ticket = Ticket;

    fn stand_in(settings: Vec<Setting>) -> Result<(contract::Limiter, u64)> {
        with_member_id(Engine::outside, settings)
    }

    fn list_own(limiter: LimiterBorrow, key: Key) -> Result<Vec<u64>> {
        limiter.get::<Limiter>().call(|id| calls::list_own(id, &key))
    }

    fn begin(limiter: LimiterBorrow, request: Request, mode: Mode) -> Result<own_members::Ticket> {
        let mode = if mode == Mode::Attempt { paceline::Mode::Attempt } else { paceline::Mode::Acquire };
        let ask =
            |id| request.lend(|request| engine_now(|engine, now| engine.request(id, request, mode, now)));
        Ok(own_members::Ticket::new(Ticket::new(limiter.get::<Limiter>().call(ask)?)))
    }
}

fn with_member_id(
    build: fn(&mut Engine, Options) -> paceline::Result<LimiterId>,
    settings: Vec<Setting>,
) -> Result<(contract::Limiter, u64)> {
    let options = of_settings(settings)?;
    refuse_functions(&options)?;
    let id = engine(|engine| build(engine, options))?;
    Ok((Limiter::export(id)?, engine(|engine| engine.members(id))?[0].id.to_bits()))
}

/// These options promise a function that only a host can supply.
fn refuse_functions(options: &Options) -> Result<()> {
    let is_named = |name: &str| Options::new().with(name, true).get("custom").is_some();
    let option = match options.get("strategy") {
        Some(Value::Text(name) | Value::Number(name) | Value::Unitless(name)) if is_named(name) => {
            "a custom \"strategy\""
        }
        _ if options.get("byFunction").is_some() => "\"byFunction\"",
        _ => return Ok(()),
    };
    Err(error(ErrorKind::InvalidOption, format!("{option} needs a host that calls a function of yours")))
}

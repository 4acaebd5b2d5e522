//! Builds a scenario's definitions, with the factories and own limiters that it describes.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use paceline::{Key, Request, Result, Statistics};
use serde_json::Value;

use super::super::{Lease, LeaseFuture, Limiter, OwnLimiter, Partitioned, Runtime, into_owned};
use crate::input::{self, list, text};

#[derive(Clone)]
pub struct Builder {
    pub runtime: Runtime,
    pub built: Arc<Mutex<Built>>,
}

#[derive(Default)]
pub struct Built {
    pub limiters: HashMap<String, Limiter>,
    pub tables: HashMap<String, Arc<Partitioned>>,
    /// What factories and own limiters have done.
    pub log: Vec<String>,
    /// Dropping a limiter closes it, which reads the clock.
    kept: Vec<Limiter>,
}

impl Builder {
    pub fn built(&self) -> MutexGuard<'_, Built> {
        self.built.lock().unwrap()
    }

    pub fn build(&self, definition: &Value) -> Result<Limiter> {
        if let Some(id) = definition.as_str() {
            return Ok(self.built().limiters[id].clone());
        }
        let (id, options) = (text(&definition["id"]), input::options(&definition["options"]));
        let members: Vec<_> =
            list(&definition["members"]).iter().map(|member| self.build(member)).collect::<Result<_>>()?;
        let limiter = match text(&definition["policy"]) {
            "" => self.runtime.from_definition(&input::json(&definition["definition"]))?,
            "chain" => self.runtime.chain(&members, options)?,
            "partitioned" => self.partitioned(definition),
            "own" => self.runtime.own(Own {
                inner: members[0].clone(),
                definition: definition.clone(),
                builder: self.clone(),
            }),
            policy => self.runtime.create(policy.parse()?, options)?,
        };
        self.built().kept.push(limiter.clone());
        self.built().limiters.insert(id.into(), limiter.clone());
        Ok(limiter)
    }

    fn partitioned(&self, definition: &Value) -> Limiter {
        let (builder, own_copy) = (self.clone(), definition.clone());
        let mut table = Partitioned::new(move |key| {
            builder.built().log.push(format!("built {key}"));
            builder.build(own_copy["partitions"].get(key).unwrap_or(&own_copy["create"]))
        });
        for (name, value) in input::options(&definition["options"]).iter() {
            table = match (name, value) {
                ("by", paceline::Value::Text(by)) => table.by(by),
                ("keys.max", paceline::Value::Number(max)) => table.max(max.parse().unwrap()),
                ("keys.whenFull", paceline::Value::Text(rule)) if rule == "deny" => table.denying_when_full(),
                unknown => panic!("unknown option {unknown:?}"),
            };
        }
        let table = Arc::new(table);
        self.built().tables.insert(text(&definition["id"]).into(), table.clone());
        self.runtime.own(table)
    }
}

struct Own {
    inner: Limiter,
    definition: Value,
    builder: Builder,
}

impl Own {
    fn key<'a>(&self, key: Key<'a>) -> Key<'a> {
        if self.definition["keyed"] == true { key } else { Key::None }
    }

    fn ask<'a>(&self, request: &Request<'a>) -> Request<'a> {
        self.builder.built().log.push(format!("{} asked", text(&self.definition["id"])));
        assert_eq!(request.plan, None, "an own limiter was given the plan");
        let mut forwarded = Request::new();
        (forwarded.cost, forwarded.key) = (request.cost, self.key(request.key));
        forwarded
    }

    fn answer(&self, lease: Lease) -> Lease {
        if let Some(reason) = lease.reason() {
            return Lease::refused(reason, lease.retry_after());
        }
        let builder = self.builder.clone();
        let released = format!("{} released", text(&self.definition["id"]));
        Lease::granted(move || {
            builder.built().log.push(released);
            lease.release();
        })
    }
}

impl OwnLimiter for Own {
    fn attempt(&self, request: &Request) -> Result<Lease> {
        Ok(self.answer(into_owned(self.inner.attempt(self.ask(request))?)))
    }

    fn acquire<'a>(&'a self, request: &'a Request<'a>) -> LeaseFuture<'a> {
        Box::pin(async { Ok(self.answer(into_owned(self.inner.acquire(self.ask(request)).await?))) })
    }

    fn statistics(&self, key: Key) -> Result<Statistics> {
        if self.definition["silent"] != true {
            return self.inner.statistics(self.key(key));
        }
        let mut unlimited = Statistics::default();
        unlimited.available = u64::MAX;
        Ok(unlimited)
    }

    fn replenish(&self) -> Result<bool> {
        self.inner.replenish()
    }
}

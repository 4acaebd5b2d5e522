//! A limiter as JSON: building one, describing one, and changing one to match.

mod carrying;
mod describing;
mod matching;
mod nesting;
mod partitions;
mod updating;

use alloc::{string::String, vec::Vec};

pub(super) use matching::{Match, Matches};
pub(super) use nesting::Nested;

use super::building::{MAX_LIMITS, too_many_limits};
use super::{Engine, LimiterId};
use crate::definition::json::{Node, Shape};
use crate::error::{Result, error};
use crate::options::Options;
use crate::store::SharedDefinition;
use crate::units::Nanos;

impl Engine {
    /// Builds a limiter from JSON: `{ "policy": "token-bucket", …options }` or `{ "chain": [ … ], …options }`.
    /// It needs the feature `json`.
    ///
    /// A duration always has its unit. An error starts with the path at fault, and leaves nothing built. The
    /// text may have 256 KiB, and nest objects and lists 32 deep.
    ///
    /// ```
    /// let mut engine = paceline::Engine::new();
    /// let json = r#"{ "chain": [
    ///     { "policy": "token-bucket", "limit": 10, "per": "1s", "queue": { "limit": 100 } },
    ///     { "policy": "concurrency", "limt": 2 }
    /// ] }"#;
    /// assert_eq!(engine.from_definition(json).unwrap_err().option(), Some("chain[1].limt"));
    /// assert!(engine.from_definition(&json.replace("limt", "limit")).is_ok());
    /// ```
    pub fn from_definition(&mut self, json: &str) -> Result<LimiterId> {
        self.build_definition(json, None)
    }

    /// The JSON from which [`from_definition`](Self::from_definition) builds this limiter as it now is, without its
    /// usage or its store. It is the same text however the options were spelt.
    ///
    /// Partitions, outside members and custom strategies are a user's code, and so are an error.
    ///
    /// ```
    /// use paceline::{Engine, Kind, Options};
    ///
    /// let mut engine = Engine::new();
    /// let limiter = engine.create(Kind::TokenBucket, Options::new().with("PER", 60_000).with("limit", "5"))?;
    /// assert_eq!(engine.definition(limiter)?, r#"{"policy":"token-bucket","limit":5,"per":"1m"}"#);
    /// # Ok::<(), paceline::Error>(())
    /// ```
    pub fn definition(&self, limiter: LimiterId) -> Result<String> {
        let chain = self.chain_of(limiter)?;
        self.check_is_data(chain)?;
        self.write_definition(chain)
    }

    /// Applies a whole definition, or nothing. Members that it still has keep their usage, overrides and leases.
    /// Waiters keep their places, and must pass the new members too.
    ///
    /// The limiter keeps its id, and a shared one its [`store_member`](Self::store_member). Its name and
    /// [`members`](Self::members) may change, so a host reads again what it has cached of them, and only then polls:
    /// a waiter's answer has a reading for each new member. Chains that were built from the limiter keep their members.
    pub fn update(&mut self, limiter: LimiterId, json: &str, now: Nanos) -> Result<()> {
        let now = self.held_time(self.chain_of(limiter)?, now);
        let draft = self.draft(limiter, json)?;
        let applied = self.prepare_update(limiter, draft, now).map(|update| self.apply_update(update, now));
        self.close(draft, now);
        applied
    }

    /// A shared limiter's definition for its store, as it would be after [`update`](Self::update) with this JSON.
    /// A host has its store check that first.
    #[doc(hidden)]
    pub fn shared_definition_from(&mut self, limiter: LimiterId, json: &str) -> Result<SharedDefinition> {
        let draft = self.draft(limiter, json)?;
        let definition = self.shared_definition(draft, &Options::new());
        self.close(draft, 0);
        definition
    }

    /// Builds what a limiter is to become, shared if that is.
    fn draft(&mut self, limiter: LimiterId, json: &str) -> Result<LimiterId> {
        let (chain, link) = (self.chain_of(limiter)?, self.own_link(limiter)?);
        self.check_is_data(chain)?;
        let obstacle = match () {
            () if chain.is_stored_member => "is one member of a shared limiter; update the whole of that",
            () if chain.has_links && link.is_none() => "has a shared member; update that one by itself",
            () => "",
        };
        if !obstacle.is_empty() {
            return Err(error!(InvalidRequest, "the limiter cannot be updated, as it {obstacle}"));
        }
        let local = self.build_definition(json, link)?;
        let Some(link) = link else { return Ok(local) };
        let shared = self.distributed_like(local, link);
        self.close(local, 0);
        shared
    }

    /// With a link, each member must be one that it can share.
    fn build_definition(&mut self, json: &str, link: Option<u32>) -> Result<LimiterId> {
        let node = Node::parse(json)?;
        if node.size() > MAX_LIMITS + 1 {
            return Err(too_many_limits());
        }
        self.build_node(&node, link)
    }

    fn build_node(&mut self, node: &Node, link: Option<u32>) -> Result<LimiterId> {
        let mut members = Vec::new();
        let built = match &node.shape {
            Shape::Limit(kind) => self.create(*kind, node.options.clone()).map_err(|it| node.locate(&it)),
            Shape::Preset(preset) => preset.build(self, &node.options).map_err(|it| node.locate(&it)),
            Shape::Chain(nodes) => nodes
                .iter()
                .try_for_each(|member| self.build_node(member, link).map(|member| members.push(member)))
                .and_then(|()| self.chain(&members, node.options.clone()).map_err(|it| node.locate(&it))),
        };
        members.into_iter().for_each(|member| self.close(member, 0));
        let built = built?;
        let (Some(link), []) = (link, node.members()) else { return Ok(built) };
        let shared = self.distributed_like(built, link);
        self.close(*shared.as_ref().unwrap_or(&built), 0);
        shared.map(|_| built).map_err(|error| node.refuse(&error))
    }
}

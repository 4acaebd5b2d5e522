//! A limiter as JSON: building one, describing one, and changing one to match.

mod describing;

use alloc::{string::String, vec::Vec};

use super::building::MAX_LIMITS;
use super::{Engine, LimiterId};
use crate::definition::json::{Node, Shape};
use crate::error::{Result, error};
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
        let node = Node::parse(json)?;
        if node.size() > MAX_LIMITS + 1 {
            return Err(error!(
                InvalidOption,
                "the chain is too large: the most is {MAX_LIMITS} members and nested chains"
            ));
        }
        self.build_node(&node)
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
    pub fn update(&mut self, limiter: LimiterId, json: &str, _now: Nanos) -> Result<()> {
        self.chain_of(limiter)?;
        Node::parse(json)?;
        Err(error!(InvalidRequest, "update is not available yet"))
    }

    /// A shared limiter's definition for its store, as it would be after [`update`](Self::update) with this JSON.
    /// A host has its store check that first.
    #[doc(hidden)]
    pub fn shared_definition_from(&mut self, limiter: LimiterId, json: &str) -> Result<SharedDefinition> {
        self.update(limiter, json, 0)?;
        self.shared_definition(limiter, &Default::default())
    }

    fn build_node(&mut self, node: &Node) -> Result<LimiterId> {
        let nodes = match &node.shape {
            Shape::Limit(kind) => {
                return self.create(*kind, node.options.clone()).map_err(|it| node.locate(&it));
            }
            Shape::Preset(preset) => return preset.build(self, &node.options).map_err(|it| node.locate(&it)),
            Shape::Chain(nodes) => nodes,
        };
        let mut members = Vec::new();
        let built = nodes
            .iter()
            .try_for_each(|member| self.build_node(member).map(|member| members.push(member)))
            .and_then(|()| self.chain(&members, node.options.clone()).map_err(|it| node.locate(&it)));
        members.into_iter().for_each(|member| self.close(member, 0));
        built
    }
}

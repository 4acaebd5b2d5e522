//! Building a limiter from its definition.

use alloc::vec::Vec;

use super::{Engine, LimiterId};
use crate::definition::json::{Node, Shape};
use crate::error::Result;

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
        self.build_node(&Node::parse(json)?)
    }

    fn build_node(&mut self, node: &Node) -> Result<LimiterId> {
        let nodes = match &node.shape {
            Shape::Limit(kind) => {
                return self.create(*kind, node.options.clone()).map_err(|it| node.locate(&it));
            }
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

//! Writing a limiter as JSON.

use alloc::{string::String, vec::Vec};

use super::Nested;
use crate::answer::Reason;
use crate::definition::Role;
use crate::definition::json::{MAX_BYTES, MAX_DEPTH, Node, Shape};
use crate::engine::{Chain, Engine};
use crate::error::{Result, error};
use crate::limit::Limit;
use crate::options::Value;
use crate::store::ToJson;

impl Engine {
    /// Refuses a limiter of which some part is a user's code.
    pub(super) fn check_is_data(&self, chain: &Chain) -> Result<()> {
        for limit in chain.members().iter().map(|&member| &self.limits[member]) {
            let part = match limit.definition.role {
                Role::Partitions => {
                    "a partitioned limiter, whose factory is a function; use \"by\" and plans"
                }
                Role::Outside => "a limiter of your own",
                _ if limit.definition.options.has_custom_strategy() => {
                    "a custom strategy, which is a function"
                }
                _ => continue,
            };
            return Err(error!(InvalidRequest, "a definition is JSON, and cannot hold {part}"));
        }
        Ok(())
    }

    pub(super) fn write_definition(&self, chain: &Chain) -> Result<String> {
        let mut json = String::new();
        if write_node(&mut json, &self.node_of(chain)) > MAX_DEPTH || json.len() > MAX_BYTES {
            return Err(error!(
                InvalidRequest,
                "the limiter is too large for a definition, which may have {MAX_BYTES} bytes and nest {MAX_DEPTH} deep"
            ));
        }
        Ok(json)
    }

    fn node_of(&self, chain: &Chain) -> Node {
        let member = |(at, &limit): (usize, &u32)| (at, member_node(&self.limits[limit]));
        // Each with the place of its first member. A chain gathers those in its range.
        let mut nodes: Vec<_> = chain.members().iter().enumerate().map(member).collect();
        for Nested { home, members, bucket_units } in self.chains_in(chain) {
            let [from, to] =
                [members.start, members.end].map(|place| nodes.partition_point(|it| it.0 < place));
            let inner = nodes.drain(from..to).map(|(_, node)| node).collect();
            let node = Node::chain(inner, self.limits[home].definition.canonical_options());
            nodes.insert(from, (members.start, node.as_buckets(&bucket_units).unwrap_or(node)));
        }
        nodes.remove(0).1
    }
}

fn member_node(limit: &Limit) -> Node {
    let Role::Member(kind) = limit.definition.role else { unreachable!("a built-in member") };
    let mut options = limit.definition.canonical_options();
    // The verb "configure" has left a stopped pacer so.
    if let Some(spec) = options.get("spec").and_then(Value::text).and_then(|it| it.strip_suffix("configure"))
        && limit.profile.refusal == Reason::Paused
    {
        options.set("spec", [spec, "stop"].concat().into());
    }
    Node::new(Shape::Limit(kind), options)
}

/// Returns how deep its objects and lists nest.
fn write_node(out: &mut String, node: &Node) -> usize {
    let text = |out: &mut String, name: &str, text: &str| {
        write_name(out, name);
        text.write_json(out);
    };
    out.push('{');
    match node.shape {
        Shape::Limit(kind) => text(out, "policy", kind.as_str()),
        Shape::Preset(preset) => {
            text(out, "policy", "preset");
            text(out, "provider", preset.provider);
        }
        Shape::Chain(_) => {}
    }
    let mut depth = 0;
    let options: Vec<_> =
        node.options.iter().map(|(name, value)| (name.split_once('.'), name, value)).collect();
    // The options of one object, such as `queue`, are read together.
    for group in options.chunk_by(|a, b| a.0.zip(b.0).is_some_and(|(a, b)| a.0 == b.0)) {
        let (Some((object, _)), ..) = group[0] else {
            write_option(out, group[0].1, group[0].2);
            continue;
        };
        write_name(out, object);
        out.push('{');
        group.iter().for_each(|(_, name, value)| write_option(out, &name[object.len() + 1..], value));
        out.push('}');
        depth = 1;
    }
    if let Shape::Chain(members) = &node.shape {
        write_name(out, "chain");
        for (at, member) in members.iter().enumerate() {
            out.push(if at == 0 { '[' } else { ',' });
            depth = depth.max(write_node(out, member) + 1);
        }
        out.push(']');
    }
    out.push('}');
    depth + 1
}

fn write_name(out: &mut String, name: &str) {
    if !out.ends_with('{') {
        out.push(',');
    }
    name.write_json(out);
    out.push(':');
}

fn write_option(out: &mut String, name: &str, value: &Value) {
    write_name(out, name);
    match value {
        Value::Text(text) => text.write_json(out),
        Value::Flag(flag) => flag.write_json(out),
        number => out.push_str(number.text().unwrap_or_default()),
    }
}

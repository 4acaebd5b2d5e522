//! GitHub's separate quotas, which `x-ratelimit-resource` names.

use alloc::{string::String, vec::Vec};

use super::Quota;
use crate::engine::{Engine, LimiterId};
use crate::http::fields::{after_text, has_text};
use crate::parse::same_name;

/// The quotas that can be told from a call's path.
pub(super) const PATH_RESOURCES: [&str; 5] = ["search", "code_search", "graphql", "scim", "audit_log"];
/// The quota of every path that has no other.
pub(super) const CORE: &str = "core";

impl Quota {
    /// Other servers use the field too, with names such as `api`.
    pub(super) fn is_githubs(&self) -> bool {
        self.resource.as_deref().is_some_and(|name| name == CORE || is_separate(name))
    }

    /// Its name, if it is one of GitHub's other than `core`.
    pub(super) fn separate_resource(&self) -> Option<&str> {
        self.resource.as_deref().filter(|name| is_separate(name))
    }
}

/// All of GitHub's rarer names, such as `dependency_sbom`, have an underscore.
fn is_separate(name: &str) -> bool {
    PATH_RESOURCES.contains(&name) || has_text(name, "_")
}

/// The quota that GitHub charges a path to. Rarer ones than these are taken for `core`.
pub(super) fn resource_of_path(path: &str) -> &'static str {
    // GitHub Enterprise Server's prefixes.
    let path = path.strip_prefix("/api/v3").or(path.strip_prefix("/api")).unwrap_or(path);
    match path.strip_prefix("/search/") {
        Some("code") => "code_search",
        Some(_) => "search",
        None if path == "/graphql" => "graphql",
        None if path.starts_with("/scim/") => "scim",
        None if after_text(path, "/audit-log") == Some("") => "audit_log",
        None => CORE,
    }
}

/// If a limiter's members stand for GitHub's quotas, the cost of a call to this path. It charges the member that has
/// the path's quota as its unit or name, and not those of the others. Unless the server is known to be GitHub, `core`
/// must be among them.
#[doc(hidden)]
pub fn resource_cost(
    engine: &Engine,
    limiter: LimiterId,
    is_github: bool,
    path: &str,
) -> Option<Vec<(String, u64)>> {
    let quota_of = |label: &str| PATH_RESOURCES.into_iter().chain([CORE]).find(|it| same_name(label, it));
    let (mut units, mut names) = (Vec::new(), Vec::new());
    for &member in engine.chain_of(limiter).ok()?.members() {
        let definition = &engine.limits[member].definition;
        match &definition.unit {
            Some(unit) if !same_name(unit, "requests") => units.push(quota_of(unit)?),
            _ => names.extend(definition.name.as_deref().and_then(quota_of)),
        }
    }
    let has = |quota| units.contains(&quota) || names.contains(&quota);
    // Any limiter may have a member that is named `core`, so that alone shows nothing.
    let is_certain = is_github || units.contains(&CORE);
    let is_likely = has(CORE) && PATH_RESOURCES.into_iter().any(has);
    if !(is_certain || is_likely) || units.len() + names.len() == 0 {
        return None;
    }
    // On a guess, no call goes uncharged.
    let own = Some(resource_of_path(path)).filter(|&own| is_certain || has(own)).unwrap_or(CORE);
    let charged = units.contains(&own).then(|| (own.into(), 1));
    Some(names.iter().filter(|&&name| name != own).map(|&name| (name.into(), 0)).chain(charged).collect())
}

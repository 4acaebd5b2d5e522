//! Making a shared limiter from a definition, changing its numbers, and freeing it.

use alloc::{format, string::String, sync::Arc, vec, vec::Vec};

use super::{Link, Shard};
use crate::collections::Lines;
use crate::definition::{Definition, OnError, Role, Sharing};
use crate::engine::{Engine, LimiterId, MemberId};
use crate::error::{Quoted, Result, error};
use crate::keys::KeyCap;
use crate::limit::{Limit, Reconfiguration};
use crate::options::Options;
use crate::plan::Numbers;
use crate::policy::{Profile, Stored, meter};
use crate::store::{Rule, SLOT_LIFETIME, SharedDefinition, SharedLimit, plain_name};
use crate::units::Nanos;

const MAX_SHARDS: u32 = 1024;
/// How many keys' last answers a member keeps. The local copy starts from them, so it needs more.
const KNOWN_KEYS: u32 = 20_000;
const KNOWN_KEYS_WITH_COPY: u32 = 200_000;

#[doc(hidden)]
impl Engine {
    /// Builds a limiter with the definition of `source`, whose usage is in a store of so many `shards`. Its options
    /// are `name`, `timeout`, `onError`, `localShare`, `readableKeys`, `rememberDenials` and `batch`.
    pub fn distributed(&mut self, source: LimiterId, options: &Options, shards: u32) -> Result<LimiterId> {
        self.share_with(source, Sharing::read(options)?, shards)
    }

    pub(super) fn share_with(
        &mut self,
        source: LimiterId,
        options: Sharing,
        store_shards: u32,
    ) -> Result<LimiterId> {
        self.check_memory()?;
        let chain = self.chain_of(source)?;
        if chain.is_routed || chain.has_links {
            return Err(error!(
                InvalidOption,
                "the limiter to share must be a built-in limiter, or a chain of only those"
            ));
        }
        let (member_count, is_lone, units) =
            (chain.member_count, chain.own_from == 0, chain.bucket_units.clone());
        let mut limits = Vec::new();
        for Limit { definition, .. } in chain.limits.iter().map(|&limit| &self.limits[limit]) {
            if definition.role != Role::KeyPauses {
                // A store keeps the members of one key together, so they must agree on what that key is.
                let options = match &definition.by {
                    Some(by) => self.with_key_groups(definition.options.clone(), by, chain.members()),
                    None => definition.options.clone(),
                };
                limits.push(Limit::new(definition.role, options)?);
            }
        }
        if is_lone {
            limits.push(Limit::new(Role::Chain, limits[0].definition.options.of_the_limiter())?);
        }
        let own_name = self.name(source)?;
        let members = limits[..member_count]
            .iter()
            .map(|it| shared_limit(&it.definition, (it.profile, it.meter.numbers())));
        let mut definition =
            SharedDefinition { name: options.name.clone(), limits: members.collect::<Result<_>>()? };
        definition.assign_ids(&own_name.map(plain_name).unwrap_or_default());
        check_batching(&definition, &options)?;
        let copies = super::local_copy::build_copies(&limits, &definition, &options)?;

        let has_copy = options.on_error == OnError::Local;
        for (limit, shared) in limits.iter_mut().zip(&definition.limits) {
            let numbers = limit.meter.numbers().unwrap_or_default();
            limit.has_known_plans = numbers.calendar.is_some();
            limit.meter =
                meter(Stored::new(limit.profile, numbers, shared.rule.expire_after().unwrap_or(0))).into();
            limit.definition.key_cap =
                KeyCap { max: if has_copy { KNOWN_KEYS_WITH_COPY } else { KNOWN_KEYS }, evicts: true };
        }
        let mut insert =
            |limits: Vec<Limit>| limits.into_iter().map(|it| self.limits.insert(it).index).collect();
        let (limits, copies): (Vec<u32>, _) = (insert(limits), insert(copies));
        let shards = if definition.is_split_by_key() { store_shards.clamp(1, MAX_SHARDS) } else { 1 };
        let own_from = limits.len() - 1;
        let link = self.links.insert(Link {
            definition: Arc::new(definition),
            options,
            gate: limits[own_from],
            members: limits[..member_count].to_vec(),
            copies,
            is_lone,
            layout: 0,
            #[cfg(feature = "json")]
            store_shards,
            shards: vec![Shard::default(); shards as usize],
            any_paused_until: 0,
            round_trip: None,
            can_reserve: false,
            contended_until: 0,
            batches: Lines::default(),
        });
        for &limit in limits[..member_count].iter().chain([&limits[own_from]]) {
            self.limits[limit].link = Some(link.index);
        }
        let shared = self.register(limits, member_count, own_from);
        self.chains[shared.0.index].bucket_units = units;
        #[cfg(feature = "json")]
        self.copy_nesting(source, shared);
        Ok(shared)
    }

    /// Another id for a limiter. A host keeps one for the leases that may act after a shared limiter is closed.
    pub fn alias(&mut self, limiter: LimiterId) -> Result<LimiterId> {
        self.check_memory()?;
        let chain = self.chain_of(limiter)?;
        let units = chain.bucket_units.clone();
        let alias = self.register(chain.limits.clone(), chain.member_count, chain.own_from);
        self.chains[alias.0.index].bucket_units = units;
        #[cfg(feature = "json")]
        self.copy_nesting(limiter, alias);
        Ok(alias)
    }

    /// What names a shared limiter in its calls and grants, through whichever chain they are made.
    pub fn store_member(&self, limiter: LimiterId) -> Result<MemberId> {
        Ok(self.member_id(self.links[self.own_link_or_error(limiter)?].gate))
    }

    /// A shared limiter's definition, as it would be after [`reconfigure`](Self::reconfigure) with these changes.
    /// A host has its store check that, at start-up and before each change.
    pub fn shared_definition(&self, limiter: LimiterId, changes: &Options) -> Result<SharedDefinition> {
        self.definition_after(self.own_link_or_error(limiter)?, &self.prepare_changes(limiter, changes)?)
    }

    /// How often a host renews a grant of this member while its work lasts, if it has slots with no stated expiry.
    pub fn renewal_interval(&self, member: MemberId) -> Option<Nanos> {
        let needs_renewing = |&member: &u32| {
            let Limit { profile, definition, .. } = &self.limits[member];
            profile.holds && profile.period.is_none() && definition.options.get("expireAfter").is_none()
        };
        self.links[self.link_of(member)?].members.iter().any(needs_renewing).then_some(SLOT_LIFETIME / 3)
    }
}

impl Engine {
    /// The link of a limiter that is itself shared, and not only chained from one that is.
    pub(crate) fn own_link(&self, limiter: LimiterId) -> Result<Option<u32>> {
        Ok(self.limits[self.chain_of(limiter)?.home()].link)
    }

    pub(super) fn own_link_or_error(&self, limiter: LimiterId) -> Result<u32> {
        self.own_link(limiter)?.ok_or_else(|| error!(InvalidRequest, "the limiter is not a shared one"))
    }

    /// A limiter for one member of a shared one.
    pub(in crate::engine) fn stored_member(&mut self, member: u32, link: u32) -> LimiterId {
        let part = self.register(vec![member, self.links[link].gate], 1, 1);
        self.chains[part.0.index].is_stored_member = true;
        part
    }

    /// The limits that changes to a shared limiter are for, where those are not just its own.
    pub(in crate::engine) fn prepare_shared_changes(
        &self,
        limiter: LimiterId,
        changes: &Options,
    ) -> Result<Option<Vec<(u32, Reconfiguration)>>> {
        let chain = self.chain_of(limiter)?;
        let Some(link) = self.own_link(limiter)?.map(|link| &self.links[link]) else { return Ok(None) };
        if !link.is_lone && !chain.is_stored_member {
            return Ok(None);
        }
        let mut prepared = vec![(chain.limits[0], self.limits[chain.limits[0]].prepare(changes)?)];
        if link.is_lone {
            prepared.push((link.gate, self.limits[link.gate].prepare(&changes.of_the_limiter())?));
        }
        Ok(Some(prepared))
    }

    /// Takes on changes that are about to be made to a link's limits.
    pub(in crate::engine) fn redefine(
        &mut self,
        link: u32,
        prepared: &[(u32, Reconfiguration)],
        now: Nanos,
    ) -> Result<()> {
        let definition = self.definition_after(link, prepared)?;
        self.retune_copies(link, &definition, now)?;
        self.return_batches(link);
        for (at, shared) in definition.limits.iter().enumerate() {
            let member = self.links[link].members[at];
            let (stored, _) = self.limits[member].meter.as_policy::<Stored>(0).expect("a stored limit");
            stored.expire_after = shared.rule.expire_after().unwrap_or(0);
            if *shared != self.links[link].definition.limits[at] {
                self.forget_answers(member, false);
            }
        }
        self.links[link].definition = Arc::new(definition);
        Ok(())
    }

    /// Members keep their ids, by which a store of one's own finds their usage.
    fn definition_after(&self, link: u32, prepared: &[(u32, Reconfiguration)]) -> Result<SharedDefinition> {
        let Link { definition, members, .. } = &self.links[link];
        let mut changed = SharedDefinition::clone(definition);
        for (shared, member) in changed.limits.iter_mut().zip(members) {
            if let Some((_, change)) = prepared.iter().find(|(limit, _)| limit == member) {
                let profile = change.profile().unwrap_or(self.limits[*member].profile);
                let numbers = change.numbers().or_else(|| self.limits[*member].meter.numbers());
                let id = core::mem::take(&mut shared.id);
                *shared = SharedLimit { id, ..shared_limit(&change.definition, (profile, numbers))? };
            }
        }
        Ok(changed)
    }

    /// Frees what a link owns, as its last limiter goes.
    pub(in crate::engine) fn free_link(&mut self, link: u32) {
        self.return_batches(link);
        for copy in self.links.remove(link).into_iter().flat_map(|link| link.copies) {
            self.limits.remove(copy);
        }
    }
}

fn shared_limit(
    definition: &Definition,
    (profile, numbers): (Profile, Option<Numbers>),
) -> Result<SharedLimit> {
    let which = definition.name.as_deref().map(|name| format!(" ({})", Quoted(name))).unwrap_or_default();
    if definition.manual {
        return Err(error!(InvalidOption, "a limit with replenish: \"manual\"{which} cannot be shared"));
    }
    let Some(rule) = Rule::of(profile, &definition.options)? else {
        let rule = profile.rule;
        return Err(error!(
            InvalidOption,
            "only rate and concurrency limits can be shared, and this has the rule \"{rule}\"{which}; keep that one in each process, in a chain with the shared limiter"
        ));
    };
    let plain = |name: Option<&str>| name.map_or_else(String::new, plain_name);
    Ok(SharedLimit {
        name: plain(definition.name.as_deref()),
        unit: plain(definition.unit.as_deref()),
        by: definition.by.clone(),
        keys: (definition.key_cap.max, definition.key_cap.evicts),
        stated_burst: numbers.as_ref().and_then(|numbers| numbers.burst),
        calendar: numbers.and_then(|numbers| numbers.calendar),
        block_for: definition.block_for,
        is_enforced: definition.is_enforced,
        ..SharedLimit::new(rule, profile.limit, profile.period)
    })
}

fn check_batching(definition: &SharedDefinition, options: &Sharing) -> Result<()> {
    let is_unfit =
        |limit: &&SharedLimit| !matches!(limit.rule, Rule::TokenBucket { .. } | Rule::FixedWindow { .. });
    match definition.limits.iter().find(is_unfit).filter(|_| options.batching.is_some()) {
        None => Ok(()),
        Some(limit) => Err(error!(
            InvalidOption,
            "\"batch\" is for buckets and fixed windows, and a member has the rule \"{}\"",
            limit.rule.as_str()
        )
        .naming(&["batch"])),
    }
}

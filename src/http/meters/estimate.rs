//! From a call's path and body to a request that suits the limiter.

use alloc::{string::String, vec, vec::Vec};

use super::headroom::Headroom;
use super::prompt::Prompt;
use super::scanner::Scanner;
use super::{INPUT_TOKENS, OUTPUT_TOKENS, Provider, ProviderMeter, REQUESTS, TOKENS, UnitCosts, UsageReader};
use crate::definition::Counting;
use crate::engine::{Engine, LimiterId};
use crate::error::{Quoted, Result, error};
use crate::keys::{ABSENT, model_group};
use crate::limit::Limit;
use crate::parse::same_name;
use crate::policy::Profile;
use crate::request::Key;
use crate::units::MAX_COUNT;

/// The key of calls that draw on no model's limits, such as listings, uploads, batches and token counts.
const NO_MODEL: &str = "other";
/// The system prompt that Anthropic adds for tools.
const TOOL_PROMPT: u64 = 350;

/// Reads the body of one request.
pub struct Estimator {
    meter: ProviderMeter,
    /// Whether the endpoint counts tokens.
    is_metered: bool,
    /// Azure's limits are those of the deployment in the path.
    deployment: Option<String>,
    /// Unknown until the body has more than white space.
    is_json: Option<bool>,
    scanner: Scanner,
    prompt: Prompt,
}

/// What to acquire for one call.
pub struct Measured {
    /// The estimate, in those units that the limiter has.
    pub cost: UnitCosts,
    /// The model whose limits the call draws on, if the limiter reads that.
    pub key: Option<String>,
    /// Whether the key goes by the name `model`. Otherwise it is the request's one key.
    pub is_key_named: bool,
    meter: ProviderMeter,
    /// The whole of an estimate that `cost` has only a part of.
    in_full: UnitCosts,
    headroom: Vec<Headroom>,
    /// Headroom that waits for the one settlement of input, and of output.
    extra: [u64; 2],
    counts_cache_reads: bool,
    has_server_tools: bool,
}

impl Estimator {
    pub(super) fn new(meter: ProviderMeter, path: &str) -> Self {
        let path = path.split(['?', '#']).next().unwrap_or(path).trim_end_matches('/');
        let endpoints: &[&str] = match meter.provider {
            Provider::OpenAi => &["completions", "responses", "compact", "embeddings", "moderations"],
            Provider::Anthropic => &["messages"],
        };
        Self {
            is_metered: path.rsplit('/').next().is_some_and(|last| endpoints.contains(&last)),
            deployment: path.split('/').skip_while(|&part| part != "deployments").nth(1).map(String::from),
            is_json: None,
            scanner: Scanner::default(),
            prompt: Prompt::new(meter.provider),
            meter,
        }
    }

    /// Takes the next piece of the body. One that is not JSON counts for nothing.
    pub fn feed(&mut self, bytes: &[u8]) {
        self.is_json = self.is_json.or_else(|| Some(*bytes.trim_ascii_start().first()? == b'{'));
        if self.is_json == Some(true) {
            self.scanner.feed(bytes, &mut self.prompt);
        }
    }

    /// The request for this limiter, or for one that is not in an engine.
    pub fn finish(&self, limiter: Option<(&Engine, LimiterId)>) -> Result<Measured> {
        let mut members = Vec::new();
        if let Some((engine, limiter)) = limiter {
            members.extend(engine.chain_of(limiter)?.members().iter().map(|&member| &engine.limits[member]));
        }
        // A partition, or a limiter of the user's own, may have any unit.
        let takes_any_unit = limiter.is_none() || !members.iter().all(|member| member.is_metered());
        let key = self.key();
        if !takes_any_unit {
            self.check_units(&members)?;
        }
        let (mut cost, mut in_full) = (Vec::new(), Vec::new());
        let capacity_of = |unit| capacity(&members, unit, key).or(takes_any_unit.then_some(MAX_COUNT));
        for (unit, estimate) in self.estimates(capacity_of(OUTPUT_TOKENS).unwrap_or(0)) {
            let Some(capacity) = capacity_of(unit) else { continue };
            // Only the provider can tell that a call is too large, so it waits for a full bucket and goes.
            cost.push((unit, estimate.min(capacity.max(1))));
            in_full.extend((estimate > capacity).then_some((unit, estimate)));
        }
        let is_read = |name| members.iter().any(|member| is_key_of(member, name));
        let charges = cost.iter().copied().chain([(REQUESTS, 1)]);
        Ok(Measured {
            headroom: charges.filter_map(|(unit, cost)| headroom(&members, unit, cost, key)).collect(),
            extra: [0; 2],
            cost,
            key: (is_read("model") || is_read("")).then(|| key.into()),
            is_key_named: !is_read(""),
            meter: self.meter.clone(),
            in_full,
            counts_cache_reads: matches!(key, "claude-3-5-haiku" | "claude-3-haiku"),
            has_server_tools: self.prompt.has_server_tools,
        })
    }

    fn key(&self) -> &str {
        let has_own_limits = self.is_metered || self.meter.provider == Provider::OpenAi;
        let model = self.deployment.as_deref().or(self.prompt.model.as_deref());
        model.filter(|_| has_own_limits).map_or(NO_MODEL, model_group)
    }

    fn estimates(&self, output_capacity: u64) -> UnitCosts {
        let Prompt { max_tokens, choices, has_tools, .. } = self.prompt;
        match self.meter.provider {
            _ if !self.is_metered => Vec::new(),
            Provider::OpenAi => {
                let longest = max_tokens.unwrap_or(0).saturating_mul(choices).min(MAX_COUNT);
                vec![(TOKENS, self.prompt.tokens().max(longest))]
            }
            Provider::Anthropic => vec![
                (INPUT_TOKENS, self.prompt.tokens() + if has_tools { TOOL_PROMPT } else { 0 }),
                (
                    OUTPUT_TOKENS,
                    self.meter.replies.guess(output_capacity).min(max_tokens.unwrap_or(MAX_COUNT)),
                ),
            ],
        }
    }

    /// A limiter with only the other provider's units would limit no tokens at all. Nor would a misspelt unit.
    fn check_units(&self, members: &[&Limit]) -> Result<()> {
        let (own, other): (&[&str], &[&str]) = match self.meter.provider {
            Provider::OpenAi => (&[TOKENS], &[INPUT_TOKENS, OUTPUT_TOKENS]),
            Provider::Anthropic => (&[INPUT_TOKENS, OUTPUT_TOKENS], &[TOKENS]),
        };
        let is_there = |unit: &&&str| members.iter().any(|member| has_unit(member, unit));
        match (own.iter().find(is_there), other.iter().find(is_there)) {
            (None, Some(unit)) => Err(error!(
                InvalidOption,
                "the meter counts \"{}\", and the limiter \"{unit}\": use one provider's meter and preset",
                own.join("\" and \"")
            )),
            _ => {
                let is_known =
                    |unit| own.iter().chain(other).chain(&[REQUESTS]).any(|it| same_name(unit, it));
                let unknown =
                    members.iter().find_map(|it| it.definition.unit.as_deref().filter(|&it| !is_known(it)));
                match (own.iter().find(|unit| !is_there(unit)), unknown) {
                    (Some(lacking), Some(unknown)) => Err(error!(
                        InvalidOption,
                        "the meter counts \"{lacking}\", which no member has, and never charges the unit {}: \
                         correct that unit, or add a member for \"{lacking}\"",
                        Quoted(unknown)
                    )),
                    _ => Ok(()),
                }
            }
        }
    }
}

impl Measured {
    /// What to settle as soon as an attempt is granted. Call it with the name and `used` of each of the lease's readings.
    pub fn settlement_on_grant(&mut self, member: &str, used: u64) -> UnitCosts {
        match self.headroom.iter().find(|headroom| headroom.is_due(member, used)) {
            Some(&Headroom { unit: INPUT_TOKENS, extra, .. }) => self.extra[0] = extra,
            Some(&Headroom { unit: OUTPUT_TOKENS, extra, .. }) => self.extra[1] = extra,
            Some(&Headroom { unit, cost, extra, .. }) => return vec![(unit, cost + extra)],
            None => {}
        }
        Vec::new()
    }

    /// What to settle as soon as an attempt has a response with this status.
    pub fn settlement_at(&self, status: u16) -> UnitCosts {
        match (self.meter.provider, is_success(status)) {
            // It keeps what it took on arrival, whatever the reply and even if the call fails.
            (Provider::OpenAi, true) => self.in_full.clone(),
            (Provider::Anthropic, false) => self.cost.iter().map(|&(unit, _)| (unit, 0)).collect(),
            _ => Vec::new(),
        }
    }

    /// The reader of that response's body, if it tells more.
    pub fn reader(&self, status: u16, content_type: &str) -> Option<UsageReader> {
        if self.meter.provider == Provider::OpenAi || !is_success(status) || self.cost.is_empty() {
            return None;
        }
        let media_type = content_type.split(';').next().unwrap_or_default().trim_ascii();
        let units = self.cost.iter().map(|&(unit, _)| unit).collect();
        let is_stream = media_type.eq_ignore_ascii_case("text/event-stream");
        let reader = UsageReader::new(units, self.meter.replies.clone(), is_stream, self.extra);
        Some(reader.counting_cache_reads(self.counts_cache_reads).with_growing_input(self.has_server_tools))
    }
}

fn is_success(status: u16) -> bool {
    (200..300).contains(&status)
}

/// The most of a unit that one request for this model can have, if any member counts it.
fn capacity(members: &[&Limit], unit: &str, model: &str) -> Option<u64> {
    let of_member = |member: &&Limit| match member.definition.is_enforced {
        true => profile_for(member, model).capacity,
        false => MAX_COUNT,
    };
    members.iter().filter(|member| has_unit(member, unit)).map(of_member).min()
}

/// A settlement reaches every member that counts its unit, so there is no headroom where several do.
fn headroom(members: &[&Limit], unit: &'static str, cost: u64, model: &str) -> Option<Headroom> {
    let counts_requests =
        |member: &Limit| member.definition.counting != Counting::Other && member.profile.period.is_some();
    let mut counting = members
        .iter()
        .filter(|member| has_unit(member, unit) || (unit == REQUESTS && counts_requests(member)));
    let member = counting.next().filter(|member| counting.next().is_none() && has_unit(member, unit))?;
    Headroom::new(member, profile_for(member, model), unit, cost)
}

fn profile_for(member: &Limit, model: &str) -> Profile {
    member.profile_of(member.row_to_read(Key::Named(&[("model", model)])).unwrap_or(ABSENT))
}

fn has_unit(member: &Limit, unit: &str) -> bool {
    member.definition.unit.as_deref().is_some_and(|own| same_name(own, unit))
}

/// A partitioned member with no `by` has the empty name.
fn is_key_of(member: &Limit, name: &str) -> bool {
    !member.definition.by_function && member.definition.by.as_deref().is_some_and(|by| same_name(by, name))
}

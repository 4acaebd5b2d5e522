//! The store's limiters, by name.

use std::collections::BTreeSet;

use paceline::native::console::Console;

use super::limiter::{Kind, Limiter};
use super::named;
use super::wording::quoted_list;
use crate::failure::{Exit, Result};

const COUNTER: &str = "counter:";
/// Names can come from requests, so what is kept of them is bounded.
const MAX_NAMES: usize = 10_000;
pub const SHOWN_NAMES: usize = 100;

/// The names in order, without those that only serve a named limiter or a throttled client.
pub fn names(console: &mut dyn Console) -> Result<Vec<String>> {
    let mut names = BTreeSet::new();
    console.names(&mut |name, is_counter| {
        names.insert(if is_counter { format!("{COUNTER}{name}") } else { name });
        if names.len() > MAX_NAMES {
            names.pop_last();
        }
    })?;
    let is_inner = |name: &str| {
        name.rsplit_once(':').is_some_and(|(owner, last)| {
            let is_former = last.split('+').all(|window| window.parse::<u64>().is_ok());
            let is_of_named = owner.contains(':') && names.contains(&format!("{owner}:lists"));
            ((last == "lists" || is_former) && is_of_named) || (last == "origins" && names.contains(owner))
        })
    };
    Ok(names.iter().filter(|name| !is_inner(name)).cloned().collect())
}

/// The limiter with exactly this name.
pub fn open(console: &mut dyn Console, name: &str) -> Result<Option<Limiter>> {
    if let Some(stored) = console.limiter(name)? {
        let named = named::find(console, &stored)?;
        return Ok(Some(named.unwrap_or_else(|| Limiter::of(name.into(), Kind::Limiter, stored))));
    }
    let Some(own) = name.strip_prefix(COUNTER) else { return Ok(None) };
    Ok(console.counter(own)?.map(|stored| Limiter::of(name.into(), Kind::Counter, stored)))
}

/// The same, or else the only one that has the name in another letter case or after `APP:` or `counter:`.
pub fn find(console: &mut dyn Console, name: &str) -> Result<Limiter> {
    if let Some(limiter) = open(console, name)? {
        return Ok(limiter);
    }
    let (known, wanted) = (names(console)?, name.trim().to_lowercase());
    let mut alike = Vec::new();
    for known in &known {
        let is_same = known.to_lowercase() == wanted;
        if is_same || known.to_lowercase().ends_with(&format!(":{wanted}")) {
            alike.extend(open(console, known)?.filter(|it| is_same || it.kind != Kind::Limiter));
        }
    }
    if alike.len() > 1 {
        let names: Vec<_> = alike.iter().map(|limiter| &limiter.name).collect();
        return Err(
            Exit::Usage.because(format!("{name:?} could mean {}; give one of those", quoted_list(&names)))
        );
    } else if let Some(limiter) = alike.pop() {
        return Ok(limiter);
    }
    let has = match known.len() {
        0 => "it has none".into(),
        1..=SHOWN_NAMES => format!("it has {}", quoted_list(&known)),
        _ => format!("it has {} and more", quoted_list(&known[..SHOWN_NAMES])),
    };
    let elsewhere = elsewhere(console)?.map(|hint| format!(". {hint}")).unwrap_or_default();
    Err(Exit::NotFound.because(format!("the store has no limiter named {name:?}; {has}{elsewhere}")))
}

pub fn elsewhere(console: &mut dyn Console) -> Result<Option<String>> {
    let prefixes = console.other_prefixes()?;
    Ok((!prefixes.is_empty())
        .then(|| format!("It has limiters under another --prefix: {}", quoted_list(&prefixes))))
}

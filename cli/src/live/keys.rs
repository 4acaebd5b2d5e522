//! From a key as the application knows it to the key in the store.

use paceline::StoreErrorKind;
use paceline::native::console::Console;
use paceline::store::{StoreKey, plain_name};

use super::limiter::{Kind, Limiter, Member, Selection, distinct};
use super::named::CLIENT;
use super::spelling::{client_key, is_spelt, like_stored_keys, network_key, spellings};
use super::standing::{Standing, read_each};
use super::wording::quoted_list;
use crate::failure::{Exit, Failure, Result};

/// What becomes of a key for which the store has nothing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IfMissing {
    /// It reads as fresh.
    Read,
    Refuse,
    /// The same, where `--new` would help.
    OfferNew,
    Take,
}

/// The members that the `--key` arguments are for, among those that are meant.
pub fn select(
    console: &mut dyn Console,
    limiter: &Limiter,
    arguments: &[String],
    is_exact: bool,
    is_meant: &dyn Fn(&Member) -> bool,
    if_missing: IfMissing,
) -> Result<Selection> {
    let meant = distinct(limiter.members.iter().filter(|it| is_meant(it)).filter_map(|it| it.by.as_deref()));
    let mut chosen: Vec<(&str, StoreKey)> = Vec::new();
    for argument in arguments {
        let (by, text) = split(limiter, argument)?;
        let bys: Vec<&str> = meant.iter().copied().filter(|&it| by.is_none_or(|by| by == it)).collect();
        if bys.is_empty() {
            let problem =
                "no member that is meant counts by that key; one without `by` counts everyone together";
            return Err(Exit::Usage.because(format!("{problem}, and takes --all")));
        }
        let mut found = Vec::new();
        for &by in &bys {
            found.extend(look_up(console, limiter, by, text, is_exact)?.map(|key| (by, key)));
        }
        if found.is_empty() {
            found = unseen_keys(console, limiter, &bys, (text, is_exact), if_missing)?;
        }
        // A named limiter's limits are all about one client, whatever each calls it.
        if found.len() > 1 && limiter.kind != Kind::Named && if_missing != IfMissing::Read {
            let (bys, first) = (Vec::from_iter(found.iter().map(|it| it.0)), found[0].0);
            let bys = quoted_list(&bys);
            return Err(Exit::Usage
                .because(format!("the key could be for {bys}; say which, as in --key {first}=KEY")));
        } else if let Some((by, _)) = found.iter().find(|(by, _)| chosen.iter().any(|it| it.0 == *by)) {
            return Err(Exit::Usage.because(format!("two keys are given for {by:?}; give one at a time")));
        }
        chosen.append(&mut found);
    }
    let key_of =
        |member: &Member| chosen.iter().find(|it| Some(it.0) == member.by.as_deref()).map(|it| it.1.clone());
    Ok(limiter.select(|member| key_of(member).filter(|_| is_meant(member))))
}

/// What comes before a `=` is part of the key, unless it is a `by`.
fn split<'a, 'l>(limiter: &'l Limiter, argument: &'a str) -> Result<(Option<&'l str>, &'a str)> {
    let named = argument.split_once('=').and_then(|(name, key)| {
        Some((limiter.bys().into_iter().find(|by| plain_name(by) == plain_name(name))?, key))
    });
    let (by, text) = named.map_or((None, argument), |(by, key)| (Some(by), key));
    if text.trim().is_empty() { Err(Exit::Usage.because("the key is empty")) } else { Ok((by, text)) }
}

/// The spelling that the store has something for.
fn look_up(
    console: &mut dyn Console,
    limiter: &Limiter,
    by: &str,
    text: &str,
    is_exact: bool,
) -> Result<Option<StoreKey>> {
    let texts = if is_exact && !counts_clients(limiter, by) { vec![text.into()] } else { spellings(text) };
    let keys = texts.iter().map(|it| limiter.parts[0].key(it)).collect::<Result<Vec<_>, _>>()?;
    let select =
        |key: &StoreKey| limiter.select(|member| (member.by.as_deref() == Some(by)).then(|| key.clone()));
    let selections: Vec<_> = keys.iter().map(select).collect();
    let mut found = Vec::new();
    for (key, standings) in keys.into_iter().zip(read_each(console, limiter, &selections, &[])) {
        match standings {
            Ok(standings) if standings.members.iter().any(Standing::is_live) => found.push(key),
            Ok(_) => {}
            // A reset cures that.
            Err(error) if error.kind == StoreErrorKind::Damaged => found.push(key),
            Err(error) => return Err(error.into()),
        }
    }
    if found.len() > 1 && !is_spelt(text) {
        return Err(say_which("the store has this key in more than one spelling"));
    }
    Ok(found.into_iter().next())
}

fn unseen_keys<'l>(
    console: &mut dyn Console,
    limiter: &Limiter,
    bys: &[&'l str],
    (text, is_exact): (&str, bool),
    if_missing: IfMissing,
) -> Result<Vec<(&'l str, StoreKey)>> {
    if let IfMissing::Refuse | IfMissing::OfferNew = if_missing {
        let name = &limiter.name;
        let mut message =
            format!("{name:?} has no usage, pause or override for that key, so nothing was changed");
        if if_missing == IfMissing::OfferNew {
            message += ". If the key is right, add --new";
        }
        return Err(Exit::NotFound.because(message));
    }
    let mut spell = |by: &str| -> Result<String> {
        Ok(if is_spelt(text) && !is_exact {
            text.strip_prefix("ip:").and_then(network_key).unwrap_or(text.into())
        } else if counts_clients(limiter, by) && !is_spelt(text) {
            client_key(text)
        } else if is_exact || if_missing == IfMissing::Read || limiter.kind != Kind::Limiter {
            text.into()
        } else {
            let unknown =
                "nothing was changed: the store does not tell whether this limiter is behind middleware";
            like_stored_keys(console, limiter, text)?.ok_or_else(|| say_which(unknown))?
        })
    };
    bys.iter().map(|&by| Ok((by, limiter.parts[0].key(&spell(by)?)?))).collect()
}

/// Such a limit has no other keys than a user's or an address's.
fn counts_clients(limiter: &Limiter, by: &str) -> bool {
    limiter.kind == Kind::Named && by == CLIENT
}

fn say_which(doubt: &str) -> Failure {
    Exit::Usage.because(format!(
        "{doubt}. For middleware's key, write --key user:ID or --key ip:ADDRESS; for the key as it is written, add --exact"
    ))
}

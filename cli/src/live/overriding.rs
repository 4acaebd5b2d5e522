//! `override`.

use paceline::native::console::as_override;
use paceline::store::{Action, MemberPlan, StoreKey, StoreOverride, plain_name};
use paceline::{Nanos, Options, Plan, Value};

use super::arguments::Target;
use super::changing::{change_each, keys_counted, nothing, print_done};
use super::keys::IfMissing;
use super::limiter::{Limiter, Member, Selection};
use super::session::Session;
use super::standing;
use super::wording::{override_text, quoted_list, span};
use crate::failure::{Exit, Result};
use crate::output::Output;

const NUMBERS: [&str; 5] = ["limit", "per", "burst", "timezone", "startday"];

/// The numbers for the member with this label, or for the only one that is meant.
type Given = (Option<String>, Options);

#[derive(Clone, Copy)]
pub struct OverrideOptions {
    pub duration: Option<Nanos>,
    pub is_new: bool,
    pub replaces: bool,
}

/// The overrides that a key has, each with its member's label.
type Earlier = [(String, StoreOverride)];

pub fn set(
    target: &Target,
    numbers: &[String],
    member: Option<&str>,
    OverrideOptions { duration, is_new, replaces }: OverrideOptions,
    output: Output,
) -> Result<()> {
    let mut session = Session::open(&target.store, &target.name)?;
    session.refuse_counter()?;
    let given = read_numbers(&session.limiter, numbers, member)?;
    let is_meant =
        |member: &Member| given.iter().any(|(label, _)| label.as_ref().is_none_or(|it| *it == member.label));
    let selection = match (target.all, is_new) {
        (true, _) => session.limiter.select(|it| (is_meant(it) && it.by.is_none()).then(StoreKey::default)),
        (_, true) => session.select(target, &is_meant, IfMissing::Take)?,
        (_, false) => session.select(target, &is_meant, IfMissing::OfferNew)?,
    };
    let earlier = if replaces { Vec::new() } else { earlier(&mut session, &selection)? };
    let (plans, kept) = plans(&session.limiter, &selection, &given, &earlier, target.all)?;
    refuse_shortening(&earlier, duration)?;
    session.limiter.control(&mut *session.console, &Action::Override { duration }, &selection, &plans)?;
    let lasts = duration.map_or("until it is cleared".into(), |duration| format!("for {}", span(duration)));
    let mut done = format!("Overridden {lasts}.");
    if !kept.is_empty() {
        done += &format!(" Kept from the earlier override, for as long: {}.", kept.join(", "));
    }
    session.report(&selection, &[], Some(&done), output)
}

fn earlier(
    Session { console, limiter }: &mut Session,
    selection: &Selection,
) -> Result<Vec<(String, StoreOverride)>> {
    let members = standing::read(&mut **console, limiter, selection, &[])?.members;
    Ok(members.into_iter().filter_map(|it| Some((it.member.label.clone(), it.lifted?))).collect())
}

/// A member has one override with one end, so the longer one would not come back.
fn refuse_shortening(earlier: &Earlier, duration: Option<Nanos>) -> Result<()> {
    let outlasts =
        |lifted: &StoreOverride| duration.is_some_and(|new| lifted.left.is_none_or(|left| left > new));
    let Some((label, lifted)) = earlier.iter().find(|(_, lifted)| outlasts(lifted)) else { return Ok(()) };
    Err(Exit::Usage.because(format!(
        "nothing was changed: {label:?} has a longer override, which would not come back after this one: {}. \
         To drop that, add --replace",
        override_text(lifted)
    )))
}

pub fn clear(target: &Target, member: Option<&str>, output: Output) -> Result<()> {
    let mut session = Session::open(&target.store, &target.name)?;
    let (is_meant, action) = (session.meant(member)?, Action::Override { duration: None });
    if target.all {
        return match change_each(&mut session, &action, &is_meant, |it| it.lifted.is_some())? {
            0 => Err(nothing("no key has an override")),
            keys => print_done(
                &session,
                &format!("Cleared the overrides of {}.", keys_counted(keys)),
                Some(keys),
                output,
            ),
        };
    }
    let selection = session.select(target, &is_meant, IfMissing::Refuse)?;
    let Session { console, limiter } = &mut session;
    if standing::read(&mut **console, limiter, &selection, &[])?.members.iter().all(|it| it.lifted.is_none())
    {
        return Err(nothing("the key has no override"));
    }
    limiter.control(&mut **console, &action, &selection, &[])?;
    session.report(&selection, &[], Some("Cleared the override."), output)
}

fn read_numbers(limiter: &Limiter, arguments: &[String], only: Option<&str>) -> Result<Vec<Given>> {
    let only = only.map(|text| limiter.label(text)).transpose()?;
    let is_number = |name: &str| NUMBERS.contains(&&*plain_name(name));
    let mut given: Vec<Given> = Vec::new();
    for argument in arguments {
        let (path, value) =
            argument.split_once('=').map_or((None, &**argument), |(path, value)| (Some(path), value));
        let (label, number) = match path.map(|path| (path, limiter.label(path), path.rsplit_once('.'))) {
            None => (only, "limit"),
            Some((_, Ok(label), _)) => (Some(label), "limit"),
            Some((path, ..)) if is_number(path) => (only, path),
            Some((_, _, Some((member, number)))) => (Some(limiter.label(member)?), number),
            Some((_, Err(unknown), None)) => return Err(unknown),
        };
        if only.is_some() && label != only {
            return Err(
                Exit::Usage.because(format!("{argument:?} is for another member than --member names"))
            );
        }
        let at = given.iter().position(|it| it.0.as_deref() == label).unwrap_or(given.len());
        if at == given.len() {
            given.push((label.map(String::from), Options::new()));
        }
        if given[at].1.get(number).is_some() || !is_number(number) {
            let problem = if is_number(number) {
                "is given twice"
            } else {
                "is not limit, per, burst, timeZone or startDay"
            };
            return Err(Exit::Usage.because(format!("{number:?} {problem}")));
        }
        given[at].1.set(number.trim(), value.into());
    }
    if given.len() > 1 && given.iter().any(|(label, _)| label.is_none()) {
        return Err(
            Exit::Usage.because("name the member of every number, as in MEMBER=LIMIT or MEMBER.per=1h")
        );
    }
    Ok(given)
}

/// Each member's, and the earlier numbers that those keep. Numbers that would reach no member are an error.
fn plans(
    limiter: &Limiter,
    selection: &Selection,
    given: &[Given],
    earlier: &Earlier,
    is_all: bool,
) -> Result<(Vec<Option<MemberPlan>>, Vec<String>)> {
    let selected = limiter.labels(|at, _| selection[at].is_some());
    let (mut plans, mut kept) = (vec![None; limiter.members.len()], Vec::new());
    for (label, options) in given {
        let label = match (label.as_deref(), &selected[..]) {
            (Some(label), _) if selected.contains(&label) => label,
            (None, &[label]) => label,
            (None, [first, ..]) => {
                let labels = quoted_list(&selected);
                return Err(
                    Exit::Usage.because(format!("say which of {labels} is meant, as in '{first}=LIMIT'"))
                );
            }
            _ if is_all => {
                let advice = "give --key, or change the limit for everyone in the service";
                return Err(Exit::Usage
                    .because(format!("a member that counts by key is overridden for one key; {advice}")));
            }
            (label, _) => {
                return Err(nothing(&format!("no key is given that {:?} counts", label.unwrap_or_default())));
            }
        };
        let (mut options, kept_before) = (options.clone(), kept.len());
        for (_, lifted) in earlier.iter().filter(|it| it.0 == label) {
            for (number, value) in lifted.plan.options().iter() {
                if options.get(number).is_none() {
                    options.set(number, value.clone());
                    kept.push(format!("{label}.{number}"));
                }
            }
        }
        let explain = |error: paceline::Error| match &kept[kept_before..] {
            [] => error.into(),
            kept => Exit::Usage.because(format!(
                "{} (the earlier override's {} would stay, unless you add --replace)",
                error.message(),
                kept.join(", ")
            )),
        };
        let with_label = |all: Options, (number, value): (_, &Value)| {
            all.with(&format!("{label}.{number}"), value.clone())
        };
        let plan = Plan::new(&options.iter().fold(Options::new(), with_label)).map_err(explain)?;
        let plan = plan.members().next().map_or(&MemberPlan::NONE, |(_, plan)| plan);
        for (own, member) in
            plans.iter_mut().zip(&limiter.members).filter(|(_, member)| member.label == label)
        {
            *own = Some(as_override(limiter.limit(member), plan).map_err(explain)?);
        }
    }
    Ok((plans, kept))
}

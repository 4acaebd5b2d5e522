//! Which count each limit of a named limiter's list has, whatever else is in the list.

use alloc::{format, string::String, vec::Vec};
use core::fmt::Write;

use crate::error::{Quoted, Result, error};
use crate::store::{escape_name, plain_name, unescape};

const MAX_LIMITS: usize = 32;
/// The most windows of one list, each of which is a name in a request. A limit has up to three, and its spares.
const MAX_WINDOWS: usize = 128;
/// With percent escapes. It keeps one limit's text within `MAX_RECORD`.
const MAX_NAME: usize = 80;

/// One limit, as a resolver gave it for a request.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, Default)]
pub struct GivenLimit<'a> {
    pub max: u64,
    pub window_ms: u64,
    /// Empty if it has none, and likewise the key.
    pub name: &'a str,
    pub key: &'a str,
    /// Whether `by` was called, even if with no usable key.
    pub has_by: bool,
    /// How many entries before it were none.
    pub gaps: usize,
}

impl GivenLimit<'_> {
    /// Whether it is an unnamed `by` limit of this window. One whose key is missing still keeps its place.
    fn goes_by_order(&self, window_ms: u64) -> bool {
        self.has_by && self.name.is_empty() && self.window_ms == window_ms
    }
}

/// Whose requests a limit counts. Each has a letter in a list's text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum Counted {
    /// The user's, else the address's.
    Client = b'c',
    /// The same, because `by` had no key.
    Fallback = b'f',
    Key = b'k',
    /// A key's, beside a looser limit of the same window. It has a second count, which the looser never touches.
    Tighter = b't',
    /// The same, where both have one key. It has only that second count.
    SameKey = b's',
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Listed {
    pub max: u64,
    pub window_ms: u64,
    pub counted: Counted,
    /// Tells apart unnamed limits of one window.
    pub rank: usize,
    /// How many higher ranks it may have when the gaps before it are filled. It is counted under those too.
    pub spares: usize,
    pub name: String,
}

/// The limits of one request. As text, each is `MAX/WINDOW/COUNTED/RANK/SPARES/NAME`, between commas.
#[doc(hidden)]
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamedList(pub(super) Vec<Listed>);

impl NamedList {
    /// The longest key that a store keeps as text.
    pub const MAX_RECORD: usize = 128;
    /// How long a list stays in the directory.
    pub const DIRECTORY_MS: u64 = 3650 * 86_400_000;

    /// Works out which count each limit has.
    pub fn new(limits: &[GivenLimit]) -> Result<Self> {
        if limits.len() > MAX_LIMITS {
            return Err(error!(InvalidRequest, "a named limiter gave over {MAX_LIMITS} limits"));
        }
        let (mut listed, mut room) = (Vec::new(), MAX_WINDOWS - 3 * limits.len());
        for (at, limit) in limits.iter().enumerate() {
            let name = plain_name(limit.name);
            if escape_name(limit.name).len() > MAX_NAME {
                return Err(error!(InvalidRequest, "the limit's name {} is too long", Quoted(limit.name)));
            }
            if !limit.name.is_empty() && limits[..at].iter().any(|other| plain_name(other.name) == name) {
                return Err(error!(InvalidRequest, "two limits of a list are named {}", Quoted(limit.name)));
            }
            let mut found = identify(limits, at);
            found.spares = found.spares.min(room);
            room -= found.spares;
            listed.push(found);
        }
        Ok(Self(listed))
    }

    /// Reads a list's [text](Self::text), or one of its [records](Self::records).
    pub fn parse(text: &str) -> Option<Self> {
        use Counted::{Client, Fallback, Key, SameKey, Tighter};
        let read = |item: &str| {
            let mut fields = item.split('/');
            let (max, window_ms) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
            let letter = fields.next()?.as_bytes();
            let counted =
                [Client, Fallback, Key, Tighter, SameKey].into_iter().find(|&it| letter == [it as u8])?;
            let mut small = || fields.next()?.parse().ok().filter(|&number| number <= MAX_LIMITS);
            let (rank, spares) = (small()?, small()?);
            Some(Listed { max, window_ms, counted, rank, spares, name: unescape(fields.next()?)? })
        };
        text.strip_suffix(',').unwrap_or(text).split(',').map(read).collect::<Option<_>>().map(Self)
    }

    /// Without the maxima, it is the same for all lists that have the same counts.
    pub fn text(&self, has_maxima: bool) -> String {
        let mut text = String::new();
        for Listed { max, window_ms, counted, rank, spares, name } in &self.0 {
            let comma = if text.is_empty() { "" } else { "," };
            let (max, letter) = (if has_maxima { *max } else { 0 }, char::from(*counted as u8));
            _ = write!(text, "{comma}{max}/{window_ms}/{letter}/{rank}/{spares}/{}", escape_name(name));
        }
        text
    }

    /// Its keys in the [directory](Self::directory_name): its text, or if that is too long, each limit's.
    /// A record has a comma, if only at its end, unless its limit [`is_alone`](Self::windows).
    pub fn records(&self, is_alone: bool) -> Vec<String> {
        let text = self.text(true);
        let record = |part: &str| format!("{part}{}", if is_alone || part.contains(',') { "" } else { "," });
        text.split(|letter| letter == ',' && text.len() > Self::MAX_RECORD).map(record).collect()
    }

    /// The shared limiter whose keys are the lists that a named limiter has had. From those, a process that has
    /// served no request can find every count.
    pub fn directory_name(app: &str, limiter: &str) -> String {
        format!("{app}:{limiter}:lists")
    }
}

fn identify(limits: &[GivenLimit], at: usize) -> Listed {
    let GivenLimit { max, window_ms, name, key, has_by, gaps } = limits[at];
    // A name is enough to tell a limit from the others.
    let twins = limits.iter().enumerate().filter(|&(place, other)| {
        let is_alike = other.window_ms == window_ms && other.key.is_empty() == key.is_empty();
        place != at && is_alike && name.is_empty() && other.name.is_empty()
    });
    // Of two limits on one key and window, only the tighter can be optional, or the looser would never bind.
    // So the loosest comes first, and has the count that it has alone.
    let order = |place: usize, limit: &GivenLimit| (limit.has_by, u64::MAX - limit.max, place);
    let is_before = |&(place, other): &(usize, &GivenLimit)| order(place, other) < order(at, &limits[at]);
    let looser = twins.clone().filter(is_before);
    // Keys of different kinds may be equal, such as user 7 and team 7, so limits with keys go by their order.
    let earlier =
        limits[..at].iter().filter(|other| name.is_empty() && other.goes_by_order(window_ms)).count();
    let (counted, rank, spares) = if key.is_empty() {
        (if has_by { Counted::Fallback } else { Counted::Client }, looser.count(), 0)
    } else if looser.clone().any(|(_, other)| other.key == key) {
        (Counted::SameKey, earlier, 0)
    } else if looser.count() > 0 {
        (Counted::Tighter, earlier, 0)
    } else if name.is_empty() && twins.count() == 0 {
        // On other requests, a gap may be a limit that comes before it in that order.
        (Counted::Key, earlier, gaps.min(MAX_LIMITS - limits.len()))
    } else {
        (Counted::Key, earlier, 0)
    };
    Listed { max, window_ms, counted, rank, spares, name: name.into() }
}

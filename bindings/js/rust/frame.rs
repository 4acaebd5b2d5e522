//! The memory through which requests come in and answers go out. `src/wasm/frame.ts` is the other
//! side, and has the same layout.

use std::cell::UnsafeCell;
use std::mem::MaybeUninit;

use paceline::{Answer, Cost, FastAnswer, Key, Nanos, Reading, Reason, Request, TicketId};
use wasm_bindgen::prelude::*;

use crate::convert::{millis, millis_rounded_up, nanos};

/// Room for the longest key in any encoding, and the names beside it.
const TEXT_BYTES: usize = 4 * paceline::MAX_KEY_BYTES;
const MAX_NAMES: usize = 128;
const MAX_READINGS: usize = 256;
/// Stands for `undefined`.
const NONE: f64 = -1.0;

/// A name in the text, and its cost or the end of its key, which follows the name.
#[repr(C)]
#[derive(Clone, Copy)]
struct Named {
    start: f64,
    end: f64,
    value: f64,
}

#[repr(C)]
pub struct Frame {
    retry_after: f64,
    waited: f64,
    lag: f64,
    serial: f64,
    decisive: f64,
    ticket: [f64; 2],
    would_deny: f64,
    /// The decisive one of the readings.
    reading: [f64; 4],
    /// Here `used` is −1 − that, if the member would deny.
    readings: [[f64; 4]; MAX_READINGS],
    /// For any other answer that is a few numbers.
    list: [f64; 2 * MAX_READINGS + 3],
    keys: [Named; MAX_NAMES],
    units: [Named; MAX_NAMES],
    /// The units of a real cost, beside those of the estimate.
    real_units: [Named; MAX_NAMES],
    text: [u8; TEXT_BYTES],
}

struct Shared(UnsafeCell<Frame>);

// SAFETY: the module has one thread.
unsafe impl Sync for Shared {}

// SAFETY: all zeros is a valid frame.
static FRAME: Shared = Shared(UnsafeCell::new(unsafe { std::mem::zeroed() }));

#[wasm_bindgen(js_name = frameAddress)]
pub fn frame_address() -> usize {
    FRAME.0.get() as usize
}

/// A caller lets go of the frame before it takes it again or calls JavaScript.
#[inline(always)]
pub fn frame() -> &'static mut Frame {
    // SAFETY: as above, no other reference is alive.
    unsafe { &mut *FRAME.0.get() }
}

/// A cost as one number: the permits, or −1 − n for n units in the frame.
pub type CostCode = f64;
/// A key as one number: its length, −1 for none, or −2 − n for n named keys in the frame.
pub type KeyCode = i32;

/// Left unwritten, since most requests need little or none of it.
type Buffer<T> = [MaybeUninit<T>; MAX_NAMES];

fn fill<'a, T>(buffer: &'a mut Buffer<T>, names: &[Named], read: impl Fn(Named) -> T) -> &'a [T] {
    for (at, &named) in names.iter().enumerate() {
        buffer[at].write(read(named));
    }
    // SAFETY: so many have just been written.
    unsafe { std::slice::from_raw_parts(buffer.as_ptr().cast(), names.len()) }
}

impl Frame {
    #[inline]
    fn text(&self, start: usize, end: usize) -> &str {
        // SAFETY: JavaScript writes ASCII, or UTF-8 from `TextEncoder`, and gives the bounds of what it wrote.
        unsafe { str::from_utf8_unchecked(&self.text[start..end]) }
    }

    fn name(&self, named: Named) -> &str {
        self.text(named.start as usize, named.end as usize)
    }

    /// Lends a request, with its named parts on the stack.
    #[inline(always)]
    pub fn with_request<T>(&self, cost: CostCode, key: KeyCode, act: impl FnOnce(Request) -> T) -> T {
        let (mut keys, mut units);
        let mut request = Request::new().cost(cost as i64 as u64);
        if key >= 0 {
            request.key = Key::One(self.text(0, key as usize));
        } else if key < -1 {
            keys = [MaybeUninit::uninit(); MAX_NAMES];
            request.key = self.key(key, &mut keys);
        }
        if cost < 0.0 {
            units = [MaybeUninit::uninit(); MAX_NAMES];
            request.cost = self.cost(cost, &self.units, &mut units);
        }
        act(request)
    }

    pub fn with_key<T>(&self, key: KeyCode, act: impl FnOnce(Key) -> T) -> T {
        act(self.key(key, &mut [MaybeUninit::uninit(); MAX_NAMES]))
    }

    pub fn with_real_cost<T>(&self, cost: CostCode, act: impl FnOnce(Cost) -> T) -> T {
        act(self.cost(cost, &self.real_units, &mut [MaybeUninit::uninit(); MAX_NAMES]))
    }

    #[inline(never)]
    fn key<'a>(&'a self, code: KeyCode, buffer: &'a mut Buffer<(&'a str, &'a str)>) -> Key<'a> {
        match code {
            0.. => Key::One(self.text(0, code as usize)),
            -1 => Key::None,
            _ => Key::Named(fill(buffer, &self.keys[..(-2 - code) as usize], |named| {
                (self.name(named), self.text(named.end as usize, named.value as usize))
            })),
        }
    }

    #[inline(never)]
    fn cost<'a>(
        &'a self,
        code: CostCode,
        units: &[Named],
        buffer: &'a mut Buffer<(&'a str, u64)>,
    ) -> Cost<'a> {
        if code >= 0.0 {
            return Cost::Permits(code as u64);
        }
        Cost::Units(fill(buffer, &units[..(-1.0 - code) as usize], |named| {
            (self.name(named), named.value as u64)
        }))
    }

    /// The key, unless it has names.
    #[inline(always)]
    pub fn plain_key(&self, code: KeyCode) -> Option<Option<&str>> {
        match code {
            0.. if code as usize <= TEXT_BYTES => {
                // SAFETY: it is within the text. Slicing would be a call in a build for size.
                let bytes = unsafe { std::slice::from_raw_parts(self.text.as_ptr(), code as usize) };
                // SAFETY: as in `text`.
                Some(Some(unsafe { str::from_utf8_unchecked(bytes) }))
            }
            -1 => Some(None),
            _ => None,
        }
    }

    /// Returns 0 for a grant, and else one more than the reason's place in `reasonNames`.
    pub fn put_answer(&mut self, answer: &Answer) -> i32 {
        (self.retry_after, self.serial) = (hint(answer.retry_after), count(answer.serial));
        (self.waited, self.lag, self.decisive) =
            (span(answer.waited), span(answer.lag), count(answer.decisive as u64));
        self.would_deny = 0.0;
        let mut at = 0;
        while let (Some(out), Some(&reading)) = (self.readings.get_mut(at), answer.readings.get(at)) {
            let [limit, remaining, reset, mut used] = figures(reading);
            if at == answer.decisive {
                self.reading = [limit, remaining, reset, used];
            }
            if reading.would_deny {
                (self.would_deny, used) = (1.0, -1.0 - used);
            }
            *out = [limit, remaining, reset, used];
            at += 1;
        }
        code(answer.status.reason())
    }

    #[inline(always)]
    pub fn put_plain_answer(&mut self, answer: FastAnswer) -> i32 {
        (self.retry_after, self.serial) = (hint(answer.retry_after), count(answer.serial));
        (self.waited, self.lag, self.decisive) = (0.0, span(answer.lag), 0.0);
        (self.reading, self.would_deny) = (figures(answer.reading), f64::from(answer.reading.would_deny));
        code(answer.denial)
    }

    /// Returns how many there were.
    pub fn put_list(&mut self, numbers: impl IntoIterator<Item = f64>) -> usize {
        self.list.iter_mut().zip(numbers).map(|(out, number)| *out = number).count()
    }

    /// Lets a lease read an answer for which an outside member speaks.
    pub fn make_first_reading_decisive(&mut self) {
        self.decisive = 0.0;
        self.reading = self.readings[0];
        if self.reading[3] < 0.0 {
            self.reading[3] = -1.0 - self.reading[3];
        }
    }

    /// What JavaScript has listed.
    pub fn list(&self, length: usize) -> &[f64] {
        &self.list[..length]
    }

    /// It takes the place of a ticket.
    pub fn put_deadline(&mut self, deadline: f64) {
        self.ticket[0] = deadline;
    }

    pub fn put_ticket(&mut self, ticket: TicketId) {
        self.ticket = [f64::from(ticket.to_bits() as u32), f64::from((ticket.to_bits() >> 32) as u32)];
    }
}

#[inline(always)]
fn code(reason: Option<Reason>) -> i32 {
    if let Some(reason) = reason { reason as i32 + 1 } else { 0 }
}

#[inline(always)]
fn figures(reading: Reading) -> [f64; 4] {
    [count(reading.limit), count(reading.remaining), hint(reading.reset), count(reading.used)]
}

/// A signed conversion is a single instruction, and every count here is below 2^63.
#[inline(always)]
fn count(count: u64) -> f64 {
    count as i64 as f64
}

#[inline(always)]
fn hint(time: Option<Nanos>) -> f64 {
    if let Some(time) = time { millis_rounded_up(time) } else { NONE }
}

#[inline(always)]
fn span(time: Nanos) -> f64 {
    if time == 0 { 0.0 } else { millis(time) }
}

pub fn timeout(millis: f64) -> Option<Nanos> {
    (millis != NONE).then(|| nanos(millis))
}

/// Each reason, in the order of the codes that stand for them.
#[wasm_bindgen(js_name = reasonNames)]
pub fn reason_names() -> JsValue {
    crate::convert::report(&Reason::ALL.iter().map(|reason| reason.as_str()).collect::<Vec<_>>())
}

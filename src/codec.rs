//! The bytes of a snapshot: an envelope around a run of varints. See `docs/reference/snapshots.md`.
//! A stored record has the same parts, and also names the grant behind each charge.

use alloc::vec::Vec;

use sha2::{Digest, Sha256};

use crate::collections::memory;
use crate::error::{Error, Result, error};
use crate::units::{Nanos, Stamp, time_until};

const MAGIC: &[u8] = b"PACE";
const VERSION: u8 = 2;
const CHECKSUM_BYTES: usize = 8;

pub(crate) fn damaged() -> Error {
    error!(InvalidSnapshot, "the snapshot is damaged or cut short")
}

pub(crate) struct Writer {
    bytes: Vec<u8>,
    /// Where grants are named, the serial from which they are counted back.
    last_serial: Option<u64>,
    /// Whether a snapshot has outgrown the memory, and lost bytes.
    is_cut_short: bool,
}

impl Writer {
    pub fn new() -> Self {
        Self { bytes: [MAGIC, &[VERSION]].concat(), last_serial: None, is_cut_short: false }
    }

    pub fn naming_grants(header: &[u8], last_serial: u64) -> Self {
        Self { bytes: header.into(), last_serial: Some(last_serial), is_cut_short: false }
    }

    pub fn names_grants(&self) -> bool {
        self.last_serial.is_some()
    }

    /// Writes nothing in a snapshot, which no lease outlives.
    pub fn serial(&mut self, serial: u64) {
        if let Some(last) = self.last_serial {
            self.number(last.saturating_sub(serial));
        }
    }

    pub fn wide(&mut self, mut number: u128) {
        if !self.has_place() {
            return;
        }
        while number >= 0x80 {
            self.bytes.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.bytes.push(number as u8);
    }

    pub fn number(&mut self, number: u64) {
        self.wide(number.into());
    }

    /// Zigzag: the sign is the lowest bit.
    pub fn signed(&mut self, number: i64) {
        self.number(((number << 1) ^ (number >> 63)) as u64);
    }

    /// An instant, as the time left until it.
    pub fn instant(&mut self, instant: Nanos, now: Nanos) {
        self.number(time_until(instant, now).unwrap_or(Nanos::MAX));
    }

    pub fn text(&mut self, text: &str) {
        self.bytes(text.as_bytes());
    }

    pub fn bytes(&mut self, bytes: &[u8]) {
        self.number(bytes.len() as u64);
        if !self.is_cut_short {
            self.bytes.extend_from_slice(bytes);
        }
    }

    pub fn optional_text(&mut self, text: Option<&str>) {
        self.number(text.is_some().into());
        text.into_iter().for_each(|text| self.text(text));
    }

    /// With no checksum, for bytes that go inside others.
    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    pub fn is_whole(&self) -> bool {
        !self.is_cut_short
    }

    /// Whether the longest item, and the checksum after it, fit in a snapshot. A record is small, and always fits.
    fn has_place(&mut self) -> bool {
        const LONGEST: usize = 512;
        let capacity = self.bytes.capacity();
        if capacity - self.bytes.len() < LONGEST && !self.names_grants() && !self.is_cut_short {
            self.is_cut_short = capacity > 16 * LONGEST && !memory::can_double(capacity);
            self.bytes.reserve(if self.is_cut_short { 0 } else { LONGEST });
        }
        !self.is_cut_short
    }

    pub fn read_back(&self) -> Reader<'_> {
        Reader {
            bytes: &self.bytes[MAGIC.len() + 1..],
            names_grants: false,
            is_version_1: false,
            memory_needed: None,
        }
    }

    pub fn finish(mut self) -> Vec<u8> {
        let checksum = Sha256::digest(&self.bytes);
        self.bytes.extend_from_slice(&checksum[..CHECKSUM_BYTES]);
        self.bytes
    }
}

pub(crate) struct Reader<'a> {
    /// What is left.
    bytes: &'a [u8],
    names_grants: bool,
    is_version_1: bool,
    /// In a trial, the memory that restoring all that was read would take.
    memory_needed: Option<usize>,
}

impl<'a> Reader<'a> {
    /// Checks the envelope.
    pub fn open(bytes: &'a [u8]) -> Result<Self> {
        let Some(after_magic) = bytes.strip_prefix(MAGIC) else {
            return Err(error!(InvalidSnapshot, "these bytes are damaged, or not a Paceline snapshot"));
        };
        if let Some(&version) = after_magic.first()
            && version > VERSION
        {
            return Err(error!(
                InvalidSnapshot,
                "the snapshot has format version {version}, newer than the version {VERSION} that this release reads"
            ));
        }
        let is_version_1 = after_magic.first() != Some(&VERSION);
        Ok(Self { is_version_1, ..Self::checked(bytes, MAGIC.len() + 1, false)? })
    }

    /// Checks the checksum, and skips the header.
    pub fn checked(bytes: &'a [u8], header_bytes: usize, names_grants: bool) -> Result<Self> {
        let (body, checksum) = bytes.split_last_chunk::<CHECKSUM_BYTES>().ok_or_else(damaged)?;
        if !Sha256::digest(body).starts_with(checksum) {
            return Err(damaged());
        }
        Ok(Self {
            bytes: body.get(header_bytes..).ok_or_else(damaged)?,
            names_grants,
            is_version_1: false,
            memory_needed: None,
        })
    }

    /// Reads what [`Writer::into_bytes`] gave.
    pub fn naming_grants(bytes: &'a [u8]) -> Self {
        Self { bytes, names_grants: true, is_version_1: false, memory_needed: None }
    }

    /// A reader of the same bytes whose `finish` also checks that there is memory to restore them.
    pub fn trial(&self) -> Self {
        Self { memory_needed: Some(0), ..*self }
    }

    /// Whether it is a snapshot from before plans.
    pub fn is_version_1(&self) -> bool {
        self.is_version_1
    }

    pub fn will_need(&mut self, bytes: usize) {
        self.memory_needed = self.memory_needed.map(|needed| needed.saturating_add(bytes));
    }

    /// The length of a list, which takes up to three times its size while it doubles.
    pub fn count_of<T>(&mut self) -> Result<u64> {
        let count = self.number()?;
        if count > self.bytes.len() as u64 {
            return Err(damaged());
        }
        let bytes = (count as usize).saturating_mul(3 * size_of::<T>());
        self.will_need(bytes.saturating_add(if count > 0 { 32 } else { 0 }));
        // The trial builds each list too.
        memory::require(self.memory_needed.is_none() || count < 1024 || memory::has_room(bytes))?;
        Ok(count)
    }

    pub fn names_grants(&self) -> bool {
        self.names_grants
    }

    /// A grant's serial. In a snapshot, all charges count as made by the restore.
    pub fn serial(&mut self, then: Stamp) -> Result<u64> {
        Ok(then.serial.saturating_sub(if self.names_grants { self.number()? } else { 0 }))
    }

    pub fn wide(&mut self) -> Result<u128> {
        let mut number = 0;
        for shift in (0..128).step_by(7) {
            let byte = *self.bytes.split_off_first().ok_or_else(damaged)?;
            number |= u128::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(damaged())
    }

    pub fn number(&mut self) -> Result<u64> {
        self.wide()?.try_into().map_err(|_| damaged())
    }

    pub fn signed(&mut self) -> Result<i64> {
        self.number().map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    /// An instant, given the time on this clock at which the snapshot was taken.
    pub fn instant(&mut self, then: Nanos) -> Result<Nanos> {
        Ok(then.saturating_add(self.number()?))
    }

    pub fn text(&mut self) -> Result<&'a str> {
        str::from_utf8(self.bytes()?).map_err(|_| damaged())
    }

    pub fn bytes(&mut self) -> Result<&'a [u8]> {
        let length = usize::try_from(self.number()?).map_err(|_| damaged())?;
        self.bytes.split_off(..length).ok_or_else(damaged)
    }

    pub fn optional_text(&mut self) -> Result<Option<&'a str>> {
        (self.number()? == 1).then(|| self.text()).transpose()
    }

    pub fn is_at_end(&self) -> bool {
        self.bytes.is_empty()
    }

    pub fn rest(self) -> &'a [u8] {
        self.bytes
    }

    pub fn finish(self) -> Result<()> {
        if !self.bytes.is_empty() {
            return Err(damaged());
        }
        memory::require(self.memory_needed.is_none_or(memory::has_room))
    }
}

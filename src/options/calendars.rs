//! The options that tie a window to a calendar.

use alloc::{format, sync::Arc};

use super::{OptionReader, Value};
use crate::calendar::{MAX_MONTHS, MONTH, Period, Zone};
use crate::error::Result;
use crate::parse::typed_months;

impl OptionReader<'_> {
    /// A period, which may be in months.
    pub fn calendar_period(&mut self, name: &'static str) -> Result<Option<Period>> {
        if let Some(value @ Value::Text(text)) = self.value(name)
            && let Some(months) = typed_months(text)
        {
            return match months.filter(|months| (1..=MAX_MONTHS).contains(months)) {
                Some(months) => {
                    self.note(name, &|| format!("{months}mo").into());
                    Ok(Some(Period { length: months * MONTH, months: months as u32 }))
                }
                None => Err(value.refuse(name, &format!("a whole number of months, from 1 to {MAX_MONTHS}"))),
            };
        }
        Ok(self.period(name)?.map(|length| Period { length, months: 0 }))
    }

    /// The engine checks the name, with its host's help.
    pub fn zone(&mut self) -> Result<Option<Arc<Zone>>> {
        Ok(self.name("timeZone")?.map(|name| Arc::new(Zone::named(&name))))
    }

    pub fn start_day(&mut self) -> Result<Option<u8>> {
        Ok(self.whole("startDay", 1..=31)?.map(|day| day as u8))
    }
}

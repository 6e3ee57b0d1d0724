//! When a probe is due.

use std::collections::BTreeSet;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::shape::time::Timestamp;
use crate::yaml::mistake;

#[derive(Clone, Debug, PartialEq)]
pub enum Schedule {
    Every(Duration),
    Cron(Crontab),
}

impl Schedule {
    /// The first time after `now`. Intervals count from `start`, so slow runs do not shift them.
    pub fn next(&self, start: Timestamp, now: Timestamp) -> Option<Timestamp> {
        match self {
            Self::Cron(crontab) => crontab.after(now),
            Self::Every(interval) => {
                let elapsed = now.since(start).as_millis() % interval.as_millis().max(1);
                Some(now - Duration::from_millis(elapsed as u64) + *interval)
            }
        }
    }
}

/// Five fields as crontab means them, in UTC.
///
/// The `cron` crate wants seconds, counts Sunday as 1 and needs both day fields to match. So each
/// field is spelled out as a list, and "either day field" becomes two schedules.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct Crontab(Vec<cron::Schedule>);

struct Field {
    name: &'static str,
    first: u32,
    last: u32,
    words: &'static str,
}

const FIELDS: [Field; 5] = [
    Field::new("minute", 0, 59, ""),
    Field::new("hour", 0, 23, ""),
    Field::new("day of the month", 1, 31, ""),
    Field::new(
        "month",
        1,
        12,
        "jan feb mar apr may jun jul aug sep oct nov dec",
    ),
    Field::new("day of the week", 0, 7, "sun mon tue wed thu fri sat"),
];

impl Crontab {
    pub fn after(&self, time: Timestamp) -> Option<Timestamp> {
        let time = time.floor(crate::shape::time::SECOND).to_datetime();
        let each = self.0.iter().filter_map(|one| one.after(&time).next());
        each.min().map(Timestamp::from)
    }
}

impl TryFrom<String> for Crontab {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let text = text.trim().to_lowercase();
        let written: Vec<_> = spell_out(&text).split_whitespace().collect();
        let &[_, _, day, _, weekday] = written.as_slice() else {
            return Err(mistake(
                format!("a schedule has five fields, not {}", written.len()),
                "write minute, hour, day, month and weekday, as in \"*/5 * * * *\", or use `every: 30s`",
            ));
        };
        let values = FIELDS.iter().zip(&written).map(|(f, text)| f.values(text));
        let mut values = values.collect::<Result<Vec<_>, _>>()?;
        values[4] = values[4].iter().map(|day| day % 7 + 1).collect();
        let [minutes, hours, days, months, weekdays] = std::array::from_fn(|field| {
            let numbers: Vec<_> = values[field].iter().map(u32::to_string).collect();
            numbers.join(",")
        });
        let day_fields = match day.starts_with('*') || weekday.starts_with('*') {
            true => vec![(&*days, &*weekdays)],
            false => vec![(&*days, "*"), ("*", &*weekdays)],
        };
        let schedules = day_fields.into_iter().flat_map(|(days, weekdays)| {
            format!("0 {minutes} {hours} {days} {months} {weekdays}").parse()
        });
        let crontab = Self(schedules.collect());
        match crontab.after(Timestamp::default()) {
            Some(_) => Ok(crontab),
            None => Err(mistake(
                "that date never comes",
                "name a day that the month has",
            )),
        }
    }
}

fn spell_out(text: &str) -> &str {
    match text {
        "@hourly" => "0 * * * *",
        "@daily" | "@midnight" => "0 0 * * *",
        "@weekly" => "0 0 * * 0",
        "@monthly" => "0 0 1 * *",
        "@yearly" | "@annually" => "0 0 1 1 *",
        fields => fields,
    }
}

impl Field {
    const fn new(name: &'static str, first: u32, last: u32, words: &'static str) -> Self {
        Self {
            name,
            first,
            last,
            words,
        }
    }

    fn values(&self, text: &str) -> Result<BTreeSet<u32>, String> {
        let ranges: Option<Vec<_>> = text.split(',').map(|part| self.range(part)).collect();
        let Self {
            name, first, last, ..
        } = self;
        ranges.map(|all| all.into_iter().flatten().collect()).ok_or_else(|| {
            mistake(
                format!("`{text}` is no {name}"),
                format!("use `*` or {first} to {last}, in lists (1,3), rising ranges (1-5) or steps (*/2)"),
            )
        })
    }

    fn range(&self, part: &str) -> Option<impl Iterator<Item = u32>> {
        let (span, step) = match part.split_once('/') {
            Some((span, step)) => (span, Some(step.parse::<u32>().ok()?)),
            None => (part, None),
        };
        let (from, to) = match span.split_once('-') {
            _ if span == "*" => (self.first, self.last),
            // Sunday ends a week as well as starting it: `fri-sun`.
            Some((from, "sun")) if self.last == 7 && from != "sun" => (self.value(from)?, 7),
            Some((from, to)) => (self.value(from)?, self.value(to)?),
            None if step.is_some() => (self.value(span)?, self.last),
            None => (self.value(span)?, self.value(span)?),
        };
        let step = step.unwrap_or(1);
        // `*/90` looks like every 90 minutes, and would run hourly.
        let is_sound = from <= to && (1..=self.last + 1).contains(&step);
        is_sound.then(|| (from..=to).step_by(step as usize))
    }

    fn value(&self, text: &str) -> Option<u32> {
        let mut words = (self.first..).zip(self.words.split_whitespace());
        let named = words.find_map(|(number, word)| (word == text).then_some(number));
        let number = named.or(text.parse().ok())?;
        (self.first..=self.last).contains(&number).then_some(number)
    }
}

//! Hours and days of calls from callers of several kinds.

use super::*;

/// Who calls, which decides what can be told about the provider.
#[derive(Clone, Copy, Debug)]
pub enum Callers {
    /// They keep asking about so many things.
    Among(u32),
    NeverRepeating,
    /// The calls do not say what was asked.
    Unknown,
}

pub const ALL_CALLERS: [Callers; 3] = [
    Callers::Among(150),
    Callers::NeverRepeating,
    Callers::Unknown,
];

/// What an answer can depend on.
pub struct Asked<'a> {
    pub random: &'a mut Rng,
    /// The number of the thing that was asked about.
    pub about: u32,
    pub at: Timestamp,
}

pub trait Answers: Fn(&mut Asked) -> Value {}
impl<F: Fn(&mut Asked) -> Value> Answers for F {}

/// A tool and its callers, who make a call every five minutes unless `gap` is changed.
pub struct Traffic {
    pub tool: Tool,
    callers: Callers,
}

impl Traffic {
    pub fn new(callers: Callers) -> Self {
        let mut tool = Tool::new();
        tool.gap = 300 * SECOND;
        Self { tool, callers }
    }

    /// Three days of `usual` that paged nobody.
    #[track_caller]
    pub fn used_to(callers: Callers, usual: impl Answers) -> Self {
        let mut traffic = Self::new(callers);
        traffic.run(3 * DAY, usual).assert_quiet();
        traffic.tool.events.clear();
        traffic
    }

    pub fn run(&mut self, time: Duration, answer: impl Answers) -> &mut Self {
        let tool = &mut self.tool;
        for call in 1..=time.as_secs() / tool.gap.as_secs() {
            tool.now = tool.now + tool.gap;
            let about = match self.callers {
                Callers::Among(things) => tool.random.u32(..things),
                _ => tool.random.u32(..),
            };
            let body = answer(&mut Asked {
                random: &mut tool.random,
                about,
                at: tool.now,
            });
            tool.count(match self.callers {
                Callers::Unknown => json!({"body": body}),
                _ => json!({"request": format!("thing {about}"), "body": body}),
            });
            if call % 8 == 0 {
                tool.judge();
            }
        }
        tool.judge();
        self
    }

    #[track_caller]
    pub fn assert_quiet(&mut self) -> &mut Self {
        assert_eq!(self.tool.loud(), [] as [&Event; 0], "{:?}", self.callers);
        self
    }

    /// Exactly these changes are open, each given as its kind and its path. Returns the severity.
    #[track_caller]
    pub fn assert_open(&self, expected: &[&str]) -> Option<Severity> {
        let open = self.tool.open();
        let changes = open.iter().flat_map(|open| &open.changes);
        let changes = changes.map(|it| format!("{} {}", json!(it.kind).as_str().unwrap(), it.path));
        assert_eq!(Vec::from_iter(changes), expected, "{:?}", self.callers);
        open.map(|open| open.severity)
    }

    #[track_caller]
    pub fn assert_paged(&mut self, expected: &[&str]) -> &mut Self {
        let severity = self.assert_open(expected);
        assert_eq!(severity, Some(Severity::Warning), "{:?}", self.callers);
        self
    }
}

pub fn parcel(asked: &mut Asked) -> Value {
    json!({
        "label": format!("Parcel no. {}", asked.about),
        "grams": asked.random.u32(100..900),
        "fee": f64::from(asked.random.u32(1000..3000)) / 100.0,
    })
}

/// A parcel with one more field, or with another value in one of its own.
pub fn parcel_with<T: Into<Value>>(key: &str, value: impl Fn(&mut Asked) -> T) -> impl Answers {
    move |asked: &mut Asked| {
        let mut parcel = parcel(asked);
        parcel[key] = value(asked).into();
        parcel
    }
}

/// A parcel that lacks its fee with this chance.
pub fn feeless(chance: f64) -> impl Answers {
    move |asked: &mut Asked| {
        let mut parcel = parcel(asked);
        if asked.random.f64() < chance {
            take(&mut parcel, "fee");
        }
        parcel
    }
}

/// `new` with this chance, else `old`.
pub fn either(chance: f64, new: impl Answers, old: impl Answers) -> impl Answers {
    move |asked: &mut Asked| {
        if asked.random.f64() < chance {
            new(asked)
        } else {
            old(asked)
        }
    }
}

pub fn wrapped_parcel(asked: &mut Asked) -> Value {
    json!({"result": parcel(asked)})
}

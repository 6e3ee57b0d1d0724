//! A simulated tool that never changes, though many of its fields vary.

use std::fmt::Write;

use fastrand::Rng;

const CALLS_A_DAY: u64 = 50;
const SECONDS_A_DAY: u64 = 86_400;
const FIELDS_IN_A_GROUP: usize = 40;

#[derive(Clone, Copy, Debug)]
pub enum Pace {
    /// Each call asks about something new.
    Independent,
    /// Callers ask about one thing up to 40 times in a row, seconds apart.
    Bursts { with_requests: bool },
}

/// Each field has an odd side, such as being null, that it shows at a fixed rate.
pub struct SteadyTool {
    rates: Vec<f64>,
    random: Rng,
    pace: Pace,
    seconds: u64,
}

/// Letters only, since a key with many digits is taken for data.
fn name(number: usize) -> String {
    let letter = |place| char::from(b'a' + (number / 26_usize.pow(place) % 26) as u8);
    (0..3).map(letter).collect()
}

impl SteadyTool {
    pub fn new(fields: usize, pace: Pace, seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        Self {
            // From one in two to one in two thousand.
            rates: Vec::from_iter((0..fields).map(|_| 0.5 * 1e-3_f64.powf(random.f64()))),
            random,
            pace,
            seconds: 1_784_000_000,
        }
    }

    fn response(&mut self) -> String {
        let mut groups = Vec::new();
        for (group, rates) in self.rates.chunks(FIELDS_IN_A_GROUP).enumerate() {
            let mut fields = Vec::new();
            for (number, &rate) in (group * FIELDS_IN_A_GROUP..).zip(rates) {
                let value = match (number % 5, self.random.f64() < rate) {
                    (0, true) => continue,
                    (1, true) => "null".into(),
                    (2, is_odd) => is_odd.to_string(),
                    (3, is_odd) => ["\"open\"", "\"held\""][usize::from(is_odd)].into(),
                    (4, true) => "0".into(),
                    _ => self.random.u32(1..5000).to_string(),
                };
                fields.push(format!("\"{}\":{value}", name(number)));
            }
            groups.push(format!("\"part_{}\":{{{}}}", name(group), fields.join(",")));
        }
        format!("{{{}}}", groups.join(","))
    }

    /// The next day's calls, as JSON lines.
    pub fn day(&mut self) -> String {
        let (end, mut lines) = (self.seconds + SECONDS_A_DAY, String::new());
        while self.seconds < end {
            let (repeats, has_request) = match self.pace {
                Pace::Independent => (1, true),
                Pace::Bursts { with_requests } => {
                    (40_f64.powf(self.random.f64().powi(3)) as u64, with_requests)
                }
            };
            let request = format!("\"request\":\"{}\",", self.random.u64(..));
            let (request, body) = (if has_request { &request } else { "" }, self.response());
            for at in self.seconds..self.seconds + repeats {
                _ = writeln!(lines, r#"{{"tool":"t","at":{at},{request}"body":{body}}}"#);
            }
            self.seconds += repeats * self.random.u64(1..2 * SECONDS_A_DAY / CALLS_A_DAY);
        }
        lines
    }
}

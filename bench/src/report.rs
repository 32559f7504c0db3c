//! Prints the figures of one case, and judges them against their targets.

use crate::{
    median,
    peers::Missing,
    subject::{Role, Subject},
    workload::{Case, Figure, Target},
};

/// One subject's measurements.
#[derive(Debug)]
pub struct Row {
    subject: &'static Subject,
    /// For each trial, the value of each figure.
    pub trials: Vec<Vec<f64>>,
    /// Set once a trial has failed, which voids the others.
    pub has_failed: bool,
}

impl Row {
    pub fn new(subject: &'static Subject) -> Self {
        Self { subject, trials: Vec::new(), has_failed: false }
    }
}

/// All that was measured of one case.
pub struct Table<'a> {
    pub workload: &'a str,
    pub case: &'a Case,
    pub rows: Vec<Row>,
    pub missing: &'a [(&'static Subject, Missing)],
    pub round_trips: Vec<f64>,
}

impl Table<'_> {
    pub fn print(&self) {
        let slash = if self.case.name.is_empty() { "" } else { "/" };
        print!("\n{}{slash}{}", self.workload, self.case.name);
        match Spread::of(&self.round_trips) {
            Some(trip) => {
                println!("    cache line round trip {} ns {}", digits(trip.median), trip.range())
            }
            None => println!(),
        }
        for column in self.columns() {
            for (subject, spread) in &column.values {
                let (value, unit) = (digits(spread.median), column.figure.unit);
                println!("  {:<26}{value:>9} {unit}  {}", subject.name, spread.range());
            }
            if let Some(verdict) = column.verdict() {
                println!("  => {verdict}");
            }
        }
        for row in self.rows.iter().filter(|row| row.has_failed) {
            println!("  {:<26}  FAILED", row.subject.name);
        }
        for (subject, missing) in self.missing {
            println!("  {:<26}  {missing}", subject.name);
        }
    }

    pub fn print_json(&self) {
        let mut case = format!(r#""workload": "{}""#, self.workload);
        if !self.case.name.is_empty() {
            case += &format!(r#", "case": "{}""#, self.case.name);
        }
        let line = |subject: &str, value: f64, unit: &str| {
            let value = digits(value);
            println!(r#"{{{case}, "subject": "{subject}", "value": {value}, "unit": "{unit}"}}"#);
        };
        for column in self.columns() {
            for (subject, spread) in &column.values {
                line(subject.name, spread.median, column.figure.unit);
            }
        }
        if let Some(trip) = Spread::of(&self.round_trips) {
            line("cache line round trip", trip.median, "ns");
        }
        for (subject, missing) in self.missing {
            eprintln!("{}: {} is {missing}", self.workload, subject.name);
        }
    }

    fn columns(&self) -> impl Iterator<Item = Column<'_>> {
        self.case.figures.iter().enumerate().map(|(index, figure)| {
            let values = self.rows.iter().filter(|row| !row.has_failed).filter_map(|row| {
                let values: Vec<_> = row.trials.iter().map(|trial| trial[index]).collect();
                Some((row.subject, Spread::of(&values)?))
            });
            let values = values.collect();
            Column { figure, values }
        })
    }
}

/// One figure, for every subject.
struct Column<'a> {
    figure: &'a Figure,
    values: Vec<(&'static Subject, Spread)>,
}

impl Column<'_> {
    /// Our ratio to the best peer and how it stands to the targets, if there is anything to say.
    fn verdict(&self) -> Option<String> {
        let (_, ours) = self.best(|subject| subject.role == Role::Ours)?;
        let best_peer = self.best(|subject| subject.role == Role::Peer);
        let mut parts = Vec::new();
        if let Some((name, theirs)) = best_peer {
            parts.push(match (ours > 0.0, theirs > 0.0) {
                (true, true) => format!("{:.2}x {name}", self.advantage(ours, theirs)),
                (true, false) => format!("{name} is within the noise"),
                (false, true) => "ours is within the noise".into(),
                (false, false) => format!("ours and {name} are within the noise"),
            });
        }
        for (kind, target) in [("must", self.figure.must), ("aim", self.figure.aim)] {
            let Some(target) = target else { continue };
            let (goal, theirs, times) = match target {
                Target::Best(times) => (format!("{times}x"), best_peer.map(|best| best.1), times),
                Target::Versus(name, times) => {
                    let best = self.best(|subject| subject.name.starts_with(name));
                    (format!("{times}x {name}"), best.map(|best| best.1), times)
                }
                Target::Value(value) => (format!("{value} {}", self.figure.unit), Some(value), 1.0),
            };
            let is_measured = !matches!(target, Target::Value(_));
            let outcome = match theirs {
                Some(theirs) if is_measured && ours.max(theirs) <= 0.0 => "within the noise",
                Some(theirs) if self.advantage(ours, theirs) >= times => "met",
                Some(_) => "not met",
                None => "not compared",
            };
            parts.push(format!("{kind} {goal}: {outcome}"));
        }
        (!parts.is_empty()).then(|| parts.join(";  "))
    }

    fn best(&self, among: impl Fn(&Subject) -> bool) -> Option<(&'static str, f64)> {
        let candidates = self.values.iter().filter(|(subject, _)| among(subject));
        candidates
            .map(|(subject, spread)| (subject.name, spread.median))
            .reduce(|a, b| if self.advantage(a.1, b.1) >= 1.0 { a } else { b })
    }

    /// How many times as good `ours` is. An overhead can measure below zero, which counts as none.
    fn advantage(&self, ours: f64, theirs: f64) -> f64 {
        let [ours, theirs] = [ours, theirs].map(|value| value.max(f64::MIN_POSITIVE));
        if self.figure.higher_is_better { ours / theirs } else { theirs / ours }
    }
}

#[derive(Clone, Copy, Debug)]
struct Spread {
    least: f64,
    median: f64,
    most: f64,
}

impl Spread {
    fn of(values: &[f64]) -> Option<Self> {
        let values = || values.iter().copied();
        Some(Self {
            least: values().reduce(f64::min)?,
            median: median(values()),
            most: values().reduce(f64::max)?,
        })
    }

    fn range(self) -> String {
        format!("({} to {})", digits(self.least), digits(self.most))
    }
}

/// `value` to three significant digits, or to the unit if it has more before the point.
fn digits(value: f64) -> String {
    let decimals = (2.0 - value.abs().log10().floor()).clamp(0.0, 3.0) as usize;
    format!("{value:.decimals$}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::subject::Code;

    static SUBJECTS: [Subject; 4] = [
        Subject::ours(|_| Ok(())),
        Subject::peer("first", Code::OnnxRuntime),
        Subject::peer("second", Code::OnnxRuntime),
        Subject::reference("floor", Code::OnnxRuntime),
    ];

    fn verdict(figure: Figure, values: &[f64]) -> String {
        let spreads = values.iter().map(|&value| Spread::of(&[value]).unwrap());
        let values = SUBJECTS.iter().zip(spreads).collect();
        let figure = &figure;
        Column { figure, values }.verdict().unwrap()
    }

    #[test]
    fn the_best_peer_is_never_a_reference() {
        let figure = Figure::ns_per("ns", 1).must(Target::Best(3.0));
        let figure = figure.aim(Target::Versus("floor", 1.0));
        assert_eq!(
            verdict(figure, &[10.0, 80.0, 30.0, 5.0]),
            "3.00x second;  must 3x: met;  aim 1x floor: not met"
        );
    }

    #[test]
    fn a_rate_is_better_when_higher() {
        let figure = Figure::ns_per("/s", 1).higher_is_better();
        let figure = figure.must(Target::Value(90.0)).aim(Target::Best(2.0));
        assert_eq!(
            verdict(figure, &[100.0, 80.0, 30.0]),
            "1.25x first;  must 90 /s: met;  aim 2x: not met"
        );
    }

    #[test]
    fn an_overhead_of_zero_or_less_is_within_the_noise_and_has_no_ratio() {
        let verdict = |values| verdict(Figure::ns_per("ns", 1).must(Target::Best(2.0)), values);
        assert_eq!(verdict(&[-0.2, 8.0]), "ours is within the noise;  must 2x: met");
        assert_eq!(verdict(&[8.0, 0.0]), "first is within the noise;  must 2x: not met");
        assert_eq!(
            verdict(&[0.0, -0.2]),
            "ours and first are within the noise;  must 2x: within the noise"
        );
    }

    #[test]
    fn a_target_is_not_met_by_the_absence_of_peers() {
        let figure = Figure::ns_per("ns", 1).must(Target::Best(3.0));
        assert_eq!(verdict(figure, &[10.0]), "must 3x: not compared");
    }
}

//! The table of cases, and its summary.

use anyhow::{Result, ensure};
use std::{collections::BTreeMap, num::NonZeroUsize};

/// The ratio that no case should pass.
const LIMIT: f64 = 1.5;

/// How many rows the summary repeats.
const WORST: usize = 10;

/// The seconds that a repetition of a case takes.
#[derive(Clone, Copy, Debug)]
pub struct Row {
    pub ours: f64,
    pub theirs: f64,
    /// The name of the fastest alternative.
    pub alternative: &'static str,
    /// The name and the time of the floor, if the case has one.
    pub floor: Option<(&'static str, f64)>,
}

impl Row {
    fn ratio(self) -> f64 {
        self.ours / self.theirs
    }

    /// Our time over that of the alternative or of the floor, whichever is slower.
    fn excess(self) -> f64 {
        self.ours / self.floor.map_or(self.theirs, |(_, floor)| floor.max(self.theirs))
    }

    fn print(self, name: &str) {
        let (ours, theirs, ratio) = (self.ours * 1e6, self.theirs * 1e6, self.ratio());
        print!("{name:<72}{ours:>11.3}{theirs:>11.3}{ratio:>7.2}  {}", self.alternative);
        match self.floor {
            Some((name, floor)) => println!("; {:.2} of the floor, {name}", self.ours / floor),
            None => println!(),
        }
    }
}

/// The rows so far, each with its family and its name.
#[derive(Debug)]
pub struct Report {
    rows: Vec<(&'static str, String, Row)>,
    /// What each case has measured in each run.
    readings: BTreeMap<usize, Vec<Row>>,
    runs: usize,
    over: f64,
}

impl Report {
    /// Starts a table of the rows whose median ratio of `runs` is above `over`.
    pub fn new(runs: NonZeroUsize, over: f64) -> Self {
        println!("{:<72}{:>11}{:>11}{:>7}", "us", "ours", "theirs", "ratio");
        Self { rows: Vec::new(), readings: BTreeMap::new(), runs: runs.get(), over }
    }

    /// Adds one run's reading of the case with this number.
    pub fn add(&mut self, case: usize, family: &'static str, name: String, reading: Row) {
        let readings = self.readings.entry(case).or_default();
        readings.push(reading);
        if readings.len() < self.runs {
            return;
        }
        readings.sort_by(|a, b| a.ratio().total_cmp(&b.ratio()));
        let row = readings[self.runs / 2];
        if row.ratio() > self.over {
            row.print(&name);
        }
        self.rows.push((family, name, row));
    }

    /// Prints the worst rows again, and a line for each family.
    pub fn summarize(mut self) -> Result<()> {
        ensure!(!self.rows.is_empty(), "no case has all of those words in its name");
        self.rows.sort_by(|a, b| b.2.ratio().total_cmp(&a.2.ratio()));
        println!("\nThe worst:");
        self.rows.iter().take(WORST).for_each(|(_, name, row)| row.print(name));
        let mut families = BTreeMap::<_, Vec<_>>::new();
        for (family, _, row) in &self.rows {
            families.entry(*family).or_default().push(*row);
        }
        println!("\n{:<24}   cases  median   worst  over {LIMIT}  and over the floor", "family");
        for (family, rows) in families {
            let (cases, over) = (rows.len(), rows.partition_point(|row| row.ratio() > LIMIT));
            let (median, worst) = (rows[cases / 2].ratio(), rows[0].ratio());
            let excessive = rows.iter().filter(|row| row.excess() > LIMIT).count();
            println!("{family:<24}{cases:>8}{median:>8.2}{worst:>8.2}{over:>10}{excessive:>20}");
        }
        Ok(())
    }
}

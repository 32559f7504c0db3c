//! The table of cases, and its summary.

use anyhow::{Result, ensure};
use std::collections::BTreeMap;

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
}

impl Row {
    fn ratio(self) -> f64 {
        self.ours / self.theirs
    }

    fn print(self, name: &str) {
        let (ours, theirs, ratio) = (self.ours * 1e6, self.theirs * 1e6, self.ratio());
        println!("{name:<72}{ours:>11.3}{theirs:>11.3}{ratio:>7.2}  {}", self.alternative);
    }
}

/// The rows so far, each with its family and its name.
#[derive(Debug)]
pub struct Report {
    rows: Vec<(&'static str, String, Row)>,
    over: f64,
}

impl Report {
    /// Starts a table of the rows whose ratio is above `over`.
    pub fn new(over: f64) -> Self {
        println!("{:<72}{:>11}{:>11}{:>7}", "us", "ours", "theirs", "ratio");
        Self { rows: Vec::new(), over }
    }

    pub fn add(&mut self, family: &'static str, name: String, row: Row) {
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
            families.entry(*family).or_default().push(row.ratio());
        }
        println!("\n{:<24}{:>8}{:>8}{:>8}  over {LIMIT}", "family", "cases", "median", "worst");
        for (family, ratios) in families {
            let (cases, over) = (ratios.len(), ratios.partition_point(|&ratio| ratio > LIMIT));
            let (median, worst) = (ratios[cases / 2], ratios[0]);
            println!("{family:<24}{cases:>8}{median:>8.2}{worst:>8.2}{over:>10}");
        }
        Ok(())
    }
}

//! `cargo xtask chart`

use crate::manual::{self, Table};
use anyhow::{Context, Result};
use plotters::{
    prelude::*,
    style::text_anchor::{HPos, Pos, VPos},
};
use xshell::Shell;

const PAGE: &str = "docs/performance.md";
const CHART: &str = "docs/performance.svg";

const AHEAD: RGBColor = RGBColor(0x2b, 0x6c, 0xb0);
const BEHIND: RGBColor = RGBColor(0xc0, 0x56, 0x21);
/// The ratios that the axis spans, and those that it marks.
const SPAN: std::ops::Range<f64> = 0.5..50.0;
const MARKS: [f64; 6] = [0.5, 1.0, 2.0, 5.0, 10.0, 20.0];
/// Sizes in pixels.
const WIDTH: u32 = 860;
const LABEL_WIDTH: u32 = 330;
const LINE_HEIGHT: u32 = 20;

/// Draws docs/performance.svg from the ratios in docs/performance.md
#[derive(Debug, clap::Args)]
pub struct Chart;

/// One line of the chart.
enum Line {
    Section(String),
    Bar { label: String, ratio: f64, peer: String },
}

impl Chart {
    pub fn run(self, shell: &Shell) -> Result<()> {
        Ok(shell.write_file(CHART, svg(shell)?)?)
    }
}

fn svg(shell: &Shell) -> Result<String> {
    let mut lines = Vec::new();
    for table in manual::tables(&shell.read_file(PAGE)?) {
        add_lines(&table, &mut lines)?;
    }
    draw(&lines)
}

/// Adds a bar for each row that has a ratio. A row that names no workload is a case of the one above.
fn add_lines(table: &Table, lines: &mut Vec<Line>) -> Result<()> {
    let column = |word| table.rows[0].iter().position(|title| title.to_lowercase().contains(word));
    let (Some(ratio), Some(peer), cores) = (column("ratio"), column("peer"), column("cores"))
    else {
        return Ok(());
    };
    lines.push(Line::Section(table.section.clone()));
    let (mut workload, mut case, mut rival) = ("", "", "");
    for row in table.rows[1..].iter().filter(|row| !row[ratio].is_empty()) {
        match row[0].strip_prefix('`').and_then(|cell| cell.split_once('`')) {
            Some((name, _)) => (workload, case) = (name, ""),
            None if row[0].is_empty() => {}
            None => case = &row[0],
        }
        let label = [workload, case, cores.map_or("", |cores| &row[cores])];
        // The first peer's name ends where its figure begins.
        let name = row[peer].split(|it: char| it.is_ascii_digit()).next();
        rival = name.filter(|name| !name.is_empty()).unwrap_or(rival);
        lines.push(Line::Bar {
            label: label.into_iter().filter(|it| !it.is_empty()).collect::<Vec<_>>().join(", "),
            ratio: row[ratio].parse().with_context(|| format!("{PAGE} has no ratio in {row:?}"))?,
            peer: rival.trim_end_matches([' ', ',']).to_owned(),
        });
    }
    Ok(())
}

fn draw(lines: &[Line]) -> Result<String> {
    let mut svg = String::new();
    let height = LINE_HEIGHT * (lines.len() as u32 + 3);
    let area = SVGBackend::with_string(&mut svg, (WIDTH, height)).into_drawing_area();
    area.fill(&WHITE)?;
    let font = FontDesc::new(FontFamily::SansSerif, 16.0, FontStyle::Normal);
    let top = lines.len() as f64;
    let mut chart = ChartBuilder::on(&area)
        .margin(10)
        .margin_left(LABEL_WIDTH)
        .x_label_area_size(2 * LINE_HEIGHT)
        .build_cartesian_2d(SPAN.log_scale().with_key_points(MARKS.into()), 0.0..top)?;
    (chart.configure_mesh().disable_y_mesh().disable_y_axis())
        .bold_line_style(BLACK.mix(0.12))
        .label_style(font.clone())
        .x_label_formatter(&|ratio| format!("{ratio}×"))
        .x_desc("How many times faster Hairspring is than the peer named")
        .draw()?;

    let plot = chart.plotting_area();
    let text = |words: &str, at, shift, font: &FontDesc<'static>, side| {
        let style = font.color(&BLACK).pos(Pos::new(side, VPos::Center));
        plot.draw(&(EmptyElement::at(at) + Text::new(words.to_owned(), (shift, 0), style)))
    };
    for (index, line) in lines.iter().enumerate() {
        let y = top - index as f64 - 0.5;
        match line {
            Line::Section(title) => {
                text(title, (SPAN.start, y), -8, &font.style(FontStyle::Bold), HPos::Right)?;
            }
            Line::Bar { label, ratio, peer } => {
                let colour = if *ratio < 1.0 { BEHIND } else { AHEAD };
                plot.draw(&Rectangle::new([(1.0, y - 0.35), (*ratio, y + 0.35)], colour.filled()))?;
                text(label, (SPAN.start, y), -8, &font, HPos::Right)?;
                text(peer, (ratio.max(1.0), y), 6, &font, HPos::Left)?;
            }
        }
    }
    area.present()?;
    drop((chart, area));
    Ok(svg)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_chart_shows_the_current_figures() -> Result<()> {
        let shell = crate::shell()?;
        assert!(svg(&shell)? == shell.read_file(CHART)?, "run `cargo xtask chart`");
        Ok(())
    }
}

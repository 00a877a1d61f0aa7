//! Medians, ratios and the table.

use std::collections::HashMap;
use std::process::Command;
use std::time::Duration;
use std::{fmt, iter};

use dirmesh_tests::Server;

use crate::instance::Product;
use crate::usage::mebibytes;
use crate::workloads::{Measure, Row, Target};

/// The result of one turn: a figure for each of its workload's rows.
#[derive(Clone)]
pub struct Sample {
    figures: Vec<f64>,
    /// Goes with the first row.
    cpu_micros: Option<f64>,
}

impl Sample {
    pub fn of(figure: f64) -> Self {
        Self { figures: vec![figure], cpu_micros: None }
    }

    pub fn rate(count: usize, elapsed: Duration) -> Self {
        Self::of(count as f64 / elapsed.as_secs_f64())
    }

    pub fn milliseconds(elapsed: Duration) -> Self {
        Self::of(elapsed.as_secs_f64() * 1e3)
    }

    /// In MiB.
    pub fn bytes(count: u64) -> Self {
        Self::of(mebibytes(count))
    }

    pub fn and(mut self, figure: f64) -> Self {
        self.figures.push(figure);
        self
    }

    pub fn with_cpu(self, cpu: Duration, count: usize) -> Self {
        Self { cpu_micros: Some(cpu.as_secs_f64() * 1e6 / count as f64), ..self }
    }

    /// For a rate whose operations each count as many.
    pub fn weighted(mut self, weight: usize) -> Self {
        self.figures[0] *= weight as f64;
        Self { cpu_micros: self.cpu_micros.map(|micros| micros / weight as f64), ..self }
    }

    pub fn describe(&self, rows: &[Row]) -> String {
        let figure = |(figure, row): (&f64, &Row)| format!("{} {}", rounded(*figure), row.measure.unit());
        let cpu = self.cpu_micros.map(|micros| format!("{} µs of CPU each", rounded(micros)));
        iter::zip(&self.figures, rows).map(figure).chain(cpu).collect::<Vec<_>>().join(", ")
    }
}

/// How one server did at one workload. It has no samples of one that it does not run.
#[derive(Clone)]
pub enum Cell {
    Samples(Vec<Sample>),
    Late,
    Failed,
}

/// One server's figure in one row.
#[derive(Clone, Copy)]
struct Median {
    figure: f64,
    cpu_micros: Option<f64>,
}

impl Cell {
    fn median(&self, row: usize) -> Option<Median> {
        let Self::Samples(samples) = self else { return None };
        Some(Median {
            figure: median(samples.iter().map(|sample| sample.figures[row]).collect())?,
            cpu_micros: median(samples.iter().filter_map(|sample| sample.cpu_micros).collect()).filter(|_| row == 0),
        })
    }

    fn text(&self, row: usize) -> String {
        match self {
            Self::Samples(_) => self.median(row).map(|median| rounded(median.figure)).unwrap_or_default(),
            Self::Late => "timed out".to_owned(),
            Self::Failed => "failed".to_owned(),
        }
    }
}

impl Median {
    /// How many times better this is than `peer`. Nothing if a figure was too small to be measured.
    fn ratio(self, peer: Self, measure: Measure) -> Option<f64> {
        let ratio = match measure {
            Measure::Rate(_) => self.figure / peer.figure,
            Measure::Cost(_) => peer.figure / self.figure,
            Measure::Cpu => peer.cpu_micros? / self.cpu_micros?,
        };
        ratio.is_finite().then_some(ratio)
    }
}

pub fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    Some(f64::midpoint(*values.get(values.len() / 2)?, values[(values.len() - 1) / 2]))
}

pub struct Report {
    products: Vec<Product>,
    /// Version 2.5 or 2.6.
    old_slapd: bool,
    /// dirmesh's figures so far, by their rows' names.
    ours: HashMap<String, f64>,
    rows: Vec<Vec<String>>,
}

impl Report {
    pub fn new(products: &[Product]) -> Self {
        let mut head = vec!["workload".to_owned(), "unit".to_owned()];
        head.extend(products.iter().map(Product::to_string));
        head.extend(["ratio", "target", "met"].map(String::from));
        head.extend(products.iter().map(|product| format!("{product}, CPU µs each")));
        let rule = (0..head.len()).map(|column| if column < 2 { "---" } else { "---:" }.to_owned()).collect();
        let old_slapd = products.contains(&Product::Slapd) && slapd_is_old();
        Self { products: products.to_vec(), old_slapd, ours: HashMap::new(), rows: vec![head, rule] }
    }

    /// `cells` are in the order of the servers.
    pub fn add(&mut self, rows: &[Row], cells: &[Cell]) {
        for (index, row) in rows.iter().enumerate() {
            let medians: Vec<_> = cells.iter().map(|cell| cell.median(index)).collect();
            let mut texts = vec![row.name.clone(), row.measure.unit().to_owned()];
            texts.extend(cells.iter().map(|cell| cell.text(index)));
            texts.extend(self.judge(row, &medians));
            texts.extend(
                medians.iter().map(|median| median.and_then(|m| m.cpu_micros).map(rounded).unwrap_or_default()),
            );
            self.rows.push(texts);
        }
    }

    /// The ratio to the best peer that finished, the target, and whether it was met.
    fn judge(&mut self, row: &Row, medians: &[Option<Median>]) -> [String; 3] {
        let finished = self.products.iter().zip(medians).filter_map(|(product, median)| Some((*product, (*median)?)));
        let (ours, peers): (Vec<_>, Vec<_>) = finished.partition(|(product, _)| *product == Product::Dirmesh);
        let ours = ours.first().map(|(_, median)| *median);
        self.ours.extend(ours.map(|ours| (row.name.clone(), ours.figure)));
        let ratios = || peers.iter().filter_map(|(product, peer)| Some((*product, ours?.ratio(*peer, row.measure)?)));

        let (target, met) = match row.target {
            Target::Times(times) => {
                // That target is set against slapd 2.7, which adds a member about four times as fast as 2.5 and 2.6.
                let is_handicapped = |product| row.name == "group-add" && product == Product::Slapd && self.old_slapd;
                let wanted = |product| if is_handicapped(product) { 4.0 * times } else { times };
                let mut target = format!("{times}x{}", if row.measure == Measure::Cpu { " by CPU" } else { "" });
                if is_handicapped(Product::Slapd) {
                    target += &format!(", {}x slapd", wanted(Product::Slapd));
                }
                let kept_up = |ours: Median| peers.iter().all(|(_, peer)| ours.figure >= peer.figure);
                let in_step = row.measure != Measure::Cpu || ours.is_some_and(kept_up);
                let met = ratios().map(|(product, ratio)| ratio >= wanted(product) && in_step).min();
                (target, met)
            }
            Target::AtMost(most) => {
                (format!("at most {}", thousands(most)), ours.map(|ours| ours.figure <= most as f64))
            }
            Target::Within(times, other) => {
                let met = ours.zip(self.ours.get(other)).map(|(ours, other)| ours.figure <= times * other);
                (format!("at most {times}x {other}"), met)
            }
            Target::None => (String::new(), None),
        };
        let ratio = ratios().map(|(_, ratio)| ratio).min_by(f64::total_cmp);
        let met = met.map_or("", |met| if met { "yes" } else { "no" });
        [ratio.map(|ratio| format!("{ratio:.2}x")).unwrap_or_default(), target, met.to_owned()]
    }
}

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let width = |column: usize| self.rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        for row in &self.rows {
            for (column, text) in row.iter().enumerate() {
                match column {
                    0 | 1 => write!(formatter, "| {text:<0$} ", width(column))?,
                    _ => write!(formatter, "| {text:>0$} ", width(column))?,
                }
            }
            writeln!(formatter, "|")?;
        }
        Ok(())
    }
}

fn slapd_is_old() -> bool {
    let banner = Command::new(Server::Slapd.binary()).arg("-VV").output().expect("slapd runs").stderr;
    ["slapd 2.5.", "slapd 2.6."].iter().any(|version| String::from_utf8_lossy(&banner).contains(version))
}

/// Three digits at the least, and thousands set apart.
fn rounded(value: f64) -> String {
    match value {
        ..10.0 => format!("{value:.2}"),
        10.0..100.0 => format!("{value:.1}"),
        _ => thousands(value.round() as u64),
    }
}

fn thousands(value: u64) -> String {
    if value < 1000 { value.to_string() } else { format!("{},{:03}", thousands(value / 1000), value % 1000) }
}

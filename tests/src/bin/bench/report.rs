//! Medians, ratios and the table.

use std::fmt;
use std::process::Command;
use std::time::Duration;

use dirmesh_tests::Server;

use crate::workloads::{Measure, Target, Workload};

/// The result of one turn, in its workload's unit.
#[derive(Clone, Copy)]
pub struct Sample {
    figure: f64,
    cpu_micros: Option<f64>,
}

impl Sample {
    pub fn of(figure: f64) -> Self {
        Self { figure, cpu_micros: None }
    }

    pub fn rate(count: usize, elapsed: Duration) -> Self {
        Self::of(count as f64 / elapsed.as_secs_f64())
    }

    pub fn milliseconds(elapsed: Duration) -> Self {
        Self::of(elapsed.as_secs_f64() * 1e3)
    }

    pub fn over(self, other: Self) -> Self {
        Self::of(self.figure / other.figure)
    }

    pub fn with_cpu(self, cpu: Duration, count: usize) -> Self {
        Self { cpu_micros: Some(cpu.as_secs_f64() * 1e6 / count as f64), ..self }
    }

    pub fn describe(self, workload: &Workload) -> String {
        let cpu = self.cpu_micros.map(|micros| format!(", {} µs of CPU each", rounded(micros))).unwrap_or_default();
        format!("{} {}{cpu}", rounded(self.figure), workload.measure.unit())
    }

    /// How many times better this is than `peer`.
    fn ratio(self, peer: Self, measure: Measure) -> Option<f64> {
        match measure {
            Measure::Rate(_) => Some(self.figure / peer.figure),
            Measure::Cost(_) => Some(peer.figure / self.figure),
            Measure::Cpu => Some(peer.cpu_micros? / self.cpu_micros?),
        }
    }
}

/// How one server did at one workload.
#[derive(Clone)]
pub enum Cell {
    Samples(Vec<Sample>),
    DidNotConverge,
    Failed,
}

impl Default for Cell {
    fn default() -> Self {
        Self::Samples(Vec::new())
    }
}

impl Cell {
    fn median(&self) -> Option<Sample> {
        let Self::Samples(samples) = self else { return None };
        Some(Sample {
            figure: median(samples.iter().map(|sample| sample.figure).collect())?,
            cpu_micros: median(samples.iter().filter_map(|sample| sample.cpu_micros).collect()),
        })
    }

    fn figure(&self) -> String {
        match (self, self.median()) {
            (_, Some(sample)) => rounded(sample.figure),
            (Self::DidNotConverge, _) => "did not converge".to_owned(),
            (Self::Samples(_), None) => String::new(),
            _ => "failed".to_owned(),
        }
    }
}

pub fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    Some(f64::midpoint(*values.get(values.len() / 2)?, values[(values.len() - 1) / 2]))
}

pub struct Report {
    servers: Vec<Server>,
    /// Version 2.5 or 2.6.
    old_slapd: bool,
    rows: Vec<Vec<String>>,
}

impl Report {
    pub fn new(servers: &[Server]) -> Self {
        let mut head = vec!["workload".to_owned(), "unit".to_owned()];
        head.extend(servers.iter().map(Server::to_string));
        head.extend(["ratio", "target", "met"].map(String::from));
        head.extend(servers.iter().map(|server| format!("{server}, CPU µs each")));
        let rule = (0..head.len()).map(|column| if column < 2 { "---" } else { "---:" }.to_owned()).collect();
        let old_slapd = servers.contains(&Server::Slapd) && slapd_is_old();
        Self { servers: servers.to_vec(), old_slapd, rows: vec![head, rule] }
    }

    /// `cells` are in the order of the servers.
    pub fn add(&mut self, workload: &Workload, cells: &[Cell]) {
        let comparison = self.compare(workload.measure, cells);
        let (target, met) = match workload.target {
            Target::Times(times) => {
                // That target is set against slapd 2.7, which adds a member about four times as fast as 2.5 and 2.6.
                let times = times * if workload.name == "group-add" && self.old_slapd { 4.0 } else { 1.0 };
                let judged_by = if workload.measure == Measure::Cpu { " by CPU" } else { "" };
                (format!("{times}x{judged_by}"), comparison.map(|(ratio, in_step)| ratio >= times && in_step))
            }
            Target::AtMost(most) => {
                (format!("at most {most}"), cells.iter().find_map(Cell::median).map(|ours| ours.figure <= most))
            }
            Target::None => (String::new(), None),
        };
        let ratio = comparison.map(|(ratio, _)| format!("{ratio:.2}x")).unwrap_or_default();
        let met = met.map_or("", |met| if met { "yes" } else { "no" });

        let mut row = vec![workload.name.to_owned(), workload.measure.unit().to_owned()];
        row.extend(cells.iter().map(Cell::figure));
        row.extend([ratio, target, met.to_owned()]);
        row.extend(cells.iter().map(|cell| cell.median().and_then(|s| s.cpu_micros).map(rounded).unwrap_or_default()));
        self.rows.push(row);
    }

    /// The ratio to the best peer that finished, and whether a workload judged by CPU also kept up the peers' rate.
    fn compare(&self, measure: Measure, cells: &[Cell]) -> Option<(f64, bool)> {
        let finished = self.servers.iter().zip(cells).filter_map(|(server, cell)| Some((*server, cell.median()?)));
        let (ours, peers): (Vec<_>, Vec<_>) = finished.partition(|(server, _)| *server == Server::Dirmesh);
        let (_, ours) = *ours.first()?;
        let ratio = peers.iter().filter_map(|(_, peer)| ours.ratio(*peer, measure)).min_by(f64::total_cmp)?;
        Some((ratio, measure != Measure::Cpu || peers.iter().all(|(_, peer)| ours.figure >= peer.figure)))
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

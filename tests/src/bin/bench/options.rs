//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use clap::builder::RangedU64ValueParser;

use crate::data::MIN_USERS;
use crate::instance::Product;
use crate::workloads::{self, Workload};

const USUAL_USERS: usize = 100_000;
const USUAL_DEADLINE: Duration = Duration::from_secs(40);

/// Measures dirmesh beside a tuned slapd and a tuned 389 DS, and prints a Markdown table.
#[derive(Parser)]
pub struct Options {
    /// Users on one node or two. Three nodes hold a tenth as many.
    #[arg(long, default_value_t = USUAL_USERS, value_parser = at_least(MIN_USERS))]
    pub users: usize,
    /// A figure is the median of this many turns.
    #[arg(long, default_value_t = 3, value_parser = RangedU64ValueParser::<usize>::new().range(1..=50))]
    pub rounds: usize,
    /// The length of a turn. Writes to one node get twice as long, or end when their requests run out.
    #[arg(long, default_value = "1", value_parser = seconds)]
    pub seconds: Duration,
    /// The servers to measure, separated by commas.
    #[arg(long, value_delimiter = ',', default_value = "dirmesh,slapd,389")]
    pub servers: Vec<Product>,
    /// The workloads and groups to run, separated by commas; all by default.
    #[arg(long, value_delimiter = ',')]
    workloads: Vec<String>,
    /// The workloads and groups to leave out.
    #[arg(long, value_delimiter = ',')]
    skip: Vec<String>,
    /// Print the chosen workloads by group, and run none.
    #[arg(long)]
    pub list: bool,
    /// Clients use LDAPS.
    #[arg(long)]
    pub tls: bool,
    /// The seconds that `sustained` writes for.
    #[arg(long, default_value = "600", value_parser = seconds)]
    pub sustain: Duration,
    /// The nodes of `sim-mesh` and `sim-hubs`.
    #[arg(long, default_value_t = 100, value_parser = RangedU64ValueParser::<usize>::new().range(2..=4095))]
    pub simulated_nodes: usize,
    /// The seconds that an import, a command, a reply or an agreement between nodes may take
    /// [default: 40 for each 100,000 users].
    #[arg(long, value_parser = seconds)]
    deadline: Option<Duration>,
    /// Decides the data and the requests.
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
    /// Where the servers keep their data; beside this program by default, since /tmp may not be on a disk.
    #[arg(long)]
    pub dir: Option<PathBuf>,
}

impl Options {
    pub fn deadline(&self) -> Duration {
        self.deadline.unwrap_or(USUAL_DEADLINE.mul_f64(self.users.div_ceil(USUAL_USERS) as f64))
    }

    /// With those that their targets are set against, and without those that none of the servers runs.
    pub fn chosen(&self) -> Result<Vec<Workload>> {
        let mut all = workloads::all(self.sustain, self.simulated_nodes);
        let is_named = |workload: &Workload, name: &String| name == workload.name() || name == workload.group;
        for name in self.workloads.iter().chain(&self.skip) {
            let known = all.iter().any(|workload| is_named(workload, name));
            ensure!(known, "no workload or group is named `{name}`; `--list` shows them");
        }
        let is_among = |workload: &Workload, names: &[String]| names.iter().any(|name| is_named(workload, name));
        all.retain(|workload| {
            !is_among(workload, &self.skip) && self.servers.iter().any(|server| workload.products.contains(server))
        });
        let is_asked = |workload: &Workload| self.workloads.is_empty() || is_among(workload, &self.workloads);
        let baselines: Vec<_> =
            all.iter().filter(|workload| is_asked(workload)).filter_map(Workload::baseline).collect();
        all.retain(|workload| is_asked(workload) || baselines.contains(&workload.name()));
        ensure!(!all.is_empty(), "these servers run none of these workloads; change `--servers` or `--skip`");
        Ok(all)
    }
}

fn at_least(least: usize) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(least as u64..=u64::from(u32::MAX))
}

fn seconds(text: &str) -> Result<Duration> {
    Duration::try_from_secs_f64(text.parse()?).ok().filter(|time| !time.is_zero()).context("it must be above 0")
}

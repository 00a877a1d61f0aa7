//! Harm that is done behind the judge's back, to show that it notices.

use std::time::Duration;

use anyhow::{Context, Result};
use clap::ValueEnum;
use dirmesh_tests::entry::{person, person_dn};
use dirmesh_tests::{Proxy, Signal};
use rustix::process::{Pid, WaitId, WaitIdOptions, kill_process, waitid};

use crate::faults::Faults;
use crate::site::{READ_ONLY, Site};

#[derive(Clone, Copy, ValueEnum)]
pub enum Sabotage {
    /// Delete an entry
    Lose,
    /// Undelete an entry
    Revive,
    /// Keep a write from one node
    Diverge,
    /// End a node
    Exit,
    /// Restore a node, which then needs a repair
    Repair,
    /// Leave connections open, more in each round
    Leak,
}

impl Sabotage {
    /// Runs after each round's faults have ended.
    pub fn commit(self, site: &mut Site, faults: &mut Faults, patience: Duration) -> Result<()> {
        let (cluster, dn) = (&site.cluster, person_dn("victim"));
        match self {
            Self::Lose => {
                cluster.at(1).add(person("victim"));
                cluster[1].admin().delete(&dn);
            }
            Self::Revive => {
                cluster.at(1).add(person("victim"));
                cluster.at(1).delete(&dn);
                cluster[1].run("undelete", &[&dn]).success();
            }
            Self::Diverge => {
                cluster.isolate(READ_ONLY, Proxy::stall);
                cluster.at(1).add(person("victim"));
            }
            Self::Exit => {
                let pid = Pid::from_raw(cluster[1].pid().try_into()?).context("no process")?;
                kill_process(pid, Signal::KILL)?;
                waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT)?;
            }
            Self::Repair => {
                cluster.at(2).add(person("victim"));
                faults.restore(2, true, site, patience)?;
                site.cluster.at(2).add(person("hasty"));
                faults.end_all(site)?;
            }
            Self::Leak => (0..30).for_each(|_| std::mem::forget(cluster[1].admin())),
        }
        Ok(())
    }
}

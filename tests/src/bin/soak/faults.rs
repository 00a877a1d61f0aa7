//! What goes wrong during a round. Faults overlap, and each ends by itself or with the round.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use dirmesh_tests::Proxy;
use fastrand::Rng;

use crate::judge::patiently;
use crate::site::{MORTAL, NODES, READ_ONLY, Site, Variant, WRITABLE};

/// Longer than a link's timeout, so that some stalls end a link and some do not.
const LONGEST_MILLIS: u64 = 15_000;

pub struct Faults {
    rng: Rng,
    active: Vec<(Instant, Fault)>,
    /// How often each kind has struck.
    pub counts: BTreeMap<&'static str, u64>,
    /// A line for each beginning and end, for whoever looks into a failure.
    pub journal: Vec<String>,
    started: Instant,
}

#[derive(Clone, Debug)]
enum Fault {
    Cut(Vec<Link>),
    Stall(Vec<Link>),
    /// Each connection breaks after this many bytes.
    Choke(Vec<Link>, usize),
    Kill(usize),
    Stop(usize),
    FullDisk(usize),
    /// By this many seconds.
    ClockStep(usize, i64),
    Reload(usize, Variant),
    Backup(usize),
}

/// A consumer and its provider.
type Link = (usize, usize);

impl Faults {
    pub fn new(rng: Rng) -> Self {
        Self { rng, active: Vec::new(), counts: BTreeMap::new(), journal: Vec::new(), started: Instant::now() }
    }

    pub fn strike(&mut self, site: &mut Site) -> Result<()> {
        let fault = self.choose();
        self.begin(fault, site)
    }

    pub fn end_due(&mut self, site: &mut Site) -> Result<()> {
        let due = self.active.extract_if(.., |(end, _)| *end <= Instant::now()).collect();
        self.end(due, site)
    }

    pub fn end_all(&mut self, site: &mut Site) -> Result<()> {
        let all = std::mem::take(&mut self.active);
        self.end(all, site)
    }

    /// Puts a node back to its backup, once one peer has all its writes, so that none may be lost. Its client must wait
    /// meanwhile, and no other node may be put back before all agree: it could be that one peer.
    ///
    /// A node that comes back `isolated` writes before it has caught up, which only a comparison can mend.
    pub fn restore(&mut self, id: usize, isolated: bool, site: &mut Site, patience: Duration) -> Result<()> {
        self.end_all(site)?;
        // CSNs sort as text, and their third field is the server id.
        let own = |cookie: Vec<String>| cookie.into_iter().find(|csn| csn.contains(&format!("#{id:03x}#")));
        let last = own(site.cluster[id].status().cookie);
        patiently(patience, &format!("a peer has the writes of node {id}"), || {
            let mut peers = WRITABLE.into_iter().filter(|&peer| peer != id);
            let handed_on = peers.any(|peer| own(site.cluster[peer].status().cookie) >= last);
            if handed_on { Ok(()) } else { Err(format!("none has {last:?}")) }
        })?;
        if isolated {
            self.begin(Fault::Cut(links_between(|node| node == id)), site)?;
        }
        *self.counts.entry("restores").or_default() += 1;
        self.note(format!("restore node {id}"));
        site.restore(id);
        Ok(())
    }

    fn choose(&mut self) -> Fault {
        let rng = &mut self.rng;
        let (any, mortal) = (NODES[rng.usize(..NODES.len())], MORTAL[rng.usize(..MORTAL.len())]);
        let sides = rng.u32(1..(1 << NODES.len()) - 1) << 1;
        let links = if rng.bool() {
            links_between(|node| sides >> node & 1 == 1)
        } else {
            all_links().filter(|_| rng.u32(..3) == 0).collect()
        };
        match rng.u32(..14) {
            0 | 1 => Fault::Cut(links),
            2 | 3 => Fault::Stall(links),
            4 => Fault::Choke(links, rng.usize(2_000..50_000)),
            5 | 6 => Fault::Kill(mortal),
            7 => Fault::Stop(mortal),
            8 | 9 => Fault::FullDisk(any),
            10 => Fault::ClockStep(any, rng.i64(-2..=2) * [1, 60, 86_400][rng.usize(..3)] + 1),
            11 | 12 => Fault::Reload(any, Variant { without_peer: rng.choice(WRITABLE), with_index: rng.bool() }),
            _ => Fault::Backup(mortal),
        }
    }

    fn begin(&mut self, fault: Fault, site: &mut Site) -> Result<()> {
        let end = Instant::now() + Duration::from_millis(self.rng.u64(..LONGEST_MILLIS));
        if matches!(fault, Fault::Kill(id) | Fault::Stop(id) if !site.cluster[id].is_started()) {
            return Ok(());
        }
        self.note(format!("begin {fault:?}"));
        *self.counts.entry(fault.kind()).or_default() += 1;
        match &fault {
            Fault::Cut(links) => for_links(site, links, Proxy::cut),
            Fault::Stall(links) => for_links(site, links, Proxy::stall),
            Fault::Choke(links, bytes) => for_links(site, links, |link| link.cut_after(*bytes)),
            Fault::Kill(id) => site.cluster[*id].kill(),
            Fault::Stop(id) => site.cluster[*id].stop(),
            Fault::FullDisk(id) => site.fill_disk(*id)?,
            Fault::ClockStep(id, seconds) => site.set_clock(*id, *seconds)?,
            Fault::Reload(id, variant) => site.reload(*id, *variant),
            Fault::Backup(id) => site.back_up(*id),
        }
        self.active.push((end, fault));
        Ok(())
    }

    fn end(&mut self, faults: Vec<(Instant, Fault)>, site: &mut Site) -> Result<()> {
        for (_, fault) in faults {
            self.note(format!("end {fault:?}"));
            match fault {
                Fault::Cut(links) | Fault::Stall(links) | Fault::Choke(links, _) => {
                    for_links(site, &links, Proxy::heal)
                }
                Fault::Kill(id) | Fault::Stop(id) => site.start(id),
                Fault::FullDisk(id) => site.free_disk(id),
                Fault::ClockStep(id, _) => site.set_clock(id, 0)?,
                Fault::Reload(id, _) => site.reload(id, Variant::default()),
                Fault::Backup(_) => {}
            }
        }
        Ok(())
    }

    fn note(&mut self, event: String) {
        self.journal.push(format!("{:.3} s: {event}", self.started.elapsed().as_secs_f64()));
    }
}

impl Fault {
    fn kind(&self) -> &'static str {
        match self {
            Self::Cut(_) | Self::Choke(..) => "cuts",
            Self::Stall(_) => "stalls",
            Self::Kill(_) => "kills",
            Self::Stop(_) => "stops",
            Self::FullDisk(_) => "full disks",
            Self::ClockStep(..) => "clock steps",
            Self::Reload(..) => "reloads",
            Self::Backup(_) => "backups",
        }
    }
}

fn all_links() -> impl Iterator<Item = Link> {
    let pairs = NODES.into_iter().flat_map(|consumer| NODES.map(|provider| (consumer, provider)));
    pairs.filter(|&(consumer, provider)| consumer != provider && provider != READ_ONLY)
}

fn links_between(side: impl Fn(usize) -> bool) -> Vec<Link> {
    all_links().filter(|&(consumer, provider)| side(consumer) != side(provider)).collect()
}

fn for_links(site: &Site, links: &[Link], act: impl Fn(&Proxy)) {
    links.iter().for_each(|&(consumer, provider)| act(site.cluster.link(consumer, provider)));
}

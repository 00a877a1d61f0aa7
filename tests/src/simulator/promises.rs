//! The end of a story: the network heals, and every promise must hold.

use std::time::Duration;

use super::expected::Expected;
use super::facts::records;
use super::link::TIMING;
use super::listing::{Lines, difference, lines, listing, text};
use super::node::Node;
use super::{Attr, Broken, Event, Failure, World};

const GLANCE: Duration = Duration::from_millis(200);

impl World<'_> {
    pub fn heal(&mut self) -> Result<(), Failure> {
        self.play(&Event::Mend)?;
        self.settle()?;
        self.check_ledger()?;
        self.check_directories()
    }

    /// The DNs that a node shows, and at each the values of one attribute.
    pub fn values(&self, node: usize, attr: Attr) -> Result<Vec<(String, Vec<String>)>, Failure> {
        let listing = listing(&self.nodes[node].store.snapshot()?)?;
        Ok(listing.into_iter().map(|(dn, shown)| (dn, shown.values[attr as usize].clone())).collect())
    }

    /// Runs until the nodes claim to agree. Whether they do is for the checks to say.
    pub(super) fn settle(&mut self) -> Result<(), Failure> {
        let deadline = self.now + TIMING.compare_every * (20 + 4 * self.nodes.len() as u32);
        while let Some(unrest) = self.unrest()? {
            if self.now >= deadline {
                // A missing write says more than the links that keep looking for it.
                self.check_ledger()?;
                return Err(Broken::Stuck.because(unrest));
            }
            self.run_for(GLANCE)?;
        }
        Ok(())
    }

    fn unrest(&self) -> Result<Option<String>, Failure> {
        let needed = |ends: [usize; 2]| ends.iter().all(|&end| !self.nodes[end].retired);
        if let Some(link) = self.links.iter().find(|link| needed(link.ends) && !link.is_live()) {
            return Ok(Some(format!("node {}'s link to node {} is not live", link.ends[0], link.ends[1])));
        }
        let mut first = None;
        for node in self.survivors() {
            let summary = node.summary()?;
            let state = (summary.holding, summary.cookie, summary.digest);
            let (number, agreed) = first.get_or_insert_with(|| (node.number, state.clone()));
            if *agreed != state {
                return Ok(Some(format!("node {number} has {agreed:?}, and node {} has {state:?}", node.number)));
            }
            if node.sync_at.is_some() {
                return Ok(Some(format!("node {} keeps writing", node.number)));
            }
        }
        Ok(None)
    }

    fn check_ledger(&mut self) -> Result<(), Failure> {
        let mut checked = None;
        for node in self.nodes.iter().filter(|node| !node.retired) {
            let (facts, who) = (node.facts()?, format!("node {}", node.number));
            if checked.as_ref() != Some(&facts) {
                self.ledger.check_owed(&who, &facts)?;
                self.ledger.check_held(&who, &facts)?;
                checked = Some(facts);
            }
        }
        Ok(())
    }

    fn check_directories(&mut self) -> Result<(), Failure> {
        let first = self.survivors().next().expect("the last node is never retired");
        let snapshot = first.store.snapshot()?;
        let records = records(&snapshot)?;
        let expected = Expected::of(&records);
        if let Some(difference) = difference(&listing(&snapshot)?, &expected.listing()) {
            return Err(Broken::WrongView.because(format!("on node {}, {difference}", first.number)));
        }
        let conflicts = snapshot.conflicts()?;
        if let Some(uuid) =
            expected.conflicts().iter().find(|&&uuid| conflicts.iter().all(|listed| listed.uuid != uuid))
        {
            return Err(Broken::Unlisted.because(format!("node {} does not list entry {uuid}", first.number)));
        }
        let shown = lines(&snapshot)?;
        for node in self.survivors().skip(1) {
            check_same(node, first, &shown)?;
            let listed = node.store.snapshot()?.conflicts()?;
            if listed != conflicts {
                let detail = format!("node {} lists {conflicts:?}, and node {} {listed:?}", first.number, node.number);
                return Err(Broken::Unlisted.because(detail));
            }
        }
        self.survivors().try_for_each(Node::verify)?;
        drop(snapshot);
        self.figures.conflicts += conflicts.len() as u64;
        Ok(())
    }
}

fn check_same(node: &Node, first: &Node, shown: &[Lines]) -> Result<(), Failure> {
    let differ =
        |what: String| Err(Broken::Diverged.because(format!("nodes {} and {} {what}", first.number, node.number)));
    let ours = lines(&node.store.snapshot()?)?;
    if let Some(at) = (0..ours.len().max(shown.len())).find(|&at| ours.get(at) != shown.get(at)) {
        let [theirs, ours] = [shown.get(at), ours.get(at)].map(|entry| {
            entry.map_or("nothing".into(), |(dn, lines)| format!("{} ({})", text(dn), text(&lines.join(&b"; "[..]))))
        });
        return differ(format!("show {theirs} and {ours}"));
    }
    if node.facts()? != first.facts()? {
        return differ("have one digest but different facts".into());
    }
    Ok(())
}

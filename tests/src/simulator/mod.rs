//! Plays histories against the real stores and links, on virtual time, and checks the five promises.
//!
//! A seed gives a [`Story`], and a story always plays the same way: nothing here reads a clock, starts a thread or
//! draws from anything but the story's seed. So a failure replays exactly, and [`shrink`] can cut it down.

mod client;
mod expected;
mod facts;
mod failure;
mod generate;
mod ledger;
mod link;
mod listing;
mod node;
mod promises;
mod sabotage;
mod shrink;
mod single_server;
mod story;
mod traffic;
mod world;

use std::panic::{AssertUnwindSafe, catch_unwind};

pub use client::{Attr, Edit, Op, Settlement, TOP, Value};
pub use failure::{Broken, Failure};
pub use sabotage::Saboteur;
pub use shrink::{report, shrink};
pub use story::{Event, Story, Topology};
pub use traffic::{Traffic, traffic};
pub use world::{Figures, World};

impl Story {
    /// Plays the events, heals the network, and checks every promise.
    pub fn play(&self) -> Result<Figures, Failure> {
        self.play_telling(None)
    }

    fn play_telling(&self, mut told: Option<&mut Vec<String>>) -> Result<Figures, Failure> {
        let run = AssertUnwindSafe(|| {
            let mut world = World::new(self)?;
            for event in &self.events {
                told.iter_mut().for_each(|told| told.push(world.describe(event)));
                let refusal = world.play(event)?;
                if let (Some(refusal), Some(line)) = (refusal, told.as_mut().and_then(|told| told.last_mut())) {
                    *line += &format!(" Refused: {refusal}.");
                }
            }
            told.iter_mut().for_each(|told| told.push("The network heals.".into()));
            world.heal()?;
            Ok(world.figures)
        });
        catch_unwind(run).unwrap_or_else(|panic| {
            let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            Err(Broken::Stopped.because(format!("a panic: {}", text.unwrap_or("no message"))))
        })
    }
}

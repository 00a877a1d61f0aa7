//! What a small difference between two nodes costs, in a small directory and in a large one.

use std::path::Path;

use anyhow::Result;
use dirmesh_tests::Server;

use crate::Turn;
use crate::data::Directory;
use crate::mesh::{self, Mesh};
use crate::report::Sample;

pub const SMALL_USERS: usize = 1000;

#[derive(Clone, Copy)]
pub enum Job {
    Small(mesh::Job),
    Large(mesh::Job),
    /// How many times longer healing takes in the large directory.
    Growth,
}

pub struct Healing<'a> {
    small: Mesh<'a>,
    large: Mesh<'a>,
}

impl<'a> Healing<'a> {
    pub fn new(server: Server, small: &'a Directory, large: &'a Directory, parent: &'a Path) -> Self {
        Self { small: Mesh::new(server, 2, small, parent), large: Mesh::new(server, 2, large, parent) }
    }

    pub fn measure(&mut self, job: Job, turn: Turn) -> Result<Sample> {
        match job {
            Job::Small(job) => self.small.measure(job, turn),
            Job::Large(job) => self.large.measure(job, turn),
            Job::Growth => {
                let small = self.small.measure(mesh::Job::Heal, turn)?;
                Ok(self.large.measure(mesh::Job::Heal, turn)?.over(small))
            }
        }
    }
}

//! Narrows a difference between two nodes' digests down to records: groups, then buckets, then one list per bucket.

use super::{Request, Source};
use crate::{Bucket, Digest};

const FAN_OUT: u16 = Bucket::FAN_OUT;

/// The digests of all groups, or of the buckets in one.
pub(super) fn digests<S: Source>(source: &S, group: Option<u8>) -> Result<Vec<Digest>, S::Error> {
    let (first, width) = group.map_or((0, FAN_OUT), |group| (u16::from(group) * FAN_OUT, 1));
    let mut sums = vec![Digest::default(); usize::from(FAN_OUT)];
    for (Bucket(bucket), digest) in source.buckets(first..first + width * FAN_OUT)? {
        let sum = &mut sums[usize::from((bucket - first) / width)];
        *sum = *sum + digest;
    }
    Ok(sums)
}

/// The consumer's side of one comparison. One request is outstanding at a time.
#[derive(Default)]
pub(super) struct Comparison {
    /// The groups that differ and have not been looked into.
    groups: Vec<u8>,
    stage: Stage,
}

#[derive(Default)]
enum Stage {
    #[default]
    Start,
    Asked(Option<u8>),
    Answered(Option<u8>, Vec<Digest>),
    Repairing,
    NextGroup,
}

impl Comparison {
    /// Returns whether digests were asked for.
    pub(super) fn answered(&mut self, theirs: Vec<Digest>) -> bool {
        let Stage::Asked(group) = self.stage else { return false };
        self.stage = Stage::Answered(group, theirs);
        true
    }

    pub(super) fn repaired(&mut self) {
        self.stage = Stage::NextGroup;
    }

    /// Adds the next request to `requests`, if one is due. Returns whether the comparison is over.
    pub(super) fn advance<S: Source>(&mut self, local: &S, requests: &mut Vec<Request>) -> Result<bool, S::Error> {
        let group = match &self.stage {
            Stage::Asked(_) | Stage::Repairing => return Ok(false),
            Stage::Start => None,
            Stage::NextGroup => match self.groups.pop() {
                Some(group) => Some(group),
                None => return Ok(true),
            },
            Stage::Answered(group, theirs) => {
                // Where the provider has nothing, there is nothing to pull.
                let pairs = (0u8..).zip(digests(local, *group)?.into_iter().zip(theirs));
                let differing = pairs.filter(|(_, (ours, theirs))| ours != *theirs && **theirs != Digest::default());
                let parts: Vec<u8> = differing.map(|(part, _)| part).collect();
                match group {
                    None => self.groups = parts,
                    Some(_) if parts.is_empty() => {}
                    Some(group) => {
                        let buckets = parts.iter().map(|&part| Bucket(u16::from(*group) * FAN_OUT + u16::from(part)));
                        let lists = buckets.map(|bucket| Ok((bucket, local.bucket(bucket)?)));
                        requests.push(Request::Repair(lists.collect::<Result<_, _>>()?));
                        self.stage = Stage::Repairing;
                        return Ok(false);
                    }
                }
                self.stage = Stage::NextGroup;
                return self.advance(local, requests);
            }
        };
        self.stage = Stage::Asked(group);
        requests.push(Request::Digests { group });
        Ok(false)
    }
}

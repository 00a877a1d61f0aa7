//! The order in which slow hashes get a thread.
//!
//! Whoever has used the least time of late goes first, so neither many hashes nor costly ones keep others from logging
//! in. When there is no more room, whoever has the most waiting loses one.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

/// Time used counts for this long at most, so a busy asker gets a turn however many others keep coming.
const PERIOD: Duration = Duration::from_secs(10);

/// Stands for an address or an account.
pub(super) type Asker = u64;

pub(super) struct Queue<T> {
    /// None is empty. Each item has its place in the order of arrival.
    lines: HashMap<Asker, VecDeque<(u64, T)>>,
    arrivals: u64,
    room: usize,
    used: HashMap<Asker, Duration>,
    period_began: Instant,
}

impl<T> Queue<T> {
    pub fn new(room: usize, now: Instant) -> Self {
        Self { lines: HashMap::new(), arrivals: 0, room, used: HashMap::new(), period_began: now }
    }

    /// If there is no room, this item or another is dropped.
    pub fn push(&mut self, asker: Asker, item: T) {
        self.arrivals += 1;
        self.lines.entry(asker).or_default().push_back((self.arrivals, item));
        if self.room > 0 {
            self.room -= 1;
            return;
        }
        let longest = self.lines.iter().max_by_key(|(_, line)| (line.len(), line.back().map(|(place, _)| *place)));
        if let Some((&asker, _)) = longest {
            self.take(asker, VecDeque::pop_back);
        }
    }

    pub fn pop(&mut self) -> Option<(Asker, T)> {
        let rank = |(asker, line): &(&Asker, &VecDeque<(u64, T)>)| {
            (self.used.get(asker).copied().unwrap_or_default(), line.front().map(|(place, _)| *place))
        };
        let asker = *self.lines.iter().min_by_key(rank)?.0;
        self.room += 1;
        Some((asker, self.take(asker, VecDeque::pop_front)?))
    }

    pub fn charge(&mut self, asker: Asker, time: Duration, now: Instant) {
        if now - self.period_began >= PERIOD {
            self.used.clear();
            self.period_began = now;
        }
        *self.used.entry(asker).or_default() += time;
    }

    fn take(&mut self, asker: Asker, end: impl FnOnce(&mut VecDeque<(u64, T)>) -> Option<(u64, T)>) -> Option<T> {
        let Entry::Occupied(mut line) = self.lines.entry(asker) else { return None };
        let (_, item) = end(line.get_mut())?;
        if line.get().is_empty() {
            line.remove();
        }
        Some(item)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FLOOD: Asker = 1;
    const USER: Asker = 2;

    fn drain(queue: &mut Queue<char>) -> String {
        std::iter::from_fn(|| queue.pop()).map(|(_, item)| item).collect()
    }

    #[test]
    fn a_full_queue_drops_the_latest_of_the_longest_line() {
        let mut queue = Queue::new(3, Instant::now());
        for _ in 0..2 {
            "abcd".chars().for_each(|item| queue.push(FLOOD, item));
            queue.push(USER, 'u');
            queue.push(USER, 'v');
            assert_eq!(drain(&mut queue), "abu");
        }
    }

    #[test]
    fn who_has_used_less_time_goes_first_until_that_is_forgotten() {
        let (began, millis) = (Instant::now(), Duration::from_millis);
        let mut queue = Queue::new(8, began);
        queue.charge(FLOOD, millis(900), began);
        for (now, order) in [(began, "uva"), (began + PERIOD, "auv")] {
            queue.charge(USER, millis(20), now);
            [(FLOOD, 'a'), (USER, 'u'), (USER, 'v')].into_iter().for_each(|(asker, item)| queue.push(asker, item));
            assert_eq!(drain(&mut queue), order);
        }
    }
}

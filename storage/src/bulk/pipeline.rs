//! Spreads a stream of jobs over the cores, and keeps their order.

use std::num::NonZero;
use std::sync::mpsc;
use std::thread;

use parking_lot::Mutex;

use super::error::Result;

/// Beyond this many, reading the input and taking the output set the pace.
const MAX_WORKERS: usize = 8;
/// A queue of finished jobs that lets the workers go on while the taker waits for a sync.
pub(super) const DEEP: usize = 64;

pub(super) fn worker_count() -> usize {
    thread::available_parallelism().map_or(1, NonZero::get).min(MAX_WORKERS)
}

/// Hands a worker its jobs. The input is advanced by one worker at a time.
pub(super) struct Jobs<'a, In, Out> {
    input: &'a Mutex<dyn Iterator<Item = Result<In>> + Send + 'a>,
    order: mpsc::SyncSender<mpsc::Receiver<Result<Out>>>,
}

impl<In, Out> Jobs<'_, In, Out> {
    /// Returns once the input has ended, or the taker has given up.
    pub(super) fn serve(self, mut work: impl FnMut(In) -> Result<Out>) {
        loop {
            let mut input = self.input.lock();
            let (done, output) = mpsc::sync_channel(1);
            let Some(job) = input.next().filter(|_| self.order.send(output).is_ok()) else { return };
            drop(input);
            // If the taker has gone, the next round finds that out.
            let _ = done.send(job.and_then(&mut work));
        }
    }
}

/// Runs each worker on a thread of its own, and `take` on this one, until the first error. Returns what the workers do.
pub(super) fn run<In, Out: Send, End: Send, Worker: FnOnce(Jobs<'_, In, Out>) -> End + Send>(
    input: impl Iterator<Item = Result<In>> + Send,
    workers: impl IntoIterator<Item = Worker>,
    queued_jobs: usize,
    mut take: impl FnMut(Out) -> Result<()>,
) -> Result<Vec<End>> {
    let input = &Mutex::new(input.fuse());
    thread::scope(|scope| {
        let (order, outputs) = mpsc::sync_channel(queued_jobs);
        let start = move |worker: Worker| {
            let order = order.clone();
            scope.spawn(move || worker(Jobs { input, order }))
        };
        let threads: Vec<_> = workers.into_iter().map(start).collect();
        // An output is missing only if its worker has panicked.
        let taken = outputs.into_iter().map_while(|output| output.recv().ok()).try_for_each(|output| take(output?));
        let ends =
            threads.into_iter().map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        let ends = ends.collect();
        taken.map(|()| ends)
    })
}

/// The same for work that keeps nothing from one job to the next.
pub(super) fn map<In, Out: Send>(
    input: impl Iterator<Item = Result<In>> + Send,
    work: impl Fn(In) -> Result<Out> + Sync,
    take: impl FnMut(Out) -> Result<()>,
) -> Result<()> {
    let work = &work;
    run(input, (0..worker_count()).map(|_| move |jobs: Jobs<'_, In, Out>| jobs.serve(work)), DEEP, take).map(drop)
}

/// Groups items until their weights add up to `full`. An error comes after the items before it.
pub(super) fn batches<T>(
    items: impl Iterator<Item = Result<T>>,
    full: usize,
    weigh: impl Fn(&T) -> usize,
) -> impl Iterator<Item = Result<Vec<T>>> {
    let mut items = items.peekable();
    std::iter::from_fn(move || {
        let (mut batch, mut weight) = (Vec::new(), 0);
        while weight < full
            && let Some(Ok(item)) = items.next_if(Result::is_ok)
        {
            weight += weigh(&item);
            batch.push(item);
        }
        if batch.is_empty() { items.next()?.err().map(Err) } else { Some(Ok(batch)) }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bulk::BulkError;

    #[test]
    fn outputs_keep_their_order_up_to_the_first_error() {
        let numbers = (0..).map(|number| if number == 5000 { Err(BulkError::Changed) } else { Ok(number) });
        let mut taken = Vec::new();
        let outcome = map(batches(numbers, 30, |&number| number % 7), Ok, |batch| {
            taken.extend(batch);
            Ok(())
        });
        assert!(matches!(outcome, Err(BulkError::Changed)));
        assert!(taken.into_iter().eq(0..5000));
    }
}

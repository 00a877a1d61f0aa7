//! The layer against a plain ordered map, with the power cut at every step.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;

use super::*;

const OVERLAY_BYTES: u64 = 1500;

/// Two files whose unsynced writes a crash drops or tears.
#[derive(Default)]
struct Disk {
    synced: [Vec<u8>; 2],
    unsynced: [Vec<(usize, Vec<u8>)>; 2],
    /// The calls that succeed before the power goes.
    calls_left: Option<usize>,
    out_of_space: bool,
}

impl Disk {
    fn call(&mut self) -> io::Result<()> {
        match &mut self.calls_left {
            Some(0) => return Err(io::Error::other("power cut")),
            Some(left) => *left -= 1,
            None => {}
        }
        Ok(())
    }

    /// Applies the unsynced writes, 16 bytes at a time, to the extent that `survives` says.
    fn settle(&mut self, file: usize, mut survives: impl FnMut() -> bool) {
        for (offset, bytes) in std::mem::take(&mut self.unsynced[file]) {
            let content = &mut self.synced[file];
            content.resize(content.len().max(offset + bytes.len()), 0);
            for (target, piece) in content[offset..].chunks_mut(16).zip(bytes.chunks(16)).filter(|_| survives()) {
                target[..piece.len()].copy_from_slice(piece);
            }
        }
    }
}

struct ModelFile(Arc<Mutex<Disk>>, usize);

impl LogFile for ModelFile {
    fn read_all(&self) -> io::Result<Vec<u8>> {
        Ok(self.0.lock().synced[self.1].clone())
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let mut disk = self.0.lock();
        // Zeros only reserve space, and the model's files read as zeros anyway.
        if bytes == [0; 4096] {
            return if disk.out_of_space { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) };
        }
        disk.call()?;
        disk.unsynced[self.1].push((offset as usize, bytes.to_vec()));
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut disk = self.0.lock();
        disk.call()?;
        if disk.out_of_space {
            return Err(io::ErrorKind::StorageFull.into());
        }
        disk.settle(self.1, || true);
        Ok(())
    }

    /// Clearing is not synced, so the old records may all come back.
    fn clear(&self) -> io::Result<()> {
        self.0.lock().call()
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Model {
    rows: BTreeMap<Vec<u8>, Vec<u8>>,
    sets: BTreeMap<Vec<u8>, BTreeSet<u32>>,
}

impl Model {
    /// Reads by scanning, and checks that lookups and partial scans agree.
    fn read(reader: &Reader<'_>) -> Self {
        let rows = |prefix, from| reader.rows(Table::Records, prefix, from).unwrap().map(Result::unwrap);
        let sets = reader.sets(Table::Index, &[], &[]).unwrap().map(Result::unwrap);
        let sets = sets.map(|(key, set)| (key.to_vec(), BTreeSet::from_iter(set.load().unwrap())));
        let model = Self {
            rows: rows(&[], &[]).map(|(key, value)| (key.to_vec(), value.to_vec())).collect(),
            sets: sets.filter(|(_, ids)| !ids.is_empty()).collect(),
        };
        let mut seeker = Seeker::new(reader, Table::Records);
        for number in (0..24u32).chain([3, 3, 20]) {
            let key = &number.to_be_bytes()[..];
            let expected = model.rows.get(key).map(Vec::as_slice);
            assert_eq!(reader.get(Table::Records, key).unwrap().as_deref(), expected);
            assert_eq!(seeker.get(number).unwrap().map(|value| &**value), expected);
            let (set, expected) =
                (reader.set(Table::Index, key).unwrap(), model.sets.get(key).cloned().unwrap_or_default());
            assert_eq!(BTreeSet::from_iter(set.load_few().unwrap()), expected);
            assert!(set.estimate() >= expected.len() as u64);
        }
        let from = [0, 0, 0, 9];
        assert!(
            rows(&[0, 0], &from)
                .map(|(key, _)| key.to_vec())
                .eq(model.rows.range(from.to_vec()..).map(|row| row.0.clone()))
        );
        assert_eq!(rows(&[0, 0, 0, 9], &[]).count(), usize::from(model.rows.contains_key(&from[..])));
        model
    }

    fn change(&mut self, writer: &Writer, rng: &mut Rng) {
        let key = rng.u32(0..24).to_be_bytes();
        let set_key = rng.u32(0..2).to_be_bytes();
        match rng.u8(0..6) {
            0 | 1 => {
                // Now and then a value that is larger than the whole overlay.
                let value = vec![rng.u8(..); if rng.u8(0..20) == 0 { 5000 } else { rng.usize(0..60) }];
                writer.put(Table::Records, &key, &value);
                self.rows.insert(key.into(), value);
            }
            2 => {
                writer.delete(Table::Records, &key);
                self.rows.remove(&key[..]);
            }
            _ => {
                let ids = self.sets.entry(set_key.into()).or_default();
                for (id, member) in std::iter::repeat_with(|| (rng.u32(0..26) * 5000, rng.u8(0..3) > 0)).take(6) {
                    writer.mark(Table::Index, &set_key, id, member);
                    if member {
                        ids.insert(id)
                    } else {
                        ids.remove(&id)
                    };
                }
                self.sets.retain(|_, ids| !ids.is_empty());
            }
        }
    }
}

struct Rig {
    folder: tempfile::TempDir,
    disk: Arc<Mutex<Disk>>,
    rng: Rng,
    /// The last state known to be durable, then the state after each later write.
    states: Vec<Model>,
}

impl Rig {
    fn new(seed: u64) -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { folder, disk: Arc::default(), rng: Rng::with_seed(seed), states: vec![Model::default()] }
    }

    fn open(&mut self) -> Result<Layer> {
        let files = [0, 1].map(|file| Box::new(ModelFile(self.disk.clone(), file)) as Box<dyn LogFile>);
        Layer::recover(Base::open(self.folder.path(), Access::Write)?, files, self.rng.u64(..), OVERLAY_BYTES)
    }

    /// Runs until `steps` are done or the power goes.
    fn run(&mut self, steps: usize) -> Result<()> {
        let layer = self.open()?;
        let recovered = Model::read(&layer.read()?);
        assert!(self.states.contains(&recovered), "a durable write was lost, or a write came back in part");
        self.states = vec![recovered];
        let mut tickets = vec![layer.durable()];
        let mut held = (layer.read()?, self.states[0].clone());
        for _ in 0..steps {
            let outcome = self.step(&layer, &mut tickets);
            let durable = tickets.iter().rposition(|&ticket| layer.is_durable(ticket)).unwrap();
            tickets.drain(..durable);
            self.states.drain(..durable);
            assert_eq!(Model::read(&layer.read()?), self.states[0], "readers must see just what is durable");
            outcome?;
            if self.rng.u8(0..8) == 0 {
                assert_eq!(Model::read(&held.0), held.1, "a snapshot must not change");
                held = (layer.read()?, self.states[0].clone());
            }
        }
        Ok(())
    }

    fn step(&mut self, layer: &Layer, tickets: &mut Vec<Ticket>) -> Result<()> {
        let action = self.rng.u8(0..20);
        match action {
            0..5 => layer.sync(),
            5 => layer.flush(),
            6 => layer.checkpoint(),
            _ => {
                let mut model = self.states.last().unwrap().clone();
                let (outcome, ticket) = layer.write(|reader, writer| {
                    (0..self.rng.u8(1..5)).for_each(|_| model.change(writer, &mut self.rng));
                    assert_eq!(Model::read(&reader), model, "the writer must see its own changes");
                    if action == 7 { Err(Error::NotEmpty) } else { Ok(()) }
                });
                if outcome.is_ok() {
                    self.states.push(model);
                    tickets.push(ticket);
                }
                outcome.or_else(|error| if matches!(error, Error::NotEmpty) { Ok(()) } else { Err(error) })
            }
        }
    }

    fn crash(&mut self, damage: &mut Rng) {
        let mut disk = self.disk.lock();
        let loss = [0, 1, 8, 64][damage.usize(0..4)];
        (0..2).for_each(|file| disk.settle(file, || damage.u8(0..64) >= loss));
        disk.calls_left = None;
    }
}

#[test]
fn a_crash_at_any_step_keeps_all_that_was_synced_and_no_part_of_a_write() {
    for seed in 0..3 {
        for calls in 0.. {
            let (mut rig, mut damage) = (Rig::new(seed), Rng::with_seed(calls as u64));
            rig.disk.lock().calls_left = Some(calls);
            let finished = rig.run(60).is_ok();
            // The second crash finds the first one's leftovers in the files.
            rig.crash(&mut damage);
            rig.disk.lock().calls_left = Some(damage.usize(2..8));
            assert!(rig.run(200).is_err());
            rig.crash(&mut damage);
            rig.run(0).unwrap();
            if finished {
                assert!(calls > 20, "the run was too short to mean much");
                break;
            }
        }
    }
}

#[test]
fn a_long_run_reads_like_an_ordered_map() {
    Rig::new(7).run(1500).unwrap();
}

fn put(layer: &Layer, key: u32) -> Result<()> {
    let work = |_: Reader<'_>, writer: &Writer| {
        writer.put(Table::Records, &key.to_be_bytes(), b"value");
        Ok(())
    };
    layer.write(work).0
}

#[test]
fn a_recovered_layer_is_read_before_any_flush_and_its_writes_survive_the_next_crash() {
    let (mut rig, mut model) = (Rig::new(0), Model::default());
    for round in 0..8u32 {
        let layer = rig.open().unwrap();
        assert_eq!(Model::read(&layer.read().unwrap()), model);
        let (flushed, _) = layer.base().unwrap().log_state().unwrap();
        assert!(round == 0 || flushed < layer.durable().0, "the last write must be only in the log");
        // Every third run crashes with nothing written or flushed.
        if round % 3 != 2 {
            put(&layer, round).unwrap();
            layer.sync().unwrap();
            model.rows.insert(round.to_be_bytes().into(), b"value".into());
        }
        drop(layer);
        rig.crash(&mut Rng::with_seed(round.into()));
    }
    assert_eq!(Model::read(&rig.open().unwrap().read().unwrap()), model);
}

#[test]
fn a_failed_sync_is_never_retried() {
    let mut rig = Rig::new(0);
    let layer = rig.open().unwrap();
    put(&layer, 0).unwrap();
    rig.disk.lock().calls_left = Some(1);
    assert!(layer.sync().is_err());
    rig.disk.lock().calls_left = None;
    assert!(matches!((layer.sync(), put(&layer, 0)), (Err(Error::Halted(_)), Err(Error::Halted(_)))));
    assert_eq!(Model::read(&layer.read().unwrap()), Model::default());
}

#[test]
fn a_full_disk_refuses_writes_until_space_returns() {
    let mut rig = Rig::new(0);
    let layer = rig.open().unwrap();
    rig.disk.lock().out_of_space = true;
    assert!(matches!(put(&layer, 0), Err(Error::DiskFull)) && layer.is_disk_full());
    rig.disk.lock().out_of_space = false;
    put(&layer, 0).unwrap();
    layer.sync().unwrap();
    assert!(!layer.is_disk_full() && Model::read(&layer.read().unwrap()).rows.len() == 1);
}

#[test]
fn a_sync_that_runs_out_of_space_asks_for_a_restart_and_promises_no_recovery() {
    let mut rig = Rig::new(0);
    let layer = rig.open().unwrap();
    put(&layer, 0).unwrap();
    rig.disk.lock().out_of_space = true;
    let text = layer.sync().unwrap_err().to_string();
    assert!(text.contains("restart the node") && !text.contains("by themselves"), "{text}");
}

#[test]
fn a_file_that_is_not_lmdbs_is_called_damaged() {
    let mut rig = Rig::new(0);
    std::fs::write(rig.folder.path().join(DATA_FILE), [7; 10_000]).unwrap();
    assert!(matches!(rig.open(), Err(Error::Damaged("data.mdb"))));
}

#[test]
fn one_process_cannot_open_a_store_twice() {
    let mut rig = Rig::new(0);
    let _layer = rig.open().unwrap();
    assert!(matches!(Base::open(rig.folder.path(), Access::Read), Err(Error::Lmdb(_))));
}

#[test]
fn refused_writes_leave_no_memory_behind() {
    let layer = Layer::unlogged(None, u64::MAX);
    put(&layer, 0).unwrap();
    layer.sync().unwrap();
    let (overlay, model) = (layer.overlays.read().active.clone(), Model::read(&layer.read().unwrap()));
    let before = overlay.held_bytes();
    for round in 1..20u32 {
        let work = |_: Reader<'_>, writer: &Writer| {
            for key in [round, 0, round + 100, round].map(u32::to_be_bytes) {
                writer.put(Table::Records, &key, b"refused");
                writer.mark(Table::Index, &key, round, true);
            }
            Result::<()>::Err(Error::DiskFull)
        };
        layer.write(work).0.unwrap_err();
    }
    assert_eq!((overlay.held_bytes(), Model::read(&layer.read().unwrap())), (before, model));
    put(&layer, 7).unwrap();
    layer.sync().unwrap();
    assert_eq!(Model::read(&layer.read().unwrap()).rows.len(), 2);
}

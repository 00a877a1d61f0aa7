//! Random writes to a few contended names on two nodes that lose each other. `SYNC_SEEDS=from..to` runs other seeds.

use dirmesh_tests::request::Change;
use dirmesh_tests::{Client, Cluster, Entry, Proxy, SUFFIX};
use fastrand::Rng;

use super::heal;
use super::mirror::Mirror;
use super::replica::{PERSISTING, POLLING, Replica};

/// It may be refused.
fn write(rng: &mut Rng, admin: &mut Client) {
    let shown = admin.find("(objectClass=*)").entries;
    let [name, parent, member] = [(); 3].map(|()| &*rng.choice(&shown).unwrap().dn);
    let parent = if rng.bool() { SUFFIX } else { parent };
    let rdn = format!("cn={}", rng.char('a'..='d'));
    let group = Entry::new(format!("{rdn},{parent}")).with("objectClass", "groupOfNames").with("member", member);
    let choice = rng.u8(..10);
    let outcome = match choice {
        0..=2 => admin.add(&group),
        3 => admin.modify(name, &[(rng.choice([Change::Add, Change::Delete]).unwrap(), "member", &[member])]),
        4 => admin.replace(name, "description", &rdn),
        5..=7 if name != SUFFIX => admin.rename(name, &rdn, Some(parent)),
        _ if name != SUFFIX => admin.delete(name),
        _ => return,
    };
    println!("{choice} on {name} with {rdn},{parent} and {member}: {outcome:?}");
}

#[test]
fn clients_end_equal_to_their_provider_after_any_history() {
    let seeds = std::env::var("SYNC_SEEDS").unwrap_or("0..1".into());
    let (from, to) = seeds.split_once("..").unwrap();
    for seed in from.parse().unwrap()..to.parse().unwrap() {
        let (mut rng, cluster, mut at) = (Rng::with_seed(seed), Cluster::mesh(2), 1);
        let mut replicas = [PERSISTING, POLLING].map(|mode| (Replica::start(&cluster[at].url(), mode), mode));
        let [mut listener, mut poller] = ["(objectClass=*)", "(|(cn=a)(description=*))"].map(Mirror::of);
        listener.persist(&cluster[at]);
        for round in 0..6 {
            println!("seed {seed}, round {round}, provider {at}");
            cluster.isolate(1, Proxy::cut);
            for id in [1, 2] {
                let mut admin = cluster[id].admin();
                (0..20).for_each(|_| write(&mut rng, &mut admin));
            }
            if rng.u8(..3) == 0 {
                at = rng.usize(1..=2);
                replicas.iter_mut().for_each(|(replica, mode)| replica.follow(&cluster[at].url(), mode));
                listener.persist(&cluster[at]);
            }
            heal(&cluster);
            poller.poll(&cluster[at]);
            listener.await_copy_of(&cluster[at]);
            replicas.iter().for_each(|(replica, _)| replica.await_copy_of(&cluster[at]));
        }
    }
}

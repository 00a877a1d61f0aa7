//! A seeded directory. Names are built from syllables, so that index keys are as varied and as uneven as real ones.
//!
//! Each user follows from the seed and their number alone, so no user is kept and any size fits in memory.

use std::collections::BinaryHeap;
use std::sync::OnceLock;

use dirmesh_tests::Entry;
use dirmesh_tests::entry::{base, group, person_dn, ssha};
use fastrand::Rng;

pub const MIN_USERS: usize = 200;
pub const GROUPS_PER_USER: usize = 3;
const USERS_PER_GROUP: usize = 50;

const ONSETS: &[&str] = &[
    "b", "br", "ch", "d", "dr", "f", "g", "gr", "h", "j", "k", "kl", "l", "m", "n", "p", "r", "s", "sh", "st", "t",
    "tr", "v", "w", "y", "z",
];
const VOWELS: &[&str] = &["a", "a", "e", "e", "i", "o", "o", "u", "ia", "ei", "ou"];
const CODAS: &[&str] = &["", "", "", "", "n", "r", "l", "s", "m"];
const TITLES: &[&str] = &["Engineer", "Analyst", "Manager", "Designer", "Accountant", "Nurse", "Director", "Clerk"];
const SHELLS: &[&str] = &["/bin/bash", "/bin/bash", "/bin/zsh", "/usr/sbin/nologin"];
pub const EMPLOYEE_TYPES: &[&str] = &["staff", "contractor", "intern"];

pub struct Directory {
    size: usize,
    seed: u64,
    /// Each group's users.
    members: OnceLock<Vec<Vec<u32>>>,
}

pub struct Name {
    pub given: String,
    pub family: String,
    pub uid: String,
}

/// The parts of a user that are drawn apart, so that a pass over all users pays only for the one it needs.
#[derive(Clone, Copy)]
enum Part {
    Name,
    Street,
    Groups,
    Modified,
    Rest,
}

impl Directory {
    pub fn new(size: usize, seed: u64) -> Self {
        Self { size, seed, members: OnceLock::new() }
    }

    /// The number of users.
    pub fn size(&self) -> usize {
        self.size
    }

    pub fn group_count(&self) -> usize {
        self.size / USERS_PER_GROUP
    }

    pub fn entry_count(&self) -> usize {
        base().len() + self.size + self.group_count()
    }

    /// A stream of random numbers that depends on the seed and on `purpose` alone.
    pub fn random(&self, purpose: usize) -> Rng {
        Rng::with_seed(Rng::with_seed(self.seed).u64(..) ^ Rng::with_seed(purpose as u64).u64(..))
    }

    fn draw(&self, number: usize, part: Part) -> Rng {
        self.random(!(8 * number + part as usize))
    }

    /// Sixteen attributes and a password. Numbers from `size` up give users who are not in the directory.
    pub fn user(&self, number: usize) -> Entry {
        let (Name { given, family, uid }, random) = (self.name(number), &mut self.draw(number, Part::Rest));
        let mut pick = |choices: &[&str]| choices[random.usize(..choices.len())].to_owned();
        let (title, employee_type, shell) = (pick(TITLES), pick(EMPLOYEE_TYPES), pick(SHELLS));
        let attributes = [
            ("uid", uid.clone()),
            ("cn", format!("{given} {family}")),
            ("sn", family),
            ("givenName", given),
            ("mail", format!("{uid}@example.com")),
            ("telephoneNumber", format!("+1 {} 555 {:04}", random.u32(200..1000), random.u32(..10_000))),
            ("street", format!("{} {} Road", random.u32(1..400), self.street(number))),
            ("title", title),
            ("employeeType", employee_type),
            ("departmentNumber", random.u32(100..400).to_string()),
            ("description", sentence(random)),
            ("uidNumber", (10_000 + number).to_string()),
            ("gidNumber", random.u32(5000..5200).to_string()),
            ("homeDirectory", format!("/home/{uid}")),
            ("loginShell", shell),
            ("userPassword", ssha(&password(&uid))),
        ];
        let classes = ["top", "person", "organizationalPerson", "inetOrgPerson", "posixAccount"];
        let mut user = Entry::new(person_dn(&uid)).with_all("objectClass", classes);
        user.attributes.extend(attributes.map(|(name, value)| (name.to_owned(), vec![value])));
        user
    }

    pub fn name(&self, number: usize) -> Name {
        let random = &mut self.draw(number, Part::Name);
        // Given names come from a small stock, as they do in life.
        let given = word(&mut Rng::with_seed(random.u64(..3000)), 2);
        let family = word(random, 3);
        let uid = format!("{}{}{number}", &given[..1], &family[..4]).to_lowercase();
        Name { given, family, uid }
    }

    pub fn dn(&self, number: usize) -> String {
        person_dn(&self.name(number).uid)
    }

    /// Without its house number and "Road".
    pub fn street(&self, number: usize) -> String {
        word(&mut self.draw(number, Part::Street), 3)
    }

    /// When a user last changed: some time in one year.
    pub fn modified(&self, number: usize) -> String {
        let mut random = self.draw(number, Part::Modified);
        let fields = [1..13, 1..29, 0..24, 0..60, 0..60].map(|range| format!("{:02}", random.u32(range)));
        format!("2023{}Z", fields.concat())
    }

    pub fn groups_of(&self, user: usize) -> [usize; GROUPS_PER_USER] {
        let (mut random, mut groups) = (self.draw(user, Part::Groups), [usize::MAX; GROUPS_PER_USER]);
        while let Some(free) = groups.iter().position(|&group| group == usize::MAX) {
            let group = random.usize(..self.group_count());
            if !groups.contains(&group) {
                groups[free] = group;
            }
        }
        groups
    }

    pub fn members(&self, group: usize) -> impl Iterator<Item = usize> {
        let members = self.members.get_or_init(|| {
            let mut members = vec![Vec::new(); self.group_count()];
            for user in 0..self.size {
                self.groups_of(user).into_iter().for_each(|group| members[group].push(user as u32));
            }
            members
        });
        members[group].iter().map(|&user| user as usize)
    }

    pub fn group(&self, number: usize) -> Entry {
        group(&self.group_name(number), &[]).with_all("member", self.members(number).map(|user| self.dn(user)))
    }

    pub fn group_dn(&self, number: usize) -> String {
        group(&self.group_name(number), &[]).dn
    }

    fn group_name(&self, number: usize) -> String {
        format!("{}-{number}", word(&mut self.random(number), 2).to_lowercase())
    }
}

/// Gives each number below `count` once in any `count` steps in a row, with no two neighbours close together.
pub fn scattered(step: usize, count: usize) -> usize {
    // Near the golden ratio's share of the way round.
    let stride = (count * 618 / 1000..).find(|&stride| greatest_divisor(stride, count) == 1).unwrap_or(1);
    step % count * stride % count
}

fn greatest_divisor(a: usize, b: usize) -> usize {
    if b == 0 { a } else { greatest_divisor(b, a % b) }
}

/// The `count` least of `items`, in order, without holding them all.
pub fn least<T: Ord>(items: impl Iterator<Item = T>, count: usize) -> Vec<T> {
    let mut kept = BinaryHeap::new();
    for item in items {
        kept.push(item);
        if kept.len() > count {
            kept.pop();
        }
    }
    kept.into_sorted_vec()
}

pub fn password(uid: &str) -> String {
    format!("secret-{uid}")
}

pub fn sentence(random: &mut Rng) -> String {
    format!("Works in {} on {}", word(random, 2), word(random, 3))
}

/// Capitalised, with at least two letters to a syllable.
pub fn word(random: &mut Rng, syllables: usize) -> String {
    let parts = (0..syllables).flat_map(|_| [ONSETS, VOWELS, CODAS]);
    let mut word: String = parts.map(|choices| choices[random.usize(..choices.len())]).collect();
    word[..1].make_ascii_uppercase();
    word
}

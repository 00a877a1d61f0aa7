//! A seeded directory. Names are built from syllables, so that index keys are as varied and as uneven as real ones.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use dirmesh_tests::Entry;
use dirmesh_tests::entry::{base, group, ldif, person_dn, ssha};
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

/// Made when first needed, so that a short run pays for no more than it uses.
pub struct Directory {
    size: usize,
    seed: u64,
    users: OnceCell<Vec<Entry>>,
    file: PathBuf,
}

impl Directory {
    /// Its LDIF is written to `file` with various extensions.
    pub fn new(size: usize, seed: u64, file: PathBuf) -> Self {
        Self { size, seed, users: OnceCell::new(), file }
    }

    /// The number of users.
    pub fn size(&self) -> usize {
        self.size
    }

    pub fn entry_count(&self) -> usize {
        base().len() + self.size + self.size / USERS_PER_GROUP
    }

    pub fn users(&self) -> &[Entry] {
        self.users.get_or_init(|| (0..self.size).map(|number| self.user(number)).collect())
    }

    /// A stream of random numbers that depends on the seed and on `purpose` alone.
    pub fn random(&self, purpose: usize) -> Rng {
        Rng::with_seed(Rng::with_seed(self.seed).u64(..) ^ Rng::with_seed(purpose as u64).u64(..))
    }

    /// Sixteen attributes and a password. Numbers from `size` up give users who are not in the directory.
    pub fn user(&self, number: usize) -> Entry {
        let random = &mut self.random(!number);
        // Given names come from a small stock, as they do in life.
        let given = word(&mut Rng::with_seed(random.u64(..3000)), 2);
        let family = word(random, 3);
        let uid = format!("{}{}{number}", &given[..1], &family[..4]).to_lowercase();
        let mut pick = |choices: &[&str]| choices[random.usize(..choices.len())].to_owned();
        let (title, employee_type, shell) = (pick(TITLES), pick(EMPLOYEE_TYPES), pick(SHELLS));
        let attributes = [
            ("uid", uid.clone()),
            ("cn", format!("{given} {family}")),
            ("sn", family),
            ("givenName", given),
            ("mail", format!("{uid}@example.com")),
            ("telephoneNumber", format!("+1 {} 555 {:04}", random.u32(200..1000), random.u32(..10_000))),
            ("street", format!("{} {} Road", random.u32(1..400), word(random, 3))),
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

    pub fn groups(&self) -> Vec<Entry> {
        let mut random = self.random(0);
        let mut members = vec![Vec::new(); self.size / USERS_PER_GROUP];
        for user in self.users() {
            let mut joined = 0;
            while joined < GROUPS_PER_USER {
                let group = random.usize(..members.len());
                if members[group].last() != Some(&user.dn.as_str()) {
                    members[group].push(user.dn.as_str());
                    joined += 1;
                }
            }
        }
        let name = |number| format!("{}-{number}", word(&mut self.random(number), 2).to_lowercase());
        members.iter().enumerate().map(|(number, members)| group(&name(number), members)).collect()
    }

    /// The directory as a file, as it would come from outside any server.
    pub fn ldif(&self) -> io::Result<PathBuf> {
        self.write_once("ldif", |_, entry| ldif([entry]))
    }

    /// The directory as a server would have dumped it, so that nodes which each import it agree on it.
    pub fn ldif_with_stamps(&self) -> io::Result<PathBuf> {
        self.write_once("stamps.ldif", |number, entry| {
            let random = self.random(number).u64(..);
            let uuid = format!("{:08x}-{:04x}-4000-8000-{number:012x}", random >> 32, random as u16);
            let csn = format!("20240101000000.000000Z#{number:06x}#001#000000");
            ldif([&entry.clone().with("entryUUID", uuid).with("entryCSN", csn)])
        })
    }

    /// With each user's `modifyTimestamp` and `memberOf`, which lets slapd search those with no overlay.
    pub fn ldif_with_history(&self) -> io::Result<PathBuf> {
        let groups = self.groups();
        let mut groups_of: HashMap<&str, Vec<&str>> = HashMap::new();
        for group in &groups {
            group.values("member").into_iter().for_each(|dn| groups_of.entry(dn).or_default().push(&group.dn));
        }
        let first_user = base().len();
        self.write_once("history.ldif", |number, entry| match groups_of.get(entry.dn.as_str()) {
            Some(groups) => {
                let user = entry.clone().with("modifyTimestamp", self.modified(number - first_user));
                ldif([&user.with_all("memberOf", groups.iter().copied())])
            }
            None => ldif([entry]),
        })
    }

    /// When a user last changed: some time in one year.
    pub fn modified(&self, number: usize) -> String {
        let mut random = self.random(!number).fork();
        let fields = [1..13, 1..29, 0..24, 0..60, 0..60].map(|range| format!("{:02}", random.u32(range)));
        format!("2023{}Z", fields.concat())
    }

    fn write_once(&self, extension: &str, record: impl Fn(usize, &Entry) -> String) -> io::Result<PathBuf> {
        let path = self.file.with_extension(extension);
        if !path.exists() {
            let mut file = BufWriter::new(File::create(&path)?);
            for (number, entry) in base().iter().chain(self.users()).chain(&self.groups()).enumerate() {
                file.write_all(record(number, entry).as_bytes())?;
            }
            // Or the first server to sync anything would pay for it.
            let file = file.into_inner()?;
            file.sync_all()?;
            eprintln!("{} users are {:.1} MiB of LDIF", self.size, crate::usage::mebibytes(file.metadata()?.len()));
        }
        Ok(path)
    }
}

pub fn password(uid: &str) -> String {
    format!("secret-{uid}")
}

pub fn sentence(random: &mut Rng) -> String {
    format!("Works in {} on {}", word(random, 2), word(random, 3))
}

/// Capitalised, with at least two letters to a syllable.
fn word(random: &mut Rng, syllables: usize) -> String {
    let parts = (0..syllables).flat_map(|_| [ONSETS, VOWELS, CODAS]);
    let mut word: String = parts.map(|choices| choices[random.usize(..choices.len())]).collect();
    word[..1].make_ascii_uppercase();
    word
}

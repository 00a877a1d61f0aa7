//! Random requests from a vocabulary so small that names and values often collide.

use dirmesh_tests::request::Change;
use dirmesh_tests::{Entry, SUFFIX, Scope};
use fastrand::Rng;

use super::operation::Operation;

type Attribute = (&'static str, &'static [&'static str]);

const NAMES: &[&str] = &["Ada", "ADA", "Ada Byron", "ada  byron", "Bob", "Zoë", "ZOË", "a*b", "Byron"];
/// In the form to which slapd rewrites DNs, and naming no entry, since members follow theirs only in dirmesh.
const DNS: &[&str] = &["cn=x,dc=elsewhere", "cn=X,dc=Elsewhere", "cn=y+sn=z,dc=elsewhere"];
const NUMBERS: &[&str] = &["0", "7", "10", "-3", "1000", "4294967296"];

/// One for each kind of matching rule, with and without an index.
const PERSONAL: &[Attribute] = &[
    ("cn", NAMES),
    ("commonName", NAMES),
    ("sn", NAMES),
    ("givenName", NAMES),
    ("displayName", NAMES),
    ("description", NAMES),
    ("description;lang-en", NAMES),
    ("uid", &["ada", "Ada", "bob"]),
    ("mail", &["ada@example.com", "ADA@example.com", "bob@example.org"]),
    ("telephoneNumber", &["+1 555 0100", "+1-555-0100", "0100"]),
    ("x121Address", &["12 34", "1234", "99"]),
    ("postalAddress", &["1 Road$Oslo", "1 ROAD$oslo", "Lima"]),
    ("labeledURI", &["ldap://a", "LDAP://A"]),
    ("seeAlso", DNS),
];
const OTHER: &[Attribute] = &[
    ("ou", &["a", "A", "b"]),
    ("member", DNS),
    ("uidNumber", NUMBERS),
    ("gidNumber", NUMBERS),
    ("homeDirectory", &["/home/ada", "/home/Ada"]),
    ("objectClass", &["posixAccount", "extensibleObject", "inetOrgPerson", "organizationalUnit"]),
];
/// Nothing can hold these.
const INVALID: &[Attribute] = &[
    ("unknownAttribute", &["x"]),
    ("uidNumber", &["ten", "007"]),
    ("mail", &["zoë@example.com"]),
    ("seeAlso", &["no DN"]),
    ("objectClass", &["unknownClass"]),
];
const ONLY_SEARCHED: &[Attribute] = &[
    ("name", NAMES),
    ("objectClass", &["person", "top", "groupOfNames", "2.5.6.6"]),
    ("hasSubordinates", &["TRUE", "FALSE"]),
    ("createTimestamp", &["20000101000000Z", "299901010000+0100"]),
];
const RDNS: &[&str] =
    &["ou=a", "ou=b", "ou=A", "uid=ada", "uid=bob", "cn=Ada", "cn=Bob", "cn=Zoë", "cn=Ada Byron", "cn=Bob+sn=Byron"];
const SELECTIONS: &[&[&str]] = &[
    &[],
    &["1.1"],
    &["name"],
    &["CN", "2.5.4.4", "unknownAttribute"],
    &["description"],
    &["description;lang-en"],
    &["@posixAccount"],
    &["*", "entryDN", "hasSubordinates", "structuralObjectClass", "subschemaSubentry", "creatorsName"],
];

pub struct Generator {
    random: Rng,
    /// The directory as it is now.
    pub entries: Vec<Entry>,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self { random: Rng::with_seed(seed), entries: Vec::new() }
    }

    pub fn operation(&mut self) -> Operation {
        let dn = self.dn();
        match self.random.u8(..100) {
            0..14 => Operation::Add(self.entry(&dn)),
            14..38 => Operation::Modify { dn, changes: (0..self.random.u8(1..3)).map(|_| self.change()).collect() },
            38..40 => Operation::Increment { dn, name: self.pick(&["uidNumber", "gidNumber"]), by: self.pick(NUMBERS) },
            40..44 if dn != SUFFIX => Operation::Delete { dn },
            44..52 if dn != SUFFIX => {
                let parent = self.random.bool().then(|| self.dn());
                Operation::Rename { dn, rdn: self.pick(RDNS), delete_old: self.random.bool(), parent }
            }
            52..60 => {
                let (name, values) = self.attribute();
                Operation::Compare { dn, name, value: self.pick(values) }
            }
            _ => {
                let scope = self.pick(&[Scope::Base, Scope::OneLevel, Scope::Subtree]);
                let (base, scope) = if self.random.bool() { (dn, scope) } else { (SUFFIX.to_owned(), Scope::Subtree) };
                Operation::Search { base, scope, filter: self.filter(3), attributes: self.pick(SELECTIONS) }
            }
        }
    }

    /// Most often of an entry that exists.
    fn dn(&mut self) -> String {
        let dn = self.entries[self.random.usize(..self.entries.len())].dn.clone();
        if self.one_in(12) { format!("{},{dn}", self.pick(RDNS)) } else { dn }
    }

    fn entry(&mut self, parent: &str) -> Entry {
        let rdn = self.pick(RDNS);
        let entry = Entry::new(format!("{rdn},{parent}"));
        let mut entry = if rdn.starts_with("ou=") {
            entry.with("objectClass", "organizationalUnit")
        } else if self.one_in(5) {
            entry.with("objectClass", "groupOfNames").with("member", self.pick(DNS))
        } else {
            let person = entry.with("cn", self.pick(NAMES)).with("sn", self.pick(NAMES));
            if self.random.bool() {
                let account = person.with_all("objectClass", ["inetOrgPerson", "posixAccount"]).with("uid", "ada");
                let numbered = account.with("uidNumber", self.pick(NUMBERS)).with("gidNumber", self.pick(NUMBERS));
                numbered.with("homeDirectory", "/home/ada")
            } else {
                person.with("objectClass", "inetOrgPerson")
            }
        };
        for _ in 0..self.random.u8(..3) {
            let (name, values) = self.attribute();
            entry = entry.with(name, self.pick(values));
        }
        entry
    }

    fn change(&mut self) -> (Change, &'static str, Vec<&'static str>) {
        let change = self.pick(&[Change::Add, Change::Add, Change::Delete, Change::Replace]);
        let (name, values) = self.attribute();
        // The client library refuses to add no values.
        let count = if matches!(change, Change::Add) || !self.one_in(3) { 1 + self.random.usize(..4) / 3 } else { 0 };
        (change, name, (0..count).map(|_| self.pick(values)).collect())
    }

    fn filter(&mut self, depth: u8) -> String {
        if depth > 0 && self.random.bool() {
            let operator = self.pick(&['&', '|', '!']);
            let count = if operator == '!' { 1 } else { self.random.u8(..4) };
            return format!("({operator}{})", (0..count).map(|_| self.filter(depth - 1)).collect::<String>());
        }
        let (name, values) = if self.one_in(6) { self.pick(ONLY_SEARCHED) } else { self.attribute() };
        let value = self.pick(values);
        let whole = value.replace('*', "\\2a");
        match self.random.u8(..12) {
            // Only slapd takes this to be undefined.
            _ if name == "unknownAttribute" => format!("({name}={whole})"),
            0 => format!("({name}=*)"),
            1 => format!("({name}>={whole})"),
            2 => format!("({name}<={whole})"),
            3..7 => format!("({name}={})", self.pattern(value)),
            7 if values == NAMES => {
                format!("({name}{}:={whole})", self.pick(&[":dn", ":caseExactMatch", ":dn:2.5.13.2"]))
            }
            _ => format!("({name}={whole})"),
        }
    }

    /// The value with one or two stretches left out. The servers differ on `$`, and on a space or hyphen by a `*`.
    fn pattern(&mut self, value: &str) -> String {
        let letters: Vec<char> = value.chars().take_while(|&letter| letter != '$').collect();
        let mut cuts = [(); 4].map(|()| self.random.usize(..=letters.len()));
        cuts.sort_unstable();
        let [initial, any, last] = [0..cuts[0], cuts[1]..cuts[2], cuts[3]..letters.len()]
            .map(|range| letters[range].iter().collect::<String>().trim_matches([' ', '-']).replace('*', "\\2a"));
        if any.is_empty() { format!("{initial}*{last}") } else { format!("{initial}*{any}*{last}") }
    }

    fn attribute(&mut self) -> Attribute {
        match self.random.u8(..20) {
            0 => self.pick(INVALID),
            1..6 => self.pick(OTHER),
            _ => self.pick(PERSONAL),
        }
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn one_in(&mut self, times: u8) -> bool {
        self.random.u8(..times) == 0
    }
}

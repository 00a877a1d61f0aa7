//! An OpenLDAP config as one list of directives for the server and one for each database, whatever its form.

mod conf;
mod olc;

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::notes::{Fault, Notes, Origin, Result};

/// slapd takes these for the whole server, even below a `database` line. Each is the start of a name.
const GLOBAL: &str = "tls serverid attribute objectclass objectidentifier ldapsyntax authz sasl disallow allow module \
    sockbuf idletimeout writetimeout loglevel passwordhash";
const MAX_FILE_BYTES: u64 = 64 << 20;

#[derive(Default)]
pub struct Slapd {
    /// With those of the frontend.
    pub global: Vec<Directive>,
    pub databases: Vec<Database>,
    /// Where relative paths start.
    folder: PathBuf,
}

pub struct Database {
    pub head: Directive,
    /// With those of its overlays.
    pub directives: Vec<Directive>,
}

pub struct Directive {
    pub origin: Origin,
    /// As written.
    pub keyword: String,
    /// The same for both forms of config: in lower case, with no `olc`, hyphen or underscore.
    pub name: String,
    /// All after the keyword, with its quotes.
    pub text: String,
    pub words: Vec<String>,
    is_taken: Cell<bool>,
}

impl Slapd {
    pub fn read(path: &Path, notes: &Notes) -> Result<Self> {
        let mut slapd = Self { folder: path.parent().unwrap_or(path).into(), ..Self::default() };
        if path.is_dir() {
            olc::read_folder(&mut slapd, path)?;
            return Ok(slapd);
        }
        let text = read_text(path).map_err(|error| unreadable(path, &error))?;
        let first = text.lines().find(|line| line.starts_with(|c: char| c.is_ascii_alphabetic()));
        if first.and_then(|line| line.split_whitespace().next()).is_some_and(|word| word.contains(':')) {
            olc::read_file(&mut slapd, path, &text)?;
        } else {
            conf::read(&mut slapd, path, &text, notes)?;
        }
        Ok(slapd)
    }

    /// slapd takes a relative path from its working folder, which is most often that of its config.
    pub fn locate(&self, path: &str) -> PathBuf {
        let beside = self.folder.join(path);
        if !beside.exists() && Path::new(path).exists() { path.into() } else { beside }
    }

    fn push(&mut self, database: Option<usize>, directive: Directive) {
        let is_global = GLOBAL.split(' ').any(|start| directive.name.starts_with(start));
        match database.filter(|_| !is_global).and_then(|at| self.databases.get_mut(at)) {
            Some(database) => database.directives.push(directive),
            None => self.global.push(directive),
        }
    }

    /// Gives its place, which the frontend has none of.
    fn open_database(&mut self, head: Directive) -> Option<usize> {
        if head.is("frontend") {
            return None;
        }
        self.databases.push(Database { head, directives: Vec::new() });
        Some(self.databases.len() - 1)
    }
}

impl Database {
    pub fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Directive> {
        named(&self.directives, name)
    }
}

/// Whatever is never asked for in this way is listed as not carried over.
pub fn named<'a>(directives: &'a [Directive], name: &'a str) -> impl Iterator<Item = &'a Directive> {
    directives.iter().filter(move |directive| directive.name == name).inspect(|directive| directive.is_taken.set(true))
}

impl Directive {
    fn new(origin: Origin, keyword: &str, text: &str, words: Vec<String>) -> Self {
        let plain = keyword.to_ascii_lowercase().replace(['-', '_'], "");
        let name = match plain.strip_prefix("olc").unwrap_or(&plain) {
            "requires" => "require",
            "disallows" => "disallow",
            "allows" => "allow",
            "dbindex" => "index",
            "objectclasses" => "objectclass",
            "ldapsyntaxes" => "ldapsyntax",
            "ditcontentrules" => "ditcontentrule",
            "mirrormode" => "multiprovider",
            "saslregexp" => "authzregexp",
            "refintattributes" => "refintattribute",
            "uniqueattributes" => "uniqueattribute",
            name if name.starts_with("attribute") && name != "attributeoptions" => "attributetype",
            name => name,
        };
        let (keyword, name, text) = (keyword.into(), name.into(), text.trim().into());
        Self { origin, keyword, name, text, words, is_taken: Cell::new(false) }
    }

    /// The first word.
    pub fn value(&self) -> &str {
        self.words.first().map_or("", String::as_str)
    }

    pub fn is(&self, value: &str) -> bool {
        self.value().eq_ignore_ascii_case(value)
    }

    pub fn is_on(&self) -> bool {
        self.words.is_empty() || ["on", "true", "yes"].iter().any(|word| self.is(word))
    }

    pub fn is_taken(&self) -> bool {
        self.is_taken.get()
    }

    pub fn number(&self) -> Result<u64> {
        let wrong = |_| self.origin.fault(format_args!("`{}` needs a number; correct it", self.keyword));
        self.value().parse().map_err(wrong)
    }

    /// For `key=value` words, as those of `syncrepl`. The last one counts.
    pub fn option(&self, key: &str) -> Option<&str> {
        let mut pairs = self.words.iter().filter_map(|word| word.split_once('='));
        pairs.rfind(|(found, _)| found.eq_ignore_ascii_case(key)).map(|(_, value)| value)
    }
}

/// Old files have Latin-1 in their comments, so only a directive that holds a wrong character is refused.
fn read_text(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    io::Read::read_to_end(&mut io::Read::take(fs::File::open(path)?, MAX_FILE_BYTES + 1), &mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other("it is over 64 MiB, so it is no config"));
    }
    if bytes.contains(&0) {
        return Err(io::Error::other("it is not UTF-8 text; convert UTF-16 with `iconv -f utf-16 -t utf-8`"));
    }
    if bytes.contains(&b'\r') && !bytes.contains(&b'\n') {
        return Err(io::Error::other(schema::ldif::Cause::CarriageReturns));
    }
    Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').into())
}

fn unreadable(path: &Path, error: &io::Error) -> Fault {
    let mend = "name a slapd.conf, a slapd.d folder or the output of `slapcat -n0` that this user may read";
    Fault(format!("cannot read {} ({error}); {mend}", path.display()))
}
